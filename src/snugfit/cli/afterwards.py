"""The commands that judge finished studies, and change nothing in them: `evaluate`, `compare`."""

from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from snugfit.cli.common import Encoding, Json, Sheet, check_names_a_page, say_notices, show_json
from snugfit.cli.study import Loss, Module, Names, StudyOrModel


def evaluate(
    study: StudyOrModel,
    data: Annotated[Path, Argument(help="New rows that have the target.")],
    out: Annotated[Path | None, Option(help="Draw the result in this .html file.")] = None,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The target's column.  [default: as in fit]")
    ] = None,
    model: Module = None,
    loss: Loss = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    names: Names = None,
    as_json: Json = False,
) -> None:
    """Score the model on new labelled rows, and say whether it still holds."""
    from snugfit.data.read.schema import ReadOptions
    from snugfit.records.storage import write_output
    from snugfit.report import evaluation, terminal
    from snugfit.study.study import evaluate_stored

    check_names_a_page(out)
    reading = ReadOptions(sheet, encoding, cast(Any, names or ()))
    found = evaluate_stored(study, data, reading, target, model, loss)
    if out:
        write_output(out, evaluation.page(found))
    if as_json:
        say_notices(found.notices)
        show_json(found)
    else:
        terminal.show(*evaluation.blocks(found), *([f"\nPage: {out}"] if out else []))


def compare(
    before: Annotated[Path, Argument(help="A study's folder.")],
    after: Annotated[Path, Argument(help="Another study of the same rows and target.")],
    as_json: Json = False,
) -> None:
    """Say whether the second study does better than the first, on shared validation rows."""
    from snugfit.report import terminal
    from snugfit.report.comparison import blocks
    from snugfit.study.study import comparison

    found = comparison(before, after)
    if as_json:
        show_json(found)
    else:
        terminal.show(*blocks(found))
