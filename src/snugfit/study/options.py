"""What the user asked for, checked."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from snugfit.data.tables.schema import ReadOptions, Roles
from snugfit.records import rules, settings
from snugfit.records.errors import SnugfitError, listing
from snugfit.records.objective import Task
from snugfit.records.recipe import RECIPE, REGULARIZERS_OFF, Loss, Recipe

Effort = Literal["quick", "normal", "thorough"]

_RULES = {
    "log_target": rules.FLAG,
    "test_fraction": rules.FRACTION,
    "folds": rules.whole(1, 100).or_none(),
    "seed": rules.SEED,
    "base": RECIPE.or_none(),
    "single": rules.FLAG,
    "balance": rules.FLAG,
    "effort": rules.one_of(*get_args(Effort)),
}


@dataclass(frozen=True)
class Sources:
    data: Any
    validation: Any = None
    test: Any = None
    model: Any = None
    """The user's module, its factory, or `FILE.py:NAME`; and `loss` likewise."""
    loss: Any = None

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
    test_fraction: float = 0.2
    folds: int | None = None
    seed: int = 0
    base: Recipe | None = None
    set: dict[str, Any] = field(default_factory=dict)
    vary: dict[str, list[Any]] = field(default_factory=dict)
    single: bool = False
    balance: bool = False
    effort: Effort = "normal"
    device: str = "cpu"

    def __post_init__(self) -> None:
        rules.enforce(self, _RULES)
        rules.one_of(*get_args(Task)).or_none().check("task", self.roles.task)
        fixed = {name: settings.checked(name, value) for name, value in sorted(self.set.items())}
        varied = {name: _values(name, values) for name, values in self.vary.items()}
        object.__setattr__(self, "set", fixed)
        object.__setattr__(self, "vary", varied)
        if both := fixed.keys() & varied.keys():
            raise SnugfitError(
                f"A setting is either fixed or varied; {listing(sorted(both))} is given to both "
                "--set and --vary. Drop one."
            )
        if "loss" in varied:
            raise SnugfitError(
                "Runs are compared by their loss, so loss cannot be varied. Fix it with --set."
            )

    @property
    def recipe_loss(self) -> Loss | None:
        """The `loss` that all of the study's recipes share."""
        loss: Loss | None = self.set.get("loss", self.base and self.base.loss)
        return loss

    @property
    def fixed(self) -> frozenset[str]:
        """The settings that a search must leave as they are."""
        if self.base is None:
            return frozenset(self.set)
        left_off = REGULARIZERS_OFF.keys() - self.base.regularizers - self.set.keys()
        return frozenset(vars(self.base).keys() - left_off)


@dataclass(frozen=True)
class Work:
    """The options that decide where and for how long runs are made, but not what a run gives."""

    time_limit: float | None = None
    jobs: int | None = None
    cluster: str | None = None

    def __post_init__(self) -> None:
        rules.enforce(self, {"time_limit": rules.POSITIVE.or_none(), "jobs": rules.JOBS})


def _values(name: str, values: object) -> list[Any]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if not listed:
        raise SnugfitError(f"vary takes a list of values for {name}; got {values!r}.")
    return [settings.checked(name, value) for value in listed]
