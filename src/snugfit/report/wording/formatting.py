"""Writes numbers, intervals and lists as text."""

import math
from collections.abc import Sequence

from snugfit.records.summary import Interval

UNKNOWN = "\N{EN DASH}"
METRIC_NAMES = {
    "log_loss": "log loss",
    "auc": "AUC",
    "average_precision": "average precision",
    "cost": "cost per row",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "total_ratio": "predicted over actual total",
}
_SHARES = ("accuracy", "precision", "recall", "total_ratio")


def number(value: float | None, digits: int = 4) -> str:
    """A number to so many significant digits, as in `12.50` or `21,480`; a dash if unknown."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if isinstance(value, int) or value == 0 or 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value or 0:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def signed(value: float | None) -> str:
    """A number to three digits, with `+` before a positive one."""
    return ("+" if value and value > 0 else "") + number(value, digits=3)


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


def metric(name: str, value: float | None) -> str:
    """A share as a percentage; any other metric as a number."""
    if name == "r2" and value is not None:
        return f"{round(value, 4) + 0:.4f}"
    return percent(value) if name in _SHARES else number(value)


def ends(interval: Interval) -> str:
    """An interval's ends, such as `0.120 to 0.450`."""
    if interval.low is None or interval.high is None:
        return "unknown"
    return f"{number(interval.low, 3)} to {number(interval.high, 3)}"


def with_interval(change: Interval) -> str:
    """A change and its interval, such as `-0.120 (95% interval -0.200 to -0.0400)`."""
    return f"{signed(change.estimate)} (95% interval {ends(change)})"


def gain(change: float, reference: float) -> str:
    """A fall in loss as a share, such as `17%`. A loss of 0 or less has no shares."""
    if reference <= 0:
        return number(-change, 3)
    share = min(-change / reference, 1)
    return f"{share:.0%}" if 0.015 <= abs(share) < 0.99 else f"{share:z.1%}"


def gain_with_ends(change: Interval, reference: float) -> str:
    """A fall in loss with its interval, such as `4% (1.2% to 7%)`."""
    if change.low is None or change.high is None:
        return gain(change.estimate, reference)
    middle, least, most = (
        gain(end, reference) for end in (change.estimate, change.high, change.low)
    )
    return f"{middle} ({least} to {most})"


def joined(words: Sequence[str]) -> str:
    """The words as a list in a sentence: `a`, `a and b`, or `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]
