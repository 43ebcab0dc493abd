"""The diagnosis of other trainers' logs, for the terminal, as data and as a page."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import takewhile
from pathlib import PurePath
from statistics import median_low
from typing import Any

import numpy as np

from snugfit.data.logs.curves import Log, Moment
from snugfit.records.diagnosis import Diagnosis
from snugfit.report.blocks import (
    Answer,
    Block,
    Bullets,
    Cell,
    Fact,
    Facts,
    Page,
    Section,
    TableBlock,
)
from snugfit.report.charts import Chart, distinct_lines
from snugfit.report.curves import LossCurves, LossScale, thinned
from snugfit.report.diagnose import diagnose
from snugfit.report.html import render
from snugfit.report.wording.diagnosis import VERDICT_PHRASES, explained
from snugfit.report.wording.formatting import joined, number

_COMPARABLE = "Losses compare only if the runs share their validation rows and their loss function."
_OUTLYING = 4
"""A run whose losses reach this multiple of the others' leaves the chart that they share."""


@dataclass(frozen=True, eq=False)
class LoggedRun:
    """A run that was read from a log, with its diagnosis."""

    path: str
    name: str
    """The path without the folder that all the runs share."""
    log: Log
    diagnosis: Diagnosis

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

    @property
    def best_of_all(self) -> str:
        """The best epoch, such as `4 of 10 (epoch 3, step 200 in the log)`."""
        data = self.as_data()
        epoch, logged, step = data["best_epoch"], data["logged_best_epoch"], data["best_step"]
        names = [] if logged in (None, epoch) else [f"epoch {logged}"]
        names += [] if step is None else [f"step {step}"]
        return f"{epoch} of {data['epochs']}" + (
            f" ({', '.join(names)} in the log)" if names else ""
        )

    @property
    def when_to_stop(self) -> str:
        if not self.best:
            return "No epoch has a validation loss to stop at."
        loss = self.diagnosis.best_validation_loss
        best = f"epoch {self.best_of_all}, with a validation loss of {loss:.4g}."
        if self.diagnosis.verdict in ("overfitting", "good-fit"):
            return f"Stop at {best}"
        return f"The curves show no sure place to stop. The best so far is {best}"

    def chart(self) -> Chart:
        """The run's two curves, on axes of their own."""
        scale = LossScale.of([self.curves], "loss", self.diagnosis.constant_loss)
        return scale.chart("Loss by epoch", self.curves)

    def as_data(self) -> dict[str, Any]:
        """What `--json` prints. It counts epochs, where the diagnosis counts validations."""
        log, best = self.log, self.best
        return asdict(self.diagnosis) | {
            "log": self.path,
            "caveats": [*log.notes, *self.diagnosis.caveats],
            "epochs": _tidy(log.epochs),
            "best_epoch": best and _tidy(best.epoch),
            "wasted_epochs": _tidy(log.epochs - best.epoch) if best else 0,
            "logged_best_epoch": best and _tidy(best.logged_epoch),
            "best_step": best and _tidy(best.step),
            "train_column": log.train_column,
            "validation_column": log.validation_column,
        }


def ranked(logs: Mapping[str, Log], constant_loss: float | None) -> list[LoggedRun]:
    """Judge the log at each path. The lowest validation loss comes first, and divergence last."""
    levels = zip(*(PurePath(path).parent.parts for path in logs), strict=False)
    shared = len([*takewhile(lambda folders: len({*folders}) == 1, levels)])
    runs = []
    for path, log in logs.items():
        found = diagnose(
            log.train_loss,
            log.validation_loss,
            constant_loss,
            regularized_train_loss=True,
            validation_accuracy=log.validation_accuracy,
        )
        name = str(PurePath(*PurePath(path).parts[shared:]))
        runs.append(LoggedRun(path if len(logs) > 1 else name, name, log, found))

    def rank(run: LoggedRun) -> tuple[bool, float, int]:
        loss = run.diagnosis.best_validation_loss
        # In a tie, a run comes before the later evaluation of its best checkpoint.
        diverged = run.diagnosis.verdict == "diverged"
        return diverged, math.inf if loss is None else loss, -len(run.log.moments)

    return sorted(runs, key=rank)


def blocks(runs: Sequence[LoggedRun], notes: Sequence[str]) -> list[Block | Section]:
    """What the terminal prints: one run in full, or else a ranking and each run in brief."""
    noted = [f"Note: {note}" for note in notes]
    if not runs[1:]:
        return [*_lines(runs[0]), *noted]
    each = (Section(r.name, [r.diagnosis.reason, r.when_to_stop, *r.log.notes]) for r in runs)
    return [_ranking(runs), *noted, *each]


