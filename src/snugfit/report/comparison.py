"""Words the comparison of two studies."""

import json

from snugfit.records.errors import counted, listing
from snugfit.records.evaluation import Comparison, Differences
from snugfit.report.blocks import Block, Bullets
from snugfit.report.wording.formatting import capitalized, number, with_interval
from snugfit.report.wording.units import comparison_in_target_units

_ANSWERS = {"helped": "the change helped", "hurt": "the change hurt"}
_CAVEATS = {
    "folds": "The numbers of folds differ, which favours the study whose folds train on more rows.",
    "single": "These figures are of blends. Only a test scores the network that one has taught.",
}


def in_brief(found: Comparison) -> str:
    """The answer and its figures in one line, which starts in lower case."""
    found = comparison_in_target_units(found)
    return (
        f"{_ANSWERS.get(found.finding, found.finding)}. On "
        f"{counted(found.rows, 'shared validation row')}, the {found.loss_name} went from "
        f"{number(found.before_loss)} to {number(found.after_loss)}, by "
        f"{with_interval(found.change)}."
    ) + "".join(f" {text}" for name, text in _CAVEATS.items() if name in found.differences.options)


def blocks(found: Comparison) -> list[Block]:
    """What `compare` prints."""
    differences = _differences(found.differences) or ["The columns, options and rows are the same."]
    return [capitalized(in_brief(found)), Bullets(differences)]


def _differences(found: Differences) -> list[str]:
    columns = {
        "Columns added": found.columns_added,
        "Columns removed": found.columns_removed,
        "Columns with other values": found.columns_changed,
    }
    rows = {"Rows added": found.rows_added, "Rows removed": found.rows_removed}
    return [
        *(f"{title}: {listing(names)}" for title, names in columns.items() if names),
        *(
            f"Option {name}: {_spelled(old)}, then {_spelled(new)}"
            for name, (old, new) in found.options.items()
        ),
        *(f"{title}: {count:,}" for title, count in rows.items() if count),
    ]


def _spelled(value: object) -> str:
    return "not given" if value in (None, [], {}) else json.dumps(value, ensure_ascii=False)
