"""`snugfit.fit`: the steps of a study. All input is checked before the folder is touched."""

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.records.errors import SnugfitError, printable
from snugfit.records.recipe import Recipe, TaskName
from snugfit.report.comparison import in_brief
from snugfit.report.progress import Progress
from snugfit.study.afterwards.comparison import Attempt, compare_attempts
from snugfit.study.afterwards.new_rows import reference_of
from snugfit.study.backends.built_in import BuiltInBackend
from snugfit.study.backends.modules import ModuleBackend
from snugfit.study.backends.protocol import Backend
from snugfit.study.backends.row_values import row_values, with_row_values
from snugfit.study.choice import choose, must_retrain
from snugfit.study.dataset import make_dataset
from snugfit.study.difficulty import learn_intervals
from snugfit.study.findings.known_keys import fit_known_keys
from snugfit.study.findings.scores import out_of_fold
from snugfit.study.findings.summary import summarize
from snugfit.study.options import Effort, Options, Sources, Work
from snugfit.study.runner import open_runner
from snugfit.study.search.dates import settle_dates
from snugfit.study.selection import Selector
from snugfit.study.store.folder import RUNS, SUMMARY, Folder, Plan
from snugfit.study.store.resume import begin
from snugfit.study.store.seal import find_seal
from snugfit.study.study import Study, Unsaved, load_study
from snugfit.torch.optional import import_named, is_dataset

Names = str | Iterable[str]


def fit(
    data: Any,
    target: Any = None,
    *,
    out: str | os.PathLike[str] | None = None,
    task: TaskName | None = None,
    ignore: Names = (),
    categorical: Names = (),
    numeric: Names = (),
    text: Names = (),
    weight: str | None = None,
    log_target: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    names: Names = (),
    group: Any = None,
    time: Any = None,
    independent: bool = False,
    validation: Any = None,
    test: Any = None,
    test_fraction: float = 0.2,
    folds: int | None = None,
    seed: int = 0,
    base: Recipe | None = None,
    set: Mapping[str, Any] | None = None,
    vary: Mapping[str, Iterable[Any]] | None = None,
    single: bool = False,
    balance: bool = False,
    cost: Mapping[Any, float] | None = None,
    model: Any = None,
    loss: Any = None,
    effort: Effort = "normal",
    time_limit: float | None = None,
    jobs: int | None = None,
    cluster: str | None = None,
    device: Any = "cpu",
    progress: bool | Progress = True,
) -> Study:
    """Run a fair experiment, choose on validation rows, and return the study with its model.

    `data` is a file's path or a pandas or polars frame, with the column `target`; or `(X, y)`,
    which may also be given as `fit(X, y)`.
    `validation` and `test` are more of the same. The options are those of `snugfit fit`:
    `set={"hidden": (32,)}` changes the base recipe, `base=Recipe(...)` replaces it, and
    `vary={"l2": [1e-4, 1e-3]}` runs a grid in place of the search. With `out`, the study is kept
    in that folder, and resumes from it. Unless `group`, `time` or `independent` is given, related
    rows and a drift in time are inferred. What is noticed is raised as `SnugfitWarning`.

    `group` and `time` name a column, or give a value for each row of `data`.

    `model` is your own `nn.Module` or a function that makes one, and `loss` your loss function.
    The data may then also be tensors, a Dataset, a DataLoader or an `.npz` file, with inputs and
    targets of any shape.
    """
    if not isinstance(target, str | None) and hasattr(target, "__len__"):
        data, target = (data, target), None
    by_row = row_values(data, {"group": group, "time": time}, independent)
    group, time = ("group" if "group" in by_row else group), ("time" if "time" in by_row else time)
    sources = Sources(data, validation, test, model, loss, by_row)
    columns: dict[str, Any] = {
        "ignore": ignore,
        "categorical": categorical,
        "numeric": numeric,
        "text": text,
    }
    roles = Roles(
        sources.target_name(target), task, **columns, weight=weight, group=group, time=time
    )
    options = Options(
        roles=roles,
        reading=ReadOptions(sheet, encoding, cast(Any, names)),
        log_target=log_target,
        independent=independent,
        test_fraction=test_fraction,
        folds=folds,
        seed=seed,
        base=base,
        set=_settings("set", set),
        vary=_settings("vary", vary),
        single=single,
        balance=balance,
        cost=_settings("cost", cost),
        effort=effort,
        device=str(device),
    )
    return _run_study(
        sources,
        options,
        Work(time_limit, jobs, cluster),
        None if out is None else Path(out),
        progress if isinstance(progress, Progress) else Progress(progress),
    )


