"""The report's sections on the chosen model: its scores, its data, and how to train it again."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple, replace

import numpy as np

from snugfit.records.errors import counted, listing
from snugfit.records.recipe import BUILT_IN_ONLY, MODULE_ONLY
from snugfit.records.settings import of as settings_of
from snugfit.records.settings import spell_all
from snugfit.records.summary import Point, Scores, Summary
from snugfit.report.blocks import Block, Cell, Code, Facts, Numeral, Row, Section, TableBlock
from snugfit.report.charts import Axis, Chart, Dots, Line, PredictionPlot, padded
from snugfit.report.wording import quality
from snugfit.report.wording.findings import standing
from snugfit.report.wording.formatting import METRIC_NAMES, metric, number, percent, signed

_MOST_CLASSES_IN_A_MATRIX = 10


def surface_section(summary: Summary) -> Section:
    """Plots of the baseline's and the model's predictions; empty with more than two inputs."""
    surface, data = summary.surface, summary.data
    if surface is None:
        return Section("The fit", [])
    plot = PredictionPlot(
        surface.inputs, surface.axes, np.array(surface.points), data.target, data.classes
    )
    charts = [
        plot.chart("The baseline", surface.baseline),
        plot.chart("The chosen model", surface.chosen, summary.chosen.cutoff or 0.5),
    ]
    text = "What each model predicts, with a sample of the rows. An overfit one chases stray rows."
    return Section("The fit", [text, Row(charts)])


def validation_section(summary: Summary) -> Section:
    """The model's scores on the validation rows."""
    scores = summary.validation
    text = (
        f"How {quality.validated(summary)} did on {counted(scores.rows, 'validation row')}, each "
        "predicted by networks that did not train on it."
    )
    if known := quality.known_values(summary):
        text += f" None of them had seen the row's {listing(known[1].columns)}."
    blocks = [text, *_score_blocks(scores, summary), *_weak_segments(summary)]
    return Section("Predictions", blocks)


def sealed_rows_section(summary: Summary) -> Section:
    """The model's scores on the test rows, or why there are none."""
    test, rows = summary.test, counted(summary.split.test_rows, "test row")
    if not summary.split.test_rows:
        return Section("Test", ["No rows were set aside for a test."])
    if test is None:
        text = f"Still sealed: {rows} took no part in training or choosing, and can be scored once."
        return Section("Test", [text])
    text = f"The model was scored on {rows} once, after the choice was fixed."
    return Section("Test", [text, *_score_blocks(test, summary)])


def split_section(summary: Summary) -> Section:
    """Where the rows came from, and how many each fold has."""
    data, split = summary.data, summary.split
    read = f" ({data.reading})" if data.reading else ""
    logarithm = " Losses are those of its logarithm." if data.log_target else ""
    source = (
        f"{counted(data.rows, 'row')} came from {data.source}{read}. Predicting {data.target} is "
        f"a {data.task}. {data.task_reason}{logarithm}"
    )
    folds = enumerate(zip(split.train_rows, split.validation_rows, strict=True), start=1)
    rows: list[list[Cell]] = [[f"fold {at}", *counts, split.test_rows] for at, counts in folds]
    table = TableBlock("Rows", ["", "training", "validation", "test"], rows)
    return Section("Split", [source, f"{split.description} The seed was {split.seed}.", table])


def repeat_section(summary: Summary) -> Section:
    """The command and code that repeat the study, and the chosen recipe."""
    chosen = summary.chosen
    settings = {
        name: value
        for name, value in settings_of(chosen.recipe).items()
        if name not in (MODULE_ONLY if summary.network == "built-in" else BUILT_IN_ONLY)
    }
    blocks: list[Block] = [Code("The command", summary.command)] if summary.command else []
    blocks.append(Code("In Python", summary.python))
    if not summary.command:
        blocks.append("In the code, a name such as `data` stands for what you passed to fit.")
    part = standing(chosen)
    share = sum(one.share for one in chosen.members if one.run == chosen.name)
    if part != "chosen":
        blocks.append(
            f"That repeats the whole study. What follows trains one run alone, with a share of "
            f"{share:.0%} in {quality.validated(summary)}: {chosen.name}."
        )
    recipe = f"The {part} recipe (encoding: {chosen.encoding}; epoch kept: {chosen.epochs:,})"
    blocks.append(Code(recipe, spell_all(settings)))
    blocks += [
        Code(f"The same in {name}", code, folded=True) for name, code in summary.snippets.items()
    ]
    if not summary.snippets:
        blocks.append("No other library can express this recipe, so there is no code for one.")
    return Section("Repeat it", blocks)


def metrics_table(scores: Scores, names: Iterable[str], heading: str = "metric") -> TableBlock:
    """A row for each named metric, with the model's figure and the constant guess's."""
    rows: list[list[Cell]] = [
        [
            METRIC_NAMES.get(name, name),
            Numeral(metric(name, scores.metrics[name])),
            Numeral(metric(name, scores.constant_metrics.get(name))),
        ]
        for name in names
        if name in scores.metrics
    ]
    return TableBlock("Metrics", [heading, "model", "constant guess"], rows)


def recall_table(scores: Scores) -> TableBlock:
    """A row for each class, with the model's recall and the constant guess's."""
    rows: list[list[Cell]] = [
        [str(c.label), c.rows, Numeral(percent(c.recall)), Numeral(percent(c.constant_recall))]
        for c in scores.classes
    ]
    caption = "Recall is the share of a class's rows that were recognized."
    return TableBlock(
        "Recall", ["class", "rows", "recall", "constant guess"], rows, caption, is_matrix=True
    )


