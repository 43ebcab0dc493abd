"""`snugfit lesson`"""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from snugfit.cli.common import Json, Set, Vary, show, show_json

if TYPE_CHECKING:
    from rich.console import RenderableType

    from snugfit.lessons.outcome import Outcome


def lesson(
    name: Annotated[str | None, Argument(help="Leave it out to list the lessons.")] = None,
    out: Annotated[Path, Option(help="The folder for its files.")] = Path("snugfit-lessons"),
    fixed: Set = None,
    vary: Vary = None,
    seed: Annotated[int | None, Option(help="Draws other points, weights and masks.")] = None,
    data: Annotated[
        Path | None, Option(help="For digits: a table of pixels with a column named digit.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a short experiment that makes overfitting visible."""
    from snugfit.lessons.catalog import run_lesson
    from snugfit.lessons.outcome import save
    from snugfit.lessons.request import Request
    from snugfit.records.settings import parse_set, parse_vary

    if name is None:
        _list_lessons(as_json)
        return
    request = Request(set=parse_set(fixed or ()), vary=parse_vary(vary or ()), seed=seed, data=data)
    outcome = run_lesson(name, request)
    page, curves = save(name, outcome, out)
    if as_json:
        show_json({"lesson": name, **outcome.findings(), "page": str(page), "curves": str(curves)})
    else:
        show(*_parts(outcome), f"\nPage: {page}", f"Curves: {curves}")


def _list_lessons(as_json: bool) -> None:
    from snugfit.lessons.catalog import LESSONS
    from snugfit.report.terminal import table

    shows = {name: each.shows for name, each in LESSONS.items()}
    if as_json:
        show_json({"lessons": shows})
    else:
        show(table(("Lesson", "Shows"), shows.items(), left=2), "Run one: snugfit lesson curve")


def _parts(outcome: "Outcome") -> Iterator["RenderableType"]:
    from rich.text import Text

    from snugfit.records.errors import printable
    from snugfit.report.terminal import table

    for each in outcome.tables:
        yield Text(each.title, "bold")
        rows = ([each.text(cell) for cell in row] for row in each.rows)
        yield table(each.headings, rows, left=each.numeric_columns.count(False))
        yield from [f"{each.caption}\n"] if each.caption else []
    yield Text(outcome.page.headline, "bold")
    for answer in outcome.page.answers:
        yield Text(f"{answer.question}: {printable(answer.text)}")
    yield from (Text(f"Note: {printable(note)}") for note in outcome.page.warnings)