def page(runs: Sequence[LoggedRun], notes: Sequence[str]) -> str:
    """An HTML document with the curves and their diagnoses."""
    first, found = runs[0], runs[0].diagnosis
    answers = [
        Answer("What the curves show", found.reason),
        Answer("When to stop", first.when_to_stop),
        Answer("What to do next", found.advice),
    ]
    facts = [
        Fact("best validation loss", number(found.best_validation_loss)),
        Fact("last validation loss", number(found.validation_loss)),
        Fact("last gap", number(found.gap)),
    ]
    # A run that diverged has no caveats, and should not make the others repeat theirs.
    caveats = [run.diagnosis.caveats for run in runs if run.diagnosis.caveats]
    shared = [one for own in caveats[:1] for one in own if all(one in each for each in caveats)]
    limits = Section("What the curves cannot tell", [Bullets(shared)] if shared else [])
    shown = Page(
        subject=first.name,
        headline=f"This run {explained(found.verdict)}",
        answers=answers,
        exhibits=[Facts(facts), first.chart()],
        warnings=[*notes, *first.log.notes],
        sections=[limits],
    )
    if runs[1:]:
        shown = Page(
            subject=f"{len(runs)} runs",
            headline=f"{first.name} ranks first. It {VERDICT_PHRASES[found.verdict]}.",
            answers=answers[1:],
            exhibits=[_ranking(runs), _overlay(runs)],
            warnings=notes,
            sections=[*(_section(run, shared) for run in runs), limits],
        )
    return render(shown)


def _section(run: LoggedRun, said_once: Sequence[str]) -> Section:
    found = run.diagnosis
    words = [
        f"This run {explained(found.verdict)} {found.reason}",
        f"{run.when_to_stop} {found.advice}",
    ]
    notes = [*run.log.notes, *(one for one in found.caveats if one not in said_once)]
    return Section(run.name, [*words, *([Bullets(notes)] if notes else []), run.chart()])


def _overlay(runs: Sequence[LoggedRun]) -> Chart:
    """Every validation curve, on axes that a diverged run or a spike does not stretch."""
    curves = [run.curves for run in runs]
    sound = [r.log.validation_loss for r in runs if r.diagnosis.verdict != "diverged"]
    peaks = [own[np.isfinite(own)].max() for own in sound if np.isfinite(own).any()] or [math.inf]
    top = max(peak for peak in peaks if peak <= _OUTLYING * abs(median_low(peaks)))
    cut = (LossCurves(own.epochs, [], np.minimum(np.array(own.validation), top)) for own in curves)
    scale = LossScale.of(cut, "loss", runs[0].diagnosis.constant_loss)
    lines = distinct_lines({r.name: thinned(r.curves.epochs, r.curves.validation) for r in runs})
    off = [line.name for line in lines if scale.beyond(line.y)]
    caption = f"Cut off at the top: {joined(off)}. Each run's own chart is below." if off else ""
    series = [*lines, *scale.constant_lines()]
    return Chart("Validation loss by epoch", series, scale.x, scale.y, caption)


def _ranking(runs: Sequence[LoggedRun]) -> TableBlock:
    fields = "verdict", "best_validation_loss", "best_epoch", "epochs"
    rows: list[list[Cell]] = [[run.name, *map(run.as_data().get, fields)] for run in runs]
    headings = ["log", "verdict", "lowest loss", "at epoch", "of"]
    return TableBlock("By their lowest validation loss", headings, rows, _COMPARABLE)


def _lines(run: LoggedRun) -> list[str]:
    found, data = run.diagnosis, run.as_data()
    lines = [f"Verdict: {found.verdict}", found.reason, ""]
    if run.best:
        lines += [
            f"Best epoch: {run.best_of_all}, "
            f"with a validation loss of {found.best_validation_loss:.4g}",
            f"Epochs wasted: {data['wasted_epochs']}",
        ]
    lines += [f"Next: {found.advice}", ""]
    columns = filter(None, [run.log.train_column, run.log.validation_column])
    lines.append(f"Read {' against '.join(map(repr, columns))}.")
    lines += [f"Note: {caveat}" for caveat in data["caveats"]]
    if found.constant_loss is None and found.verdict != "diverged" and found.gap is not None:
        lines.append("For a surer verdict, pass --constant-loss.")
    return lines


def _tidy(count: float | None) -> float | None:
    """Round an epoch or a step for display, so that 3.0 is 3 and two thirds is 0.6667."""
    if count is None:
        return None
    return int(count) if count % 1 == 0 else round(count, 4)