def _run_study(
    sources: Sources, options: Options, work: Work, out: Path | None, progress: Progress
) -> Study:
    folder = None if out is None else Folder.for_writing(out)
    if work.cluster and (sources.model is not None or options.device != "cpu"):
        raise SnugfitError("--cluster is for the built-in network on CPUs. Leave it out.")
    backend = _backend(sources)
    in_columns = replace(options.roles, **dict.fromkeys(sources.by_row))  # type: ignore[arg-type]
    raw = with_row_values(backend.read(sources, replace(options, roles=in_columns)), sources.by_row)
    plan = Plan(options, raw.rows, raw.digests, files=sources.npz_files)
    seal = find_seal(folder, plan, raw.table) if folder else None
    dataset = make_dataset(
        raw, options, options.folds or backend.default_folds, seal, sources.model is None
    )
    dataset = backend.prepare(dataset, options)
    plan.module = dataset.module.fingerprint if dataset.module else ""
    search = backend.search(dataset, options)
    folds = dataset.split.folds
    trainings = search.trainings * len(folds) + must_retrain(dataset, options)
    trainer = backend.trainer(dataset, options.device, search.base, folds[0], trainings)
    progress.started(dataset.summary, dataset.notices)

    with (
        open_runner(
            dataset, trainer, work, progress, out and out / RUNS, search.beaten, search.needs_curves
        ) as runner,
        folder.locked() if folder else nullcontext(),
    ):
        if folder:
            if news := begin(folder, plan, raw.table.frame, dataset.split):
                progress.say(news)
            if folder.is_final():
                # Tensors are not in the folder, so a refit needs these.
                rows = None if raw.tensors is None else replace(dataset, split=folder.split())
                study = load_study(folder.path, sources.model, sources.loss, rows)
                progress.finished(study.record.notices)
                return study
        runner = settle_dates(runner, raw.table.frame, options)
        dataset = runner.dataset
        frame = None if folder else raw.table.frame
        del raw  # A large table is not worth keeping beside its features.
        known = None
        if dataset.known:
            known = fit_known_keys(runner, backend.search(dataset.known, options), options)
        search.run(runner)
        selector = Selector(runner, runner.folds.count)
        chosen, model = choose(selector, search, options)
        model = replace(model, conformal=learn_intervals(selector, chosen))
        summary = summarize(selector, search, chosen, model, sources, options, out)
        if known:
            model, summary = replace(model, known=known.model), known.added_to(summary)
        model = replace(model, reference=reference_of(summary, dataset, options.roles.weight))
        predicted = out_of_fold(dataset, chosen, model)
        if folder:
            folder.finish(summary, model, predicted, dataset.sealed_predictions(model))
            _compare_with_earlier(folder, progress)
    progress.finished(summary.notices)
    unsaved = None if frame is None else Unsaved(plan, frame, predicted)
    return Study(summary, model, backend, options.device, dataset, folder or unsaved)


def _compare_with_earlier(folder: Folder, progress: Progress) -> None:
    """Say in one line how the study stands against the last finished one that was set aside."""
    if finished := [study for study in folder.earlier() if study.has(SUMMARY)]:
        try:
            line = in_brief(compare_attempts(Attempt.of(finished[-1]), Attempt.of(folder)))
        except SnugfitError as refusal:
            line = f"no comparison. {refusal}"
        progress.say(printable(f"Against the study in {finished[-1].path}: {line}"))


def _backend(sources: Sources) -> Backend:
    if sources.model is None:
        return BuiltInBackend()
    loader_batch = getattr(sources.data, "batch_size", None) if is_dataset(sources.data) else None
    factory, loss = import_named("model", sources.model), import_named("loss", sources.loss)
    return ModuleBackend(factory, loss, loader_batch or 64)


def _settings(name: str, given: Mapping[Any, Any] | None) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise SnugfitError(f"{name} must be a dict by name; got {given!r}.")
    return dict(given or {})
