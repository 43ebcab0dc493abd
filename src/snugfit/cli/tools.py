"""The commands that need no study: `diagnose` and `lesson`."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from snugfit.cli.common import Encoding, Json, Set, Sheet, Vary, show_json
from snugfit.records.diagnosis import Diagnosis
from snugfit.records.errors import SnugfitError

if TYPE_CHECKING:
    from snugfit.data.logs.curves import Log


@dataclass(frozen=True)
class _Timing:
    """When the best validation came, in epochs from 1. A log may validate more or less often."""

    epochs: float
    best_epoch: float | None = None
    wasted_epochs: float = 0
    logged_best_epoch: float | None = None
    """The best epoch as the log numbers it, which may be from 0."""
    best_step: float | None = None


def diagnose(
    file: Annotated[
        Path, Argument(help="A Keras, Lightning, fastai or Hugging Face log, or any CSV.")
    ],
    train: Annotated[
        str | None, Option(metavar="COLUMN", help="The training loss's column.")
    ] = None,
    validation: Annotated[
        str | None, Option(metavar="COLUMN", help="The validation loss's column.")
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
    from snugfit.data.logs.curves import read_log
    from snugfit.data.read.schema import ReadOptions
    from snugfit.evidence import diagnosis as evidence
    from snugfit.report import terminal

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
    if as_json:
        columns = {"train_column": log.train_column, "validation_column": log.validation_column}
        show_json(asdict(found) | asdict(timing) | columns | {"out": out and str(out)})
    else:
        terminal.show(*_lines(log, found, timing), *([f"Drew the curves in {out}"] if out else []))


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
    request = Request(set=parse_set(fixed or ()), vary=parse_vary(vary or ()), seed=seed, data=data)
    result = run_lesson(name, request)
    page, curves = save(name, result, out)
    if as_json:
        show_json({"lesson": name, **result.findings(), "page": str(page), "curves": str(curves)})
    else:
        terminal.show(*result.tables, result.page, f"\nPage: {page}", f"Curves: {curves}")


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
    """The best epoch's own number and step in the log, as a remark in brackets, or nothing."""
    names = []
    if timing.logged_best_epoch not in (None, timing.best_epoch):
        names.append(f"epoch {timing.logged_best_epoch}")
    if timing.best_step is not None:
        names.append(f"step {timing.best_step}")
    return f" ({', '.join(names)} in the log)" if names else ""
