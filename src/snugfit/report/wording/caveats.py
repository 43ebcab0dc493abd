"""What a reader must know before believing a figure, apart from notes on how the data was read."""

from collections.abc import Sequence

from snugfit.records.summary import Notice, Summary

_KINDS = (
    "leak",
    "known-values",
    "test-rows-redrawn",
    "unchecked-rows",
    "own-rows",
    "wild-target",
    "short-total",
    "time-limit",
    "few-rows",
    "few-groups",
    "rare-class",
)
"""The kinds of notice that put a figure in doubt, the gravest first."""


def caveats(notices: Sequence[Notice]) -> list[Notice]:
    return [notice for kind in _KINDS for notice in notices if notice.kind == kind]


def remarks(notices: Sequence[Notice]) -> list[Notice]:
    """The notices that are no caveats."""
    return [notice for notice in notices if notice.kind not in _KINDS]


def study_caveats(summary: Summary) -> list[Notice]:
    """The caveats among a study's notices, and those on its test."""
    found, test = caveats(summary.notices), summary.test
    if test and test.opened_before:
        message = "Test rows in this folder were opened before, so the figure may flatter."
        found.append(Notice("opened-before", message))
    if test and test.seal_broken:
        cause = "This folder's earlier test rows could not be kept sealed"
        found.append(Notice("seal-broken", f"{cause}, so the figure may flatter."))
    return found


def may_leak(summary: Summary) -> bool:
    return any(notice.kind == "leak" for notice in summary.notices)
