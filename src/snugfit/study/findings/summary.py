"""Gathers all that a study found before its test into a `Summary`."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from snugfit.evidence.intervals import for_the_future
from snugfit.model.model import Model
from snugfit.records.arrays import Floats, finite
from snugfit.records.diagnosis import Verdict
from snugfit.records.summary import (
    Choice,
    ConstantGuess,
    Curves,
    Importance,
    LearningPoint,
    Member,
    Notice,
    RunSummary,
    Scores,
    SecondFigure,
    Summary,
    Surface,
)
from snugfit.report.snippets import Context, module_snippet, snippets
from snugfit.report.wording.diagnosis import worded
from snugfit.report.wording.formatting import metric as spell_metric
from snugfit.report.wording.split import holds_for
from snugfit.study.checks import KEEPS_TOTALS, leak_notice
from snugfit.study.choice import average_folds, student_for
from snugfit.study.findings import columns, effects
from snugfit.study.findings.learning_curve import learning_curve
from snugfit.study.findings.recommendation import recommend
from snugfit.study.findings.scores import scores
from snugfit.study.findings.second_figures import second_figures
from snugfit.study.findings.trees import against_trees
from snugfit.study.findings.verdicts import baseline_diagnosis, verdicts
from snugfit.study.options import Options, Sources, as_command, as_encode_call, as_python
from snugfit.study.runner import OutOfTime, Runner
from snugfit.study.search.search import AS_GIVEN, Search
from snugfit.study.search.sweeps import sweep_points
from snugfit.study.selection import Selection, Selector
from snugfit.study.trials import Candidate, Trial, ranked

CONSTANT_GUESS = "constant guess"
_CURVE_POINTS = 150
_SHORT_TOTAL = 0.9
_TIME_NOTICE = Notice(
    "time-limit",
    "The time limit ended the work early, so this is the best of the runs that were made. "
    "Until the study in a folder is tested, the same command carries on from here.",
)


def summarize(
    selector: Selector,
    search: Search,
    chosen: Selection,
    model: Model,
    sources: Sources,
    options: Options,
    out: Path | None,
) -> Summary:
    """All that the study found before its test. The last three arguments are the call to `fit`."""
    runner, dataset, module = selector.runner, selector.dataset, selector.dataset.module
    baseline, experiment = runner.trials.of(search.baseline), selector
    if not search.grid and runner.folds.experiment < runner.folds.count:
        experiment = Selector(runner, runner.folds.experiment)
    # The questions below, and the code that the report shows, need a recipe without a teacher.
    in_turn = *chosen.shares, *ranked(selector.trials), *ranked(experiment.trials)
    leader = next(trial for trial in in_turn if not trial.candidate.teacher)
    choice = _choice(selector, search, chosen, leader, model)
    choice = replace(choice, student=student_for(chosen, search, dataset, options))
    constant = selector.constant.predictions
    on_train, on_validation = leader.constant_losses().tolist()
    importance, surface = _look_inside(runner, chosen, baseline, model)
    features, stopped = dataset.features, search.twins(leader.candidate)[-1]
    seconds, curve, more_rows, trees = list[SecondFigure](), list[LearningPoint](), None, None
    advice = recommend(selector, experiment, search, options.vary)
    regularizers = effects.effects(experiment, search)
    diagnosis = baseline_diagnosis(baseline, regularizers, advice)
    runner.folds.prepared.cache_clear()  # What follows encodes its own rows, and needs the room.
    with suppress(OutOfTime):  # These need more training, and stay open if the time is up.
        seconds = second_figures(
            selector, experiment, search, leader, chosen, importance, model.task
        )
        if not search.grid:
            curve, more_rows = learning_curve(experiment, search, stopped)
            trees = against_trees(experiment, chosen)
    metric_name = dataset.task.metric_name
    validation = scores(dataset, model, selector.rows, chosen.predictions, constant)
    leaned_on = [one.columns[0] for one in seconds if one.kind == "unseen values"]
    code = {"model": sources.model, "loss": sources.loss}
    return Summary(
        verdict=diagnosis.verdict,
        recommendation=advice,
        beats_constant=bool(chosen.shares) and selector.has_skill(chosen.losses),
        chosen=choice,
        diagnosis=worded(diagnosis),
        notices=_notices(runner, seconds, metric_name)
        + _short_total(validation, options)
        + _for_new_values(seconds, choice, on_validation),
        data=dataset.summary,
        split=replace(dataset.split.summary, holds_for=holds_for(dataset.split.summary, leaned_on)),
        loss_name=model.loss_name,
        metric_name=metric_name,
        network="module" if module else "built-in",
        base=search.base,
        varied=list(options.vary),
        search=search.steps,
        constant=ConstantGuess(
            on_train,
            on_validation,
            dataset.metric(dataset.task, constant, selector.rows),
        ),
        runs=_run_summaries(
            runner, search, verdicts(experiment, search, diagnosis.verdict, advice)
        ),
        effects=regularizers,
        gains=effects.gains(experiment, search, chosen),
        as_given=effects.against_as_given(experiment, search, chosen),
        sweeps=sweep_points(search, runner, len(experiment.folds)),
        learning_curve=curve,
        more_rows=more_rows,
        boosted_trees=trees,
        second_figures=seconds,
        validation=validation,
        importance=importance,
        shapes=columns.shapes(dataset, features, model, importance) if features else [],
        segments=columns.segments(selector, features, chosen) if features else [],
        surface=surface,
        folder=None if out is None else str(out),
        command=as_command(sources, options, out),
        python=as_python(sources, options, out),
        snippets=_snippets(runner, leader, sources, options),
        code={name: str(each) for name, each in code.items() if isinstance(each, str | Path)},
    )


def _run_summaries(
    runner: Runner, search: Search, verdicts: Mapping[Candidate, Verdict]
) -> list[RunSummary]:
    runs = [_run_summary(runner, search, t, verdicts[t.candidate]) for t in runner.trials]
    if search.as_given == search.baseline:  # One training stands for both.
        at = next(at for at, run in enumerate(runs) if run.role == "baseline")
        runs.insert(at + 1, replace(runs[at], name=AS_GIVEN, role="candidate"))
    return runs


def _run_summary(runner: Runner, search: Search, trial: Trial, verdict: Verdict) -> RunSummary:
    train_loss, _, weight_norm = trial.at_kept_epoch()
    dataset, best_epoch, metric = runner.dataset, trial.diagnosis.best_epoch, None
    if not trial.diverged:
        predictions = runner.runs.predictions(trial)
        rows = dataset.split.validation[: len(predictions)]
        metric = dataset.metric(dataset.task, predictions, rows)
    return RunSummary(
        name=search.name(trial.candidate),
        role=search.role(trial.candidate),
        recipe=trial.candidate.recipe,
        encoding=trial.candidate.encoding,
        folds=trial.folds,
        verdict=verdict,
        train_loss=finite(train_loss),
        validation_loss=finite(trial.validation_loss),
        gap=finite(trial.validation_loss - float(train_loss)),
        metric=metric,
        best_epoch=best_epoch,
        stopped_epoch=trial.stopped_epoch,
        weight_norm=finite(weight_norm),
        curves=_thinned(trial.curves(), best_epoch),
        teacher=trial.candidate.teacher,
    )


def _choice(
    selector: Selector, search: Search, chosen: Selection, leader: Trial, model: Model
) -> Choice:
    members = [Member(search.name(t.candidate), share) for t, share in chosen.shares.items()]
    if (rest := round(1 - sum(member.share for member in members), 9)) > 0:
        members.append(Member(CONSTANT_GUESS, rest))
    periods = selector.sample.period_losses(chosen.losses)
    loss = selector.sample.loss_interval(chosen.losses, selector.runner.folds.count)
    return Choice(
        name=search.name(leader.candidate),
        recipe=leader.candidate.recipe,
        encoding=leader.candidate.encoding,
        epochs=leader.kept_epoch,
        members=members,
        networks=len(model.ensemble.members),
        validation_loss=for_the_future(loss, periods),
        period_losses=periods,
        against_constant=selector.sample.change(chosen.losses, selector.constant.losses),
        metric=selector.dataset.metric(model.task, chosen.predictions, selector.rows),
        cutoff=model.task.cutoff,
    )


def _notices(runner: Runner, seconds: list[SecondFigure], metric_name: str) -> list[Notice]:
    """The dataset's, with the figure without any likely leak, and then the time limit's."""
    dataset = runner.dataset
    without = [
        f"Trained without it, the {metric_name} is {spell_metric(metric_name, one.metric)}."
        for one in seconds
        if one.kind == "without"
    ]
    notices = [
        leak_notice(dataset.leaks, *without) if n.kind == "leak" else n for n in dataset.notices
    ]
    return notices + [_TIME_NOTICE] * runner.cut_short


def _for_new_values(
    seconds: list[SecondFigure], choice: Choice, constant_loss: float
) -> list[Notice]:
    """A notice for each category whose unseen values lose over half of the model's gain."""
    gain = 1 - choice.validation_loss.estimate / constant_loss if constant_loss > 0 else 0
    return [
        Notice(
            "known-values",
            f"Most of the model's gain comes from knowing each {one.columns[0]!r}. If it is meant "
            "for new ones, its figures are too good: pass that column to --group.",
        )
        for one in seconds
        if one.kind == "unseen values" and one.loss.estimate > (1 - gain / 2) * one.constant_loss
    ]


