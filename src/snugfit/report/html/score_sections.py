"""The sections on predictions: their shape, and how they did on validation and test rows."""

from collections.abc import Sequence

import numpy as np

from snugfit.records.errors import counted
from snugfit.records.summary import Point, Scores, Summary
from snugfit.report import wording
from snugfit.report.html.blocks import Block, Cell, Fact, Facts, Numeral, Row, Section, Table
from snugfit.report.html.charts import Axis, Chart, Dots, Line, padded
from snugfit.report.html.surfaces import Canvas
from snugfit.report.wording import percent

_MOST_CLASSES_IN_A_MATRIX = 10


def surface_section(summary: Summary) -> Section:
    surface, data = summary.surface, summary.data
    if surface is None:
        return Section("The fit", [])
    canvas = Canvas(
        surface.inputs, surface.axes, np.array(surface.points), data.target, data.classes
    )
    charts = [
        canvas.chart("The baseline", surface.baseline),
        canvas.chart("The chosen model", surface.chosen, summary.chosen.cutoff or 0.5),
    ]
    text = "What each model predicts, with a sample of the rows. An overfit one chases stray rows."
    return Section("The fit", [text, Row(charts)])


def validation_section(summary: Summary) -> Section:
    scores = summary.validation
    text = (
        f"How the chosen model did on {counted(scores.rows, 'validation row')}, each predicted by "
        "networks that did not train on it."
    )
    return Section("Predictions", [text, *_score_blocks(scores)])


def sealed_rows_section(summary: Summary) -> Section:
    test, rows = summary.test, counted(summary.split.test_rows, "test row")
    if not summary.split.test_rows:
        return Section("Test", ["No rows were set aside for a test."])
    if test is None:
        text = f"Still sealed: {rows} took no part in training or choosing, and can be scored once."
        return Section("Test", [text])
    text = (
        f"The model was scored once, after the choice was fixed. {wording.how_sure(summary)} "
        f"The 95% interval of its own {summary.loss_name} is {wording.ends(test.interval)}."
    )
    return Section("Test", [text, *_score_blocks(test)])


def _score_blocks(scores: Scores) -> list[Block]:
    facts = [
        Fact(
            wording.METRIC_NAMES.get(name, name),
            wording.metric(name, value),
            f"constant guess: {wording.metric(name, scores.constant_metrics.get(name))}",
        )
        for name, value in scores.metrics.items()
    ]
    tables = [_confusions(scores), _recalls(scores)] if scores.classes else []
    drawings = ((_calibration, scores.calibration), (_lift, scores.lift))
    charts = [
        draw(points) for draw, points in (*drawings, (_residuals, scores.residuals)) if points
    ]
    return [Facts(facts), *(Row(blocks) for blocks in (tables, charts) if blocks)]


def _confusions(scores: Scores) -> Table:
    counts = {(cell.actual, cell.predicted): cell.rows for cell in scores.confusions}
    labels = [score.label for score in scores.classes]
    rows: list[list[Cell]]
    if len(labels) <= _MOST_CLASSES_IN_A_MATRIX and sum(counts.values()) == scores.rows:
        rows = [[str(a), *(counts.get((a, p), 0) for p in labels)] for a in labels]
        caption = "A row for each actual class, and a column for each predicted one."
        return Table("Confusions", ["actual", *map(str, labels)], rows, caption)
    largest_first = sorted(counts.items(), key=lambda cell: -cell[1])
    rows = [[str(a), str(p), count] for (a, p), count in largest_first if a != p]
    return Table("The commonest confusions", ["actual", "predicted", "rows"], rows)


def _recalls(scores: Scores) -> Table:
    rows: list[list[Cell]] = [
        [str(c.label), c.rows, Numeral(percent(c.recall)), Numeral(percent(c.constant_recall))]
        for c in scores.classes
    ]
    caption = "Recall is the share of a class's rows that were recognized."
    return Table("Recall", ["class", "rows", "model", "constant guess"], rows, caption)


def _calibration(points: Sequence[Point]) -> Chart:
    caption = "On the diagonal, what is given a 70% chance happens 70% of the time."
    series = [_model_line(points, markers=True), Line("perfect", [0, 1], [0, 1], "grey", "dot")]
    return Chart("Calibration", series, Axis("predicted chance"), Axis("observed share"), caption)


def _lift(points: Sequence[Point]) -> Chart:
    caption = "How much of the rarer class is found by taking the likeliest rows first."
    series = [_model_line(points, markers=False), Line("chance", [0, 1], [0, 1], "grey", "dot")]
    return Chart("Lift", series, Axis("share of rows taken"), Axis("share found"), caption)


def _model_line(points: Sequence[Point], markers: bool) -> Line:
    return Line("model", [p.x for p in points], [p.y for p in points], "blue", markers=markers)


def _residuals(points: Sequence[Point]) -> Chart:
    dots = Dots("rows", [p.x for p in points], [p.y for p in points], "blue")
    exact = Line("no error", padded(dots.x, 0) or (), [0, 0], "grey", "dot")
    caption = "A level band is healthy. A curve or a funnel is a pattern that the model missed."
    x, y = Axis("prediction"), Axis("actual minus predicted")
    return Chart("Residuals", [dots, exact], x, y, caption)
