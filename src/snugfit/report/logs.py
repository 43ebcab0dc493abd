"""The diagnosis of other trainers' logs, for the terminal, as data and as a page."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from snugfit.data.logs.curves import Log, Moment
from snugfit.records.diagnosis import Diagnosis
from snugfit.report.blocks import Answer, Block, Cell, Fact, Facts, Page, Section, TableBlock
from snugfit.report.charts import Chart, distinct_lines
from snugfit.report.curves import LossCurves, LossScale, thinned
from snugfit.report.diagnose import diagnose
from snugfit.report.html import render
from snugfit.report.wording.diagnosis import explained
from snugfit.report.wording.formatting import number

_COMPARABLE = "Losses compare only if the runs share their validation rows and their loss function."


@dataclass(frozen=True, eq=False)
class LoggedRun:
    """A run that was read from a log, with its diagnosis."""

    name: str
    log: Log
    diagnosis: Diagnosis

    @staticmethod
    def judged(name: str, log: Log, constant_loss: float | None) -> "LoggedRun":
        found = diagnose(
            log.train_loss,
            log.validation_loss,
            constant_loss,
            regularized_train_loss=True,
            validation_accuracy=log.validation_accuracy,
        )
        return LoggedRun(name, log, replace(found, caveats=(*log.notes, *found.caveats)))

    @property
    def best(self) -> Moment | None:
        place = self.diagnosis.best_epoch
        return self.log.moments[place - 1] if place else None

    @property
    def curves(self) -> LossCurves:
        log, epochs = self.log, [_tidy(moment.epoch) for moment in self.log.moments]
        train = log.validation_loss * np.nan if log.train_loss is None else log.train_loss
        best = _tidy(self.best.epoch) if self.best else None
        return LossCurves(np.array(epochs), train, log.validation_loss, best)

    def as_data(self) -> dict[str, Any]:
        """What `--json` prints. It counts epochs, where the diagnosis counts validations."""
        log, best = self.log, self.best
        return asdict(self.diagnosis) | {
            "log": self.name,
            "epochs": _tidy(log.epochs),
            "best_epoch": best and _tidy(best.epoch),
            "wasted_epochs": _tidy(log.epochs - best.epoch) if best else 0,
            "logged_best_epoch": best and _tidy(best.logged_epoch),
            "best_step": best and _tidy(best.step),
            "train_column": log.train_column,
            "validation_column": log.validation_column,
        }


def ranked(runs: Iterable[LoggedRun]) -> list[LoggedRun]:
    """The runs in order of their lowest validation loss, with those that diverged last."""

    def rank(run: LoggedRun) -> tuple[bool, float]:
        loss = run.diagnosis.best_validation_loss
        return run.diagnosis.verdict == "diverged", math.inf if loss is None else loss

    return sorted(runs, key=rank)


def blocks(runs: Sequence[LoggedRun]) -> list[Block | Section]:
    """What the terminal prints: one run in full, or else a ranking with each run's reason."""
    if not runs[1:]:
        return list(_lines(runs[0]))
    reasons = (Section(run.name, [run.diagnosis.reason, *run.log.notes]) for run in runs)
    return [_ranking(runs), *reasons]


def page(runs: Sequence[LoggedRun]) -> str:
    """An HTML document with the curves and their diagnoses."""
    first, found = runs[0], runs[0].diagnosis
    scale = LossScale.of([run.curves for run in runs], "loss", found.constant_loss)
    answers = [
        Answer("What the curves show", found.reason),
        Answer("What to do next", found.advice),
        Answer("What they cannot tell", " ".join(found.caveats)),
    ]
    facts = [
        Fact("best validation loss", number(found.best_validation_loss)),
        Fact("last validation loss", number(found.validation_loss)),
        Fact("last gap", number(found.gap)),
    ]
    verdict = explained(found.verdict)
    shown = Page(
        subject=first.name,
        headline=f"This run {verdict}",
        answers=[answer for answer in answers if answer.text],
        exhibits=[Facts(facts), scale.chart("Loss by epoch", first.curves)],
    )
    if runs[1:]:
        each = [Section(r.name, [r.diagnosis.reason, scale.chart(r.name, r.curves)]) for r in runs]
        shown = replace(
            shown,
            subject=f"{len(runs)} logs",
            headline=f"{first.name} ranks first. It {verdict}",
            exhibits=[_overlay(runs, scale), _ranking(runs)],
            sections=each,
        )
    return render(shown)


def _overlay(runs: Sequence[LoggedRun], scale: LossScale) -> Chart:
    lines = distinct_lines({r.name: thinned(r.curves.epochs, r.curves.validation) for r in runs})
    series, caption = [*lines, *scale.constant_lines()], scale.beyond(*(line.y for line in lines))
    return Chart("Validation loss by epoch", series, scale.x, scale.y, caption)


def _ranking(runs: Sequence[LoggedRun]) -> TableBlock:
    fields = "log", "verdict", "best_validation_loss", "best_epoch", "epochs"
    rows: list[list[Cell]] = [[data[n] for n in fields] for data in map(LoggedRun.as_data, runs)]
    headings = ["log", "verdict", "lowest loss", "at epoch", "of"]
    return TableBlock("By their lowest validation loss", headings, rows, _COMPARABLE)


def _lines(run: LoggedRun) -> list[str]:
    found, data = run.diagnosis, run.as_data()
    lines = [f"Verdict: {found.verdict}", found.reason, ""]
    if run.best:
        logged, step = data["logged_best_epoch"], data["best_step"]
        names = [] if logged in (None, data["best_epoch"]) else [f"epoch {logged}"]
        names += [] if step is None else [f"step {step}"]
        in_the_log = f" ({', '.join(names)} in the log)" if names else ""
        lines += [
            f"Best epoch: {data['best_epoch']} of {data['epochs']}{in_the_log}, "
            f"with a validation loss of {found.best_validation_loss:.4g}",
            f"Epochs wasted: {data['wasted_epochs']}",
        ]
    lines += [f"Next: {found.advice}", ""]
    columns = filter(None, [run.log.train_column, run.log.validation_column])
    lines.append(f"Read {' against '.join(map(repr, columns))}.")
    lines += [f"Note: {caveat}" for caveat in found.caveats]
    if found.constant_loss is None and found.verdict != "diverged" and found.gap is not None:
        lines.append("For a surer verdict, pass --constant-loss.")
    return lines


def _tidy(count: float | None) -> float | None:
    """Round an epoch or a step for display, so that 3.0 is 3 and two thirds is 0.6667."""
    if count is None:
        return None
    return int(count) if count % 1 == 0 else round(count, 4)
