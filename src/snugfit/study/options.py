"""What the user asked for: checked, and spelled back as the command and code that repeat it."""

import math
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from msgspec import Meta

from snugfit.data.npz import is_npz
from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.records import rules, settings
from snugfit.records.commands import pasteable
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.recipe import REGULARIZERS, Recipe, TaskName
from snugfit.records.settings import spell
from snugfit.torch.optional import is_dataset, require_torch

Effort = Literal["quick", "normal", "thorough"]

DATA_OPTIONS = (
    *("task", "ignore", "categorical", "numeric", "text", "weight", "log_target", "sheet"),
    *("encoding", "group", "time", "independent", "validation", "test", "test_fraction"),
    *("folds", "seed", "names", "set"),
)
"""Those that decide the folds and what is in them. Of `set`, the loss does."""

_SHARE_OF_TIME_FOR_RUNS = 0.9
"""The rest of a time limit is for choosing and for the report."""


@dataclass(frozen=True)
class Sources:
    """The data and code that `fit` was given, none of it read yet."""

    data: Any
    validation: Any = None
    test: Any = None
    model: Any = None
    """The user's module, its factory, or `FILE.py:NAME`; and `loss` likewise."""
    loss: Any = None
    by_row: Any = field(default_factory=dict)
    """By role, the values of `group` and `time`, where those name no column."""

    def __post_init__(self) -> None:
        if self.model is not None:
            require_torch("Your own model")

    def check_suits_built_in_network(self) -> None:
        if is_dataset(self.data) or is_npz(self.data) or self.loss is not None:
            raise SnugfitError(
                "Datasets, DataLoaders, .npz files and loss functions are for your own PyTorch "
                "module, and none was given. Pass --model nets.py:make_net (in Python, model=)."
            )

    def target_name(self, given: object) -> str:
        if given is None and self.is_table and not isinstance(self.data, tuple):
            raise SnugfitError("Name the column to predict with --target (in Python, target=).")
        return "target" if given is None else str(given)

    @property
    def is_table(self) -> bool:
        """With a module, bare arrays are not a table: the module gets them as they are."""
        data = self.data
        if isinstance(data, str | os.PathLike):
            return not is_npz(data)
        if self.model is None:
            return not is_dataset(data)
        return hasattr(type(data[0] if isinstance(data, tuple) and data else data), "columns")

    @property
    def npz_files(self) -> dict[str, str]:
        """Where each part of the data lies, if all of them are `.npz` files."""
        if not all(map(is_npz, self.parts.values())):
            return {}
        return {name: str(Path(path).resolve()) for name, path in self.parts.items()}

    @property
    def arguments(self) -> dict[str, Any]:
        """As `fit` was given them. An `.npz` file brings its own values for each row."""
        given = {
            name: one for name, one in vars(self).items() if name != "by_row" and one is not None
        }
        in_memory = {name: one for name, one in self.by_row.items() if not is_npz(self.data)}
        return given | in_memory

    @property
    def parts(self) -> dict[str, Any]:
        """The data that was given, by name."""
        given = {"validation": self.validation, "test": self.test}
        return {"data": self.data} | {name: one for name, one in given.items() if one is not None}


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options that decide the result. A change to any of them makes another study."""

    roles: Roles
    reading: ReadOptions = field(default_factory=ReadOptions)
    log_target: bool = False
    independent: bool = False
    test_fraction: rules.Fraction = 0.2
    folds: Annotated[int, Meta(ge=1, le=100)] | None = None
    seed: rules.Seed = 0
    base: Recipe | None = None
    set: dict[str, Any] = field(default_factory=dict)
    vary: dict[str, list[Any]] = field(default_factory=dict)
    single: bool = False
    balance: bool = False
    cost: dict[str, float] = field(default_factory=dict)
    """By class, what missing it costs. Other errors cost 1."""
    effort: Effort = "normal"
    device: str = "cpu"

    def __post_init__(self) -> None:
        rules.check_fields(self, "log_target", "test_fraction", "folds", "seed", "base")
        rules.check_fields(self, "independent", "single", "balance", "effort")
        if self.independent and (self.roles.group or self.roles.time):
            raise SnugfitError(
                "--independent deals rows at random, and --group or --time says not to. Drop one."
            )
        rules.check("task", self.roles.task, TaskName | None)
        fixed = {name: settings.checked(name, value) for name, value in sorted(self.set.items())}
        varied = {name: _values(name, values) for name, values in self.vary.items()}
        object.__setattr__(self, "set", fixed)
        object.__setattr__(self, "vary", varied)
        if both := fixed.keys() & varied.keys():
            raise SnugfitError(
                f"A setting is either fixed or varied; {listing(sorted(both))} is given to both "
                "--set and --vary. Drop one."
            )
        if judged := {"loss", "quantile"} & varied.keys():
            raise SnugfitError(
                f"Runs are compared by their loss, so {min(judged)} cannot be varied. "
                "Fix it with --set."
            )
        cost = {
            str(c): rules.check(f"The cost of {c!r}", v, rules.Positive)
            for c, v in self.cost.items()
        }
        object.__setattr__(self, "cost", cost)
        if self.cost and self.balance:
            raise SnugfitError("--cost and --balance both set the cutoff. Drop one.")

    @property
    def judged_by(self) -> Recipe:
        """A recipe with the `loss` and `quantile` that all of the study's recipes share."""
        given = settings.of(self.base or Recipe()) | self.set
        return Recipe(loss=given["loss"], quantile=given["quantile"])

    @property
    def fixed(self) -> frozenset[str]:
        """The settings that a search must leave as they are."""
        if self.base is None:
            return frozenset(self.set)
        left_off = REGULARIZERS.keys() - self.base.regularizers - self.set.keys()
        return frozenset(settings.of(self.base).keys() - left_off)


