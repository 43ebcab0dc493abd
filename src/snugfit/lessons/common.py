"""What all lessons share: their settings, their result, and how they judge a remedy."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Meta

from snugfit.evidence.intervals import Sample, finding
from snugfit.records import rules
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError, listing, suggestion
from snugfit.records.limits import Limit
from snugfit.records.recipe import MODULE_ONLY, SETTING_TYPES, Recipe
from snugfit.records.summary import Effect, Finding
from snugfit.report.blocks import Page, TableBlock
from snugfit.report.wording.formatting import joined

_COMBINATIONS = Limit("combinations of settings in a lesson", 100, "Vary fewer values at once.")

FRESH_ROWS = 5000
"""Remedies are judged on this many new points, which nothing was trained or chosen on."""

_FINDINGS: dict[Finding, str] = {
    "helped": "helped",
    "hurt": "hurt",
    "no detectable difference": "made no detectable difference",
    "no skill": "did not beat the constant guess",
}

CLASSIC_SEED = 42
"""The seed of the C program that the circle lesson reproduces."""

STRENGTH = Annotated[float, Meta(ge=0, le=1e9, description="a number from 0 to 1e9")]
NOISE = Annotated[float, Meta(ge=0, le=100, description="a number from 0 to 100")]


@dataclass(frozen=True)
class Setting:
    """A setting of a lesson: its checked type, its defaults, and whether `--vary` accepts it."""

    kind: Any
    defaults: Sequence[Any]
    varies: bool = True


def recipe_settings(base: Recipe) -> dict[str, Setting]:
    """A setting for each field of a recipe, with `base`'s values as the defaults."""
    own = {name: value for name, value in vars(base).items() if name not in MODULE_ONLY}
    return {name: Setting(SETTING_TYPES[name], [value]) for name, value in own.items()}


@dataclass(frozen=True, kw_only=True)
class Request:
    """The options of `snugfit lesson`, parsed but not yet checked."""

    set: Mapping[str, Any] = field(default_factory=dict)
    vary: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    seed: int | None = None
    data: Path | None = None
    out: Path | None = None
    """The lessons' folder, if it is not the usual one."""

    def values(self, settings: Mapping[str, Setting]) -> dict[str, list[Any]]:
        """The checked values of every setting: those asked for, or else its defaults."""
        for name in (*self.set, *self.vary):
            self._check_name(name, settings)
        asked = {name: [value] for name, value in self.set.items()} | dict(self.vary)
        values = {
            name: list(
                dict.fromkeys(
                    rules.check(name, v, each.kind) for v in asked.get(name, each.defaults)
                )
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
class LessonOptions:
    """What a lesson runs with: a checked request, with the defaults filled in."""

    values: Mapping[str, Sequence[Any]]
    seed: int
    data: Path | None

    def one(self, name: str) -> Any:
        """The value of a setting that does not vary."""
        (value,) = self.values[name]
        return value

    def with_zero(self, name: str) -> list[float]:
        """A strength's values in order, with 0 added as the control."""
        return sorted({0.0, *self.values[name]})

    def combinations(self, names: Sequence[str]) -> Iterator[dict[str, Any]]:
        """Every combination of the values of the named settings."""
        for values in product(*(self.values[name] for name in names)):
            yield dict(zip(names, values, strict=True))


@dataclass(frozen=True)
class LessonResult:
    """What a lesson returns: its page, the tables to print, and its curves."""

    page: Page
    tables: Sequence[TableBlock]
    """For the terminal and `--json`, so their cells are text and numbers only."""
    curves: Sequence[Mapping[str, str | float | None]]
    """The rows of the CSV file."""

    def findings(self) -> dict[str, object]:
        """The conclusions and the tables as plain data."""
        return {
            "headline": self.page.headline,
            "answers": {answer.question: answer.text for answer in self.page.answers},
            "tables": {
                table.title: [dict(zip(table.headings, row, strict=True)) for row in table.rows]
                for table in self.tables
            },
        }


def fresh_effects(plain: Floats, remedies: Mapping[str, Floats]) -> list[Effect]:
    """Each remedy's effect, from the losses per row without it (`plain`) and with it.

    The intervals are corrected for multiple comparisons.
    """
    rows = Sample(np.ones(len(plain)), [np.arange(len(plain))])
    changes = {
        name: rows.interval(losses - plain, comparisons=len(remedies))
        for name, losses in remedies.items()
        if np.isfinite(losses - plain).all()  # Otherwise a run diverged, as its verdict says.
    }
    return [
        Effect(name=name, against="baseline", run=None, change=change, finding=finding(change))
        for name, change in changes.items()
    ]


def conclusion(found: Sequence[Effect]) -> str:
    """The effects as a sentence's end: `L2 and dropout helped; mixup hurt.`"""
    clauses = [
        f"{joined(names)} {words}"
        for kind, words in _FINDINGS.items()
        if (names := [effect.name for effect in found if effect.finding == kind])
    ]
    return ("; ".join(clauses) or "no regularizer was compared") + "."