def _short_total(validation: Scores, options: Options) -> list[Notice]:
    ratio = validation.metrics.get("total_ratio")
    if not options.log_target or ratio is None or ratio > _SHORT_TOTAL:
        return []
    message = (
        f"With --log-target, predictions are typical values, and add up to {ratio:.0%} of the "
        f"actual total. In its place, {KEEPS_TOTALS}"
    )
    return [Notice("short-total", message)]


def _look_inside(
    runner: Runner, chosen: Selection, baseline: Trial, model: Model
) -> tuple[list[Importance], Surface | None]:
    dataset, folds = runner.dataset, range(runner.folds.count)
    if not (features := dataset.features):
        return [], None
    by_fold = [average_folds(runner, chosen.shares, [fold]) for fold in folds]
    importance = columns.importance(dataset, features, by_fold)
    has_weights = runner.runs.load(baseline.candidate, 0).fitted.tensors()
    if baseline.diverged or not has_weights or not columns.has_surface(features):
        return importance, None
    plain = average_folds(runner, {baseline: 1}, range(baseline.folds))
    return importance, columns.surface(dataset, features, model.task, plain, model.ensemble)


def _snippets(runner: Runner, leader: Trial, sources: Sources, options: Options) -> dict[str, str]:
    candidate, dataset = leader.candidate, runner.dataset
    context = Context(dataset.task, leader.kept_epoch)
    if module := dataset.module:
        if module.arrays:  # The script knows one class or number for each row.
            return {}
        fold = runner.folds.prepared(0, "plain")[1]
        units = None if module.final_layer is None else fold.units
        return module_snippet(candidate.recipe, context, len(fold.train), units, module.rate_names)
    if candidate.encoding == "lookups":  # As dense arrays, its inputs might not fit in memory.
        return {}
    return snippets(candidate.recipe, context, as_encode_call(sources, options, candidate.encoding))


def _thinned(curves: Floats, best_epoch: int | None) -> Curves:
    """Evenly spaced epochs, more of the early ones, where curves bend, and the best."""
    last = curves.shape[1]
    spaced = [np.linspace(1, last, _CURVE_POINTS), np.geomspace(1, last, _CURVE_POINTS // 5)]
    epochs = np.unique(np.concatenate([*spaced, [best_epoch or 1]]).round().astype(int))
    train, validation, norm = ([finite(value) for value in row] for row in curves[:, epochs - 1])
    return Curves(epochs.tolist(), train, validation, norm)