@dataclass(frozen=True)
class Work:
    """The options that decide where and for how long runs are made, but not what a run gives."""

    time_limit: rules.Positive | None = None
    jobs: rules.Jobs | None = None
    cluster: str | None = None
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        rules.check_fields(self, "time_limit", "jobs")

    @property
    def deadline(self) -> float:
        """When runs must end, on the clock of `time.monotonic`."""
        return self.started + _SHARE_OF_TIME_FOR_RUNS * (self.time_limit or math.inf)


def _values(name: str, values: object) -> list[Any]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed:
        raise SnugfitError(f"vary takes a list of values for {name}; got {values!r}.")
    return [settings.checked(name, value) for value in listed]


def as_command(sources: Sources, options: Options, out: Path | None) -> str | None:
    """The command line that repeats a study; `None` when the data came from memory."""
    if any(_path(source) is None for source in sources.arguments.values()):
        return None
    arguments = _arguments(sources, options, out or Path("study"))
    if base := arguments.pop("base", None):
        fixed = {name: value for name, value in settings.of(base).items() if name in options.fixed}
        fixed = {name: value for name, value in fixed.items() if name not in options.vary}
        arguments["set"] = fixed | options.set
    flags = (word for name, value in arguments.items() for word in _flags(name, value))
    return pasteable(["snugfit", "fit", os.fspath(sources.data), *flags])


def as_python(sources: Sources, options: Options, out: Path | None) -> str:
    arguments = {name: repr(value) for name, value in _arguments(sources, options, out).items()}
    if options.base:
        changes = [(k, v) for k, v in vars(options.base).items() if v != getattr(Recipe, k)]
        arguments["base"] = f"snugfit.Recipe({', '.join(f'{k}={v!r}' for k, v in changes)})"
    return f"import snugfit\n\nstudy = {_call('fit', sources, arguments)}"


def as_encode_call(sources: Sources, options: Options, encoding: str) -> str:
    """The call to `snugfit.encode` that gives the study's folds."""
    given = _arguments(sources, options, None)
    given.pop("set", None)
    arguments = {name: value for name, value in given.items() if name in ("target", *DATA_OPTIONS)}
    if loss := options.judged_by.loss:  # The loss decides how the target is scaled.
        arguments["set"] = {"loss": loss}
    arguments |= {"inputs": encoding} if encoding != "plain" else {}
    return _call("encode", sources, {name: repr(value) for name, value in arguments.items()})


def _call(function: str, sources: Sources, arguments: dict[str, str]) -> str:
    for name, source in sources.arguments.items():
        arguments[name] = repr(path) if (path := _path(source)) else name
    if isinstance(sources.data, tuple):
        arguments["data"] = "(X, y)"
        arguments.pop("target", None)
    words = [arguments.pop("data"), *(f"{name}={text}" for name, text in arguments.items())]
    return f"snugfit.{function}({', '.join(words)})"


def _arguments(sources: Sources, options: Options, out: Path | None) -> dict[str, Any]:
    """`fit`'s keyword arguments that are not at their defaults."""
    given, usual = (by_keyword(one) for one in (options, Options(roles=Roles(target=""))))
    changed = {name: value for name, value in given.items() if value != usual[name]}
    paths = {
        "validation": _path(sources.validation),
        "test": _path(sources.test),
        "model": _path(sources.model),
        "loss": _path(sources.loss),
        "out": _path(out),
    }
    if not sources.is_table:
        changed.pop("target")
    return changed | {name: path for name, path in paths.items() if path}


def by_keyword(options: Options) -> dict[str, Any]:
    """The options under the names that `fit` takes them by."""
    rest = dict(vars(options))
    return {**vars(rest.pop("roles")), **vars(rest.pop("reading")), **rest}


def _path(source: object) -> str | None:
    return os.fspath(source) if isinstance(source, str | os.PathLike) else None


def _flags(name: str, value: Any) -> Iterator[str]:
    flag = f"--{name.replace('_', '-')}"
    if name == "names":
        value = ",".join(value)
    elif name == "cost":
        value = tuple(f"{label}={spell(one)}" for label, one in value.items())
    elif name == "set":
        value = tuple(f"{setting}={spell(one)}" for setting, one in value.items())
    elif name == "vary":
        value = tuple(f"{setting}={','.join(map(spell, many))}" for setting, many in value.items())
    for one in value if isinstance(value, tuple) else (value,):
        yield from (flag,) if one is True else (flag, str(one))
