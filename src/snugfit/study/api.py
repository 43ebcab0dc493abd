"""`snugfit.fit`"""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from snugfit.data.tables.schema import ReadOptions, Roles
from snugfit.records.errors import SnugfitError
from snugfit.records.objective import Task
from snugfit.records.recipe import Recipe
from snugfit.study.conduct import conduct
from snugfit.study.modules.kinds import is_table
from snugfit.study.options import Effort, Options, Sources, Work
from snugfit.study.progress import Progress
from snugfit.study.study import Study

Names = str | Iterable[str]


def fit(
    data: Any,
    target: str | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    task: Task | None = None,
    ignore: Names = (),
    categorical: Names = (),
    numeric: Names = (),
    weight: str | None = None,
    log_target: bool = False,
    sheet: str | None = None,
    encoding: str | None = None,
    group: str | None = None,
    time: str | None = None,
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

    `data` is a file's path or a pandas or polars frame, with the column `target`; or `(X, y)`.
    `validation` and `test` are more of the same. The options are those of `snugfit fit`:
    `set={"hidden": (32,)}` changes the base recipe, `base=Recipe(...)` replaces it, and
    `vary={"l2": [1e-4, 1e-3]}` runs a grid in place of the search. With `out`, the study is kept
    in that folder, and resumes from it. What is noticed in the data is raised as `SnugfitWarning`.

    `model` is your own `nn.Module` or a function that makes one, and `loss` your loss function.
    The data may then also be tensors of any shape, a Dataset, a DataLoader or an `.npz` file.
    """
    sources = Sources(data, validation, test, model, loss)
    if is_table(sources) and target is None and not isinstance(data, tuple):
        raise SnugfitError("Name the column to predict with --target (in Python, target=).")
    roles = Roles(
        target="target" if target is None else target,
        task=task,
        ignore=_names(ignore),
        categorical=_names(categorical),
        numeric=_names(numeric),
        weight=weight,
        group=group,
        time=time,
    )
    options = Options(
        roles=roles,
        reading=ReadOptions(sheet, encoding),
        log_target=log_target,
        test_fraction=test_fraction,
        folds=folds,
        seed=seed,
        base=base,
        set=_settings("set", set),
        vary=_settings("vary", vary),
        single=single,
        balance=balance,
        effort=effort,
        device=str(device),
    )
    return conduct(
        sources,
        options,
        Work(time_limit, jobs, cluster),
        None if out is None else Path(out),
        progress if isinstance(progress, Progress) else Progress(progress),
    )


def _names(names: Names) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(map(str, names))


def _settings(name: str, given: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(given, Mapping | None):
        raise SnugfitError(f"{name} must be a dict by setting's name; got {given!r}.")
    return dict(given or {})
