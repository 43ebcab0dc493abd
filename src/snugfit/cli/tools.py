"""`snugfit diagnose`: a verdict on another trainer's log."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from snugfit.cli.common import Encoding, Json, Set, Sheet, Vary, show, show_json
from snugfit.records.diagnosis import Diagnosis
from snugfit.records.errors import SnugfitError

if TYPE_CHECKING:
    from snugfit.data.logs.curves import Log


@dataclass(frozen=True)
class _Timing:
    """A diagnosis counts validations; this counts the run's epochs, from 1."""

    epochs: float
    best_epoch: float | None = None
    wasted_epochs: float = 0
    logged_best_epoch: float | None = None
    """As the log numbers it."""
    best_step: float | None = None


def diagnose(
    file: Annotated[
        Path, typer.Argument(help="A Keras, Lightning, fastai or Hugging Face log, or any CSV.")
    ],
    train: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The training loss's column.")
    ] = None,
    validation: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The validation loss's column.")
    ] = None,
    constant_loss: Annotated[
        float | None, typer.Option(help="The loss of always predicting the mean or class shares.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="Draw the curves in this .html file.")] = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    json: Json = False,
) -> None:
    """Say whether another trainer's run overfit, from its log."""
    from snugfit.data.logs.curves import read_log
    from snugfit.data.read.schema import ReadOptions
    from snugfit.evidence import diagnosis as evidence

    if out and out.suffix.lower() not in (".html", ".htm"):  # So no log is ever overwritten.
        raise SnugfitError(f"--out names a web page, so it must end in .html; got {out}.")
    log = read_log(file, train, validation, ReadOptions(sheet, encoding))
    found = evidence.diagnose(
        log.train_loss, log.validation_loss, constant_loss, regularized_train_loss=True
    )
    found = replace(found, caveats=(*log.notes, *found.caveats))
    timing = _timing(log, found)
    if out:
        _draw(out, file.name, log, found)
    if json:
        columns = {"train_column": log.train_column, "validation_column": log.validation_column}
        show_json(asdict(found) | asdict(timing) | columns | {"out": out and str(out)})
    else:
        show(*_lines(log, found, timing), *([f"Drew the curves in {out}"] if out else []))


def _timing(log: "Log", found: Diagnosis) -> _Timing:
    if found.best_epoch is None:
        return _Timing(_tidy(log.epochs))
    best = log.moments[found.best_epoch - 1]
    return _Timing(
        epochs=_tidy(log.epochs),
        best_epoch=_tidy(best.epoch),
        wasted_epochs=_tidy(log.epochs - best.epoch),
        logged_best_epoch=None if best.logged_epoch is None else _tidy(best.logged_epoch),
        best_step=None if best.step is None else _tidy(best.step),
    )


def _tidy(count: float) -> float:
    """3 rather than 3.0, and 0.6667 for two thirds."""
    return int(count) if count % 1 == 0 else round(count, 4)


def _draw(out: Path, title: str, log: "Log", found: Diagnosis) -> None:
    from snugfit.records.storage import write_whole
    from snugfit.report.pages import curves_page

    epochs = [_tidy(moment.epoch) for moment in log.moments]
    page = curves_page(title, log.train_loss, log.validation_loss, found, epochs)
    write_whole(out, page.encode("utf-8"))


def _lines(log: "Log", found: Diagnosis, timing: _Timing) -> list[str]:
    lines = [f"Verdict: {found.verdict}", found.reason, ""]
    if timing.best_epoch is not None:
        lines += [
            f"Best epoch: {timing.best_epoch} of {timing.epochs}{_in_the_log(timing)}, "
            f"with a validation loss of {found.best_validation_loss:.4g}",
            f"Epochs wasted: {timing.wasted_epochs}",
        ]
    lines += [f"Next: {found.advice}", ""]
    lines.append(f"Read {log.train_column!r} against {log.validation_column!r}.")
    lines += [f"Note: {caveat}" for caveat in found.caveats]
    if found.constant_loss is None and found.verdict != "diverged":
        lines.append("For a surer verdict, pass --constant-loss.")
    return lines


def _in_the_log(timing: _Timing) -> str:
    """How to find the best epoch's row, where the log numbers it otherwise."""
    names = []
    if timing.logged_best_epoch not in (None, timing.best_epoch):
        names.append(f"epoch {timing.logged_best_epoch}")
    if timing.best_step is not None:
        names.append(f"step {timing.best_step}")
    return f" ({', '.join(names)} in the log)" if names else ""


if TYPE_CHECKING:
    from rich.console import RenderableType

    from snugfit.lessons.common import LessonResult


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
    from snugfit.lessons.common import Request, save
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


def _parts(outcome: "LessonResult") -> Iterator["RenderableType"]:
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
