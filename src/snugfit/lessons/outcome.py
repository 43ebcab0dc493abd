"""What a lesson gives back, and the two files that it leaves."""

import csv
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from snugfit.records.errors import SnugfitError
from snugfit.records.storage import write_whole
from snugfit.report.html.blocks import Page, Table
from snugfit.report.html.render import render

# Both files hold this word, which is how a later run knows that it may replace them.
_SIGNATURE = "snugfit_lesson"


@dataclass(frozen=True)
class Outcome:
    page: Page
    tables: Sequence[Table]
    """For the terminal: their cells are text and numbers only."""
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


def save(name: str, outcome: Outcome, folder: Path) -> tuple[Path, Path]:
    """Write the page and the curves, and return their paths."""
    page, curves = folder / f"{name}.html", folder / f"{name}.csv"
    for path in (page, curves):
        _refuse_if_foreign(path)
    write_whole(page, f"<!-- {_SIGNATURE} -->\n{render(outcome.page)}".encode())
    write_whole(curves, _csv(name, outcome).encode())
    return page, curves


def _csv(name: str, outcome: Outcome) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, [_SIGNATURE, *outcome.curves[0]])
    writer.writeheader()
    writer.writerows({_SIGNATURE: name, **row} for row in outcome.curves)
    return text.getvalue()


def _refuse_if_foreign(path: Path) -> None:
    try:
        is_free = not path.exists() or _SIGNATURE.encode() in _opening(path)
    except OSError:
        is_free = False
    if not is_free:
        raise SnugfitError(
            f"A lesson replaces only its own files, and {path} is not one. "
            "Choose another folder with --out."
        )


def _opening(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(2 * len(_SIGNATURE))
