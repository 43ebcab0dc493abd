"""Sentences on what the rows were tested for, and on which new rows the figures hold for."""

from collections.abc import Sequence

from snugfit.records.errors import counted
from snugfit.records.summary import DependenceCheck, Notice, SplitSummary
from snugfit.report.wording.formatting import joined

_LOOKED_FOR = {
    "key": "a shared key",
    "copies": "copies",
    "near copies": "copies",
    "clusters": "repeated measurements",
    "order": "the order of the rows",
    "time": "a drift along {}",
}
_RELATED = {
    "key": "rows with the same {}",
    "copies": "copies of a row",
    "near copies": "copies of a row, some differing in a column or two",
    "clusters": "rows that are nearly the same",
    "order": "rows that follow each other",
}
_NEW_ROWS = {
    "order": "new stretches of rows",
    "clusters": "new rows that are no repeat of a training row",
}
_COPIES = ("copies", "near copies")
_NOTICE_KINDS = {"key": "repeated-entities", "time": "drift", "order": "row-order"}


def holds_for(split: SplitSummary, known: Sequence[str] = ()) -> str:
    """`known` are the columns whose values the model leans on having seen."""
    found = [check for check in split.checks if check.found]
    rows = "later rows" if split.time else "new rows from the same source and period"
    if found and not split.time:
        rows = _NEW_ROWS.get(found[-1].kind, "new rows that are no copy of a training row")
    if split.group:
        rows = "later" if split.time else "new"
        rows += f" rows whose {_names(split.group)} training never saw"
    if "validation" in split.supplied:
        rows = "rows like those of the validation file"
    if known:
        rows += f", with values of {_names(known)} that training saw"
    claim = f"the figures hold for {rows}"
    if "test" in split.supplied:
        claim += ", and the test figure for rows like the test file's"

    if found and split.time:
        cause = f"Rows with a later {split.time!r} are harder than shuffled ones"
        return f"{cause}, so the split runs forward in time, and {claim}."
    if found:
        related = _related(found)
        return f"Since random folds would flatter, the split keeps together {related}, and {claim}."
    if split.group or split.time:
        return f"The rows were split as you asked, so {claim}."
    if not split.checks:
        return f"The rows were taken to be independent, so {claim}."
    return f"Tests for {_listed(split.checks, _LOOKED_FOR)} found no clear dependence, so {claim}."


def dependence_notices(checks: Sequence[DependenceCheck], repeats: int) -> list[Notice]:
    """`repeats` is the number of rows that are not the first of their group."""
    if not (found := [check for check in checks if check.found]):
        return []
    first = found[0]
    if first.kind == "time":
        done = f"The split runs forward in time by {_names(first.columns)}"
    else:
        done = f"The split keeps together {_related(found)}"
        done += f": {counted(repeats, 'duplicate row')} in all" * all(
            c.kind in _COPIES for c in found
        )
    message = (
        f"{done}. Dealt at random, a quick model's error looked {first.hidden:.0%} lower than it "
        "is. --independent undoes this."
    )
    return [Notice(_NOTICE_KINDS.get(first.kind, "duplicate-rows"), message)]


def _related(found: Sequence[DependenceCheck]) -> str:
    kinds = {check.kind for check in found}
    shown = [check for check in found if check.kind != "copies" or "near copies" not in kinds]
    return _listed(shown, _RELATED)


def _listed(checks: Sequence[DependenceCheck], phrases: dict[str, str]) -> str:
    """Several checks may have one phrase, which is said once."""
    said = (phrases[check.kind].format(_names(check.columns)) for check in checks)
    return joined(list(dict.fromkeys(said)))


def _names(columns: Sequence[str]) -> str:
    return joined([repr(name) for name in columns])
