"""What a student asks of a lesson, checked against the settings that the lesson has."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Any

from snugfit.records import rules
from snugfit.records.errors import SnugfitError, listing, suggestion
from snugfit.records.limits import Limit
from snugfit.records.recipe import RULES, Recipe

_COMBINATIONS = Limit("combinations of settings in a lesson", 100, "Vary fewer values at once.")

STRENGTH = rules.number("a number from 0 to 1e9", lambda value: 0 <= value <= 1e9)
NOISE = rules.number("a number from 0 to 100", lambda value: 0 <= value <= 100)


@dataclass(frozen=True)
class Setting:
    rule: rules.Rule
    defaults: Sequence[Any]
    varies: bool = True


def recipe_settings(base: Recipe) -> dict[str, Setting]:
    return {name: Setting(RULES[name], [value]) for name, value in vars(base).items()}


@dataclass(frozen=True, kw_only=True)
class Request:
    """The command's options, parsed."""

    set: Mapping[str, Any] = field(default_factory=dict)
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    seed: int | None = None
    data: Path | None = None

    def values(self, settings: Mapping[str, Setting]) -> dict[str, list[Any]]:
        """The checked values of every setting: those asked for, or else its defaults."""
        for name in (*self.set, *self.vary):
            self._check_name(name, settings)
        asked = {name: [value] for name, value in self.set.items()} | dict(self.vary)
        values = {
            name: list(
                dict.fromkeys(each.rule.check(name, v) for v in asked.get(name, each.defaults))
            )
            for name, each in settings.items()
        }
        _COMBINATIONS.check(math.prod(map(len, values.values())))
        return values

    def _check_name(self, name: str, settings: Mapping[str, Setting]) -> None:
        if name not in settings:
            raise SnugfitError(f"This lesson has no setting {name!r}. {suggestion(name, settings)}")
        if name in self.set and name in self.vary:
            raise SnugfitError(f"{name} is in both --set and --vary. Give it in one of them.")
        if name in self.vary and not settings[name].varies:
            varying = listing(name for name, each in settings.items() if each.varies)
            raise SnugfitError(
                f"This lesson takes one value of {name}; use --set. It can vary {varying}."
            )


@dataclass(frozen=True)
class Plan:
    """A request with the lesson's defaults filled in."""

    values: Mapping[str, Sequence[Any]]
    seed: int
    data: Path | None

    def one(self, name: str) -> Any:
        """The value of a setting that does not vary."""
        (value,) = self.values[name]
        return value

    def with_zero(self, name: str) -> list[float]:
        """A strength's values in order, with 0 among them to compare with."""
        return sorted({0.0, *self.values[name]})

    def combinations(self, names: Sequence[str]) -> Iterator[dict[str, Any]]:
        for values in product(*(self.values[name] for name in names)):
            yield dict(zip(names, values, strict=True))