def _score_blocks(scores: Scores, summary: Summary) -> list[Block]:
    cutoff = quality.positive_cutoff(scores, summary.data.classes, summary.chosen.cutoff)
    return score_blocks(scores, quality.leading_metrics(summary), cutoff)


def score_blocks(scores: Scores, leading: Sequence[str], cutoff: float) -> list[Block]:
    """Every metric and chart of some scores. `cutoff` is that of the positive class."""
    tables = [_confusions(scores), recall_table(scores)] if scores.classes else []
    charts = [_calibration(scores)] if scores.calibration else []
    charts += [_lift(scores)] if scores.lift else []
    errors: list[Block] = [_residuals(scores)] if scores.residuals else []
    errors += [_worst_rows(scores)] if scores.worst else []
    names = dict.fromkeys([*leading, *scores.metrics])
    facts = Facts(metrics_table(scores, names).as_facts())
    rows = (charts, _cutoff_charts(scores, cutoff), errors)
    return [
        facts,
        *filter(None, [quality.about_cost(scores)]),
        *tables,
        *(Row(blocks) for blocks in rows if blocks),
    ]


def _confusions(scores: Scores) -> TableBlock:
    counts = {(cell.actual, cell.predicted): cell.rows for cell in scores.confusions}
    labels = [score.label for score in scores.classes]
    rows: list[list[Cell]]
    if len(labels) <= _MOST_CLASSES_IN_A_MATRIX and sum(counts.values()) == scores.rows:
        rows = [[str(a), *(counts.get((a, p), 0) for p in labels)] for a in labels]
        caption = "A row for each actual class, and a column for each predicted one."
        return TableBlock(
            "Confusions", ["actual", *map(str, labels)], rows, caption, is_matrix=True
        )
    largest_first = sorted(counts.items(), key=lambda cell: -cell[1])
    rows = [[str(a), str(p), count] for (a, p), count in largest_first if a != p]
    return TableBlock("The commonest confusions", ["actual", "predicted", "rows"], rows)


def _calibration(scores: Scores) -> Chart:
    caption = "On the diagonal, what is given a 70% chance happens 70% of the time."
    top = min(1, 1.1 * max(max(point.x, point.y) for point in scores.calibration))
    series = [
        _model_line(scores.calibration, markers=True),
        Line("perfect", [0, top], [0, top], "grey", "dot"),
    ]
    what = "the likeliest class" if scores.positive is None else str(scores.positive)
    x, y = Axis(f"predicted chance of {what}"), Axis("observed share")
    return Chart(f"Calibration for {what}", series, x, y, caption)


def _lift(scores: Scores) -> Chart:
    what = "the rarer class" if scores.positive is None else str(scores.positive)
    caption = f"How much of {what} is found by taking the likeliest rows first."
    series = [_model_line(scores.lift, False), Line("chance", [0, 1], [0, 1], "grey", "dot")]
    x, y = Axis("share of rows taken"), Axis(f"share of {what} found")
    return Chart(f"Lift for {what}", series, x, y, caption)


def _cutoff_charts(scores: Scores, used: float) -> list[Chart]:
    if not scores.cutoffs:
        return []
    cutoffs, precision, recall, cost = zip(*map(astuple, scores.cutoffs), strict=True)
    x = Axis(f"cutoff on the probability of {scores.positive}")
    lines = [
        Line("precision", cutoffs, precision, "blue"),
        Line("recall", cutoffs, recall, "orange", "dash"),
        Line("the model's cutoff", [used, used], [0, 1], "grey", "dot"),
    ]
    caption = "Precision is the share of the flagged rows that were right to flag."
    charts = [Chart(f"Flagging {scores.positive}", lines, x, Axis("share"), caption)]
    if cost[0] is not None:
        mark = replace(lines[2], y=[0, max(cost)])
        series = [Line("cost", cutoffs, cost, "blue"), mark]
        charts.append(Chart("Cost against the cutoff", series, x, Axis("cost per row")))
    return charts


def _model_line(points: Sequence[Point], markers: bool) -> Line:
    return Line("model", [p.x for p in points], [p.y for p in points], "blue", markers=markers)


def _residuals(scores: Scores) -> Chart:
    points, worst = scores.residuals, scores.worst
    dots = Dots("rows", [p.x for p in points], [p.y for p in points], "blue")
    series: list[Line | Dots] = [
        dots,
        Line("no error", padded(dots.x, 0) or (), [0, 0], "grey", "dot"),
    ]
    if worst:
        errors = [row.actual - row.predicted for row in worst]
        series.append(Dots("worst", [row.predicted for row in worst], errors, "red", "diamond", 9))
    caption = "A level band is healthy. A curve or a funnel is a pattern that the model missed."
    if len(points) < scores.rows:
        caption += f" Drawn are {len(points):,} of the {scores.rows:,} rows, the worst among them."
    x, y = Axis("prediction"), Axis("actual minus predicted")
    return Chart("Residuals", series, x, y, caption)


def _worst_rows(scores: Scores) -> TableBlock:
    rows: list[list[Cell]] = [
        [one.row, one.actual, one.predicted, Numeral(signed(one.actual - one.predicted))]
        for one in scores.worst
    ]
    caption = "Your data's rows count from 0 here, so row 0 is a spreadsheet's second line."
    return TableBlock("The worst errors", ["row", "actual", "predicted", "error"], rows, caption)


def _weak_segments(summary: Summary) -> list[Block]:
    rows: list[list[Cell]] = [
        [f"{one.column} {one.condition}", one.rows, one.loss] for one in summary.segments
    ]
    overall = number(summary.chosen.validation_loss.estimate)
    caption = f"Over all validation rows, the {summary.loss_name} is {overall}."
    headings = ["rows where", "rows", summary.loss_name]
    return [TableBlock("Where it does clearly worse", headings, rows, caption)] if rows else []
