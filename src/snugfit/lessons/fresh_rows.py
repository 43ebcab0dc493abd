"""Judging a remedy on rows that nothing was trained or chosen on. Made-up data has plenty."""

from collections.abc import Mapping, Sequence
from statistics import NormalDist

import numpy as np

from snugfit.records.arrays import Floats
from snugfit.records.summary import Effect, Finding, Interval
from snugfit.report.wording import capitalized, joined

FRESH_ROWS = 5000

_FINDINGS: dict[Finding, str] = {
    "helped": "helped",
    "hurt": "hurt",
    "no detectable difference": "made no detectable difference",
}


def effects(plain: Floats, remedies: Mapping[str, Floats]) -> list[Effect]:
    """Each remedy's paired change in row losses, with intervals widened for their number."""
    found = []
    for name, losses in remedies.items():
        changes = losses - plain
        if not np.isfinite(changes).all():
            continue  # A run diverged, as its verdict says.
        mean = float(changes.mean())
        errors = NormalDist().inv_cdf(1 - 0.025 / len(remedies))
        reach = float(errors * changes.std(ddof=1) / np.sqrt(len(changes)))
        finding: Finding = "no detectable difference"
        if abs(mean) > reach:
            finding = "helped" if mean < 0 else "hurt"
        change = Interval(mean, mean - reach, mean + reach)
        found.append(
            Effect(name=name, against="baseline", run=None, change=change, finding=finding)
        )
    return found


def conclusion(found: Sequence[Effect]) -> str:
    """`L2 and dropout helped; early stopping made no detectable difference.`"""
    clauses = [
        f"{joined(names)} {words}"
        for finding, words in _FINDINGS.items()
        if (names := [effect.name for effect in found if effect.finding == finding])
    ]
    return capitalized("; ".join(clauses) or "no regularizer was compared") + "."
