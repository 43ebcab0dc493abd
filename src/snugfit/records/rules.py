"""Ranges of values, declared once; the check and its message are both made from them."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

from snugfit.records.errors import SnugfitError, listing


@dataclass(frozen=True)
class Rule:
    """What a value must be. `plain` turns an accepted value, such as a NumPy one, into Python's."""

    wording: str
    accepts: Callable[[Any], bool]
    plain: Callable[[Any], Any] = lambda value: value

    def check(self, name: str, value: object) -> Any:
        if not self.accepts(value):
            raise SnugfitError(f"{name} must be {self.wording}; got {value!r}.")
        return self.plain(value)

    def or_none(self) -> "Rule":
        return Rule(
            f"{self.wording}, or none",
            lambda value: value is None or self.accepts(value),
            lambda value: None if value is None else self.plain(value),
        )


def number(wording: str, within: Callable[[float], bool]) -> Rule:
    def accepts(value: Any) -> bool:
        is_number = isinstance(value, Real) and not isinstance(value, bool)
        return is_number and math.isfinite(value) and within(value)

    return Rule(wording, accepts, float)


def whole(least: int, most: float = math.inf) -> Rule:
    def accepts(value: Any) -> bool:
        is_whole = isinstance(value, Integral) and not isinstance(value, bool)
        return is_whole and least <= int(value) <= most

    span = f"of {least} or more" if math.isinf(most) else f"from {least} to {most:,}"
    return Rule(f"a whole number {span}", accepts, int)


def one_of(*choices: str) -> Rule:
    return Rule(f"one of {listing(choices)}", lambda value: value in choices)


def tuple_of(each: Rule, wording: str, length: int | None = None) -> Rule:
    def accepts(values: Any) -> bool:
        is_sequence = isinstance(values, tuple | list) and length in (None, len(values))
        return is_sequence and all(map(each.accepts, values))

    return Rule(wording, accepts, lambda values: tuple(map(each.plain, values)))


def enforce(record: object, rules: Mapping[str, Rule]) -> None:
    """Check the fields of a frozen dataclass as it is made, and store their plain values."""
    for name, rule in rules.items():
        object.__setattr__(record, name, rule.check(name, getattr(record, name)))


FLAG = Rule("true or false", lambda value: value in (True, False), bool)
POSITIVE = number("a number above 0", lambda value: value > 0)
NOT_NEGATIVE = number("a number of 0 or more", lambda value: value >= 0)
FRACTION = number("at least 0 and below 1", lambda value: 0 <= value < 1)
SEED = whole(0, 2**32 - 1)
JOBS = Rule(
    "a number of threads, or -1 for one per core",
    lambda value: whole(-1024).accepts(value) and value != 0,
    int,
).or_none()
