"""The commands that need no study: `diagnose` and `lesson`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from snugfit.cli.common import Encoding, Json, Set, Sheet, Vary, check_names_a_page, show_json

_LESSONS = Path("snugfit-lessons")


def diagnose(
    files: Annotated[
        list[Path], Argument(metavar="LOG...", help="A log or its folder. Several are ranked.")
    ],
    train: Annotated[
        str | None, Option(metavar="COLUMN", help="The training loss's column.")
    ] = None,
    validation: Annotated[
        str | None, Option(metavar="COLUMN", help="The validation loss's column.")
    ] = None,
    validation_freq: Annotated[
        int | None, Option(help="For a Keras history: the epochs between two validations.")
    ] = None,
    constant_loss: Annotated[
        float | None, Option(help="The loss of always predicting the mean or class shares.")
    ] = None,
    out: Annotated[Path | None, Option(help="Draw the curves in this .html file.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Say whether another trainer's run overfit, from its log."""
    from snugfit.data.logs.curves import read_logs
    from snugfit.data.logs.entries import LogOptions
    from snugfit.data.read.schema import ReadOptions
    from snugfit.records.storage import write_output
    from snugfit.report import logs, terminal

    check_names_a_page(out)
    reading = ReadOptions(sheet, encoding)
    options = LogOptions(
        train=train, validation=validation, validation_freq=validation_freq, reading=reading
    )
    read = [read_logs(file, options) for file in dict.fromkeys(files)]
    notes = [note for _, own in read for note in own]
    runs = logs.ranked({name: log for own, _ in read for name, log in own.items()}, constant_loss)
    if out:
        write_output(out, logs.page(runs, notes))
    if as_json:
        is_ranking = files[1:] or runs[1:]
        found = {"logs": [run.as_data() for run in runs]} if is_ranking else runs[0].as_data()
        show_json(found | {"notes": notes, "out": out and str(out)})
    else:
        terminal.show(*logs.blocks(runs, notes), *([f"Drew the curves in {out}"] if out else []))


def lesson(
    name: Annotated[str | None, Argument(help="Leave it out to list the lessons.")] = None,
    out: Annotated[Path, Option(help="The folder for its files.")] = _LESSONS,
    fixed: Set = None,
    vary: Vary = None,
    seed: Annotated[int | None, Option(help="Draws other points, weights and masks.")] = None,
    data: Annotated[
        Path | None, Option(help="For digits: a table of pixels with a column named digit.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Run a short experiment that makes overfitting visible."""
    from snugfit.lessons.catalog import LESSONS, run_lesson, save
    from snugfit.lessons.common import Request
    from snugfit.records.settings import parse_set, parse_vary
    from snugfit.report import terminal
    from snugfit.report.blocks import TableBlock

    if name is None:
        shows = {name: each.shows for name, each in LESSONS.items()}
        if as_json:
            show_json({"lessons": shows})
        else:
            table = TableBlock("", ["lesson", "shows"], list(shows.items()))
            terminal.show(table, "Run one: snugfit lesson curve")
        return
    request = Request(
        set=parse_set(fixed or ()),
        vary=parse_vary(vary or ()),
        seed=seed,
        data=data,
        out=None if out == _LESSONS else out,
    )
    result = run_lesson(name, request)
    page, curves = save(name, result, out)
    if as_json:
        show_json({"lesson": name, **result.findings(), "page": str(page), "curves": str(curves)})
    else:
        terminal.show(*result.tables, result.page, f"\nPage: {page}", f"Curves: {curves}")
        terminal.show(result.page.sections[-1])
