"""Judging a remedy on rows that nothing was trained or chosen on. Made-up data has plenty."""

from collections.abc import Mapping, Sequence

import numpy as np

from snugfit.evidence.intervals import Sample, finding
from snugfit.records.arrays import Floats
from snugfit.records.summary import Effect, Finding
from snugfit.report.wording import capitalized, joined

FRESH_ROWS = 5000

_FINDINGS: dict[Finding, str] = {
    "helped": "helped",
    "hurt": "hurt",
    "no detectable difference": "made no detectable difference",
}


def effects(plain: Floats, remedies: Mapping[str, Floats]) -> list[Effect]:
    """Each remedy's paired change in row losses, with intervals widened for their number."""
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
    """`L2 and dropout helped; early stopping made no detectable difference.`"""
    clauses = [
        f"{joined(names)} {words}"
        for kind, words in _FINDINGS.items()
        if (names := [effect.name for effect in found if effect.finding == kind])
    ]
    return capitalized("; ".join(clauses) or "no regularizer was compared") + "."
