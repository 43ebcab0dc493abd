"""Sentences on how good the model is, and how sure that is."""

from collections.abc import Sequence

from snugfit.evidence.intervals import FEWEST_PERIODS, finding
from snugfit.records.commands import pasteable
from snugfit.records.errors import counted, listing
from snugfit.records.summary import (
    Coverage,
    Interval,
    Label,
    Periods,
    Scores,
    SecondFigure,
    Summary,
)
from snugfit.report.wording.caveats import may_leak
from snugfit.report.wording.formatting import (
    METRIC_NAMES,
    capitalized,
    ends,
    gain,
    gain_with_ends,
    joined,
    metric,
    number,
    percent,
)

_RARE = 0.15
"""When one of two classes has a smaller share of the rows than this, accuracy says little."""
_TOO_WIDE = 10_000
"""An interval whose ends are this many times apart says nothing of a loss."""


def shows_skill(summary: Summary) -> bool:
    """Whether the model beats the constant guess. A clear test result overrides validation."""
    if (test := summary.test) is None:
        return summary.beats_constant
    found = finding(test.against_constant)
    if found == "helped" or (test.periods and finding(test.periods.change) == "helped"):
        return True
    return summary.beats_constant and found != "hurt"


def latest_scores(summary: Summary) -> tuple[str, Scores]:
    """The test scores once there are any, or else the validation scores, after the rows' name."""
    return ("test", summary.test) if summary.test else ("validation", summary.validation)


def validated(summary: Summary) -> str:
    """What the validation figures describe. A single network that a blend taught has none."""
    return "the model's teacher" if summary.chosen.student else "the model"


def has_rare_class(scores: Scores) -> bool:
    rows = [one.rows for one in scores.classes]
    return len(rows) == 2 and min(rows) < _RARE * sum(rows)


def leading_metrics(summary: Summary) -> list[str]:
    """`telling_metrics` of the latest scores."""
    return telling_metrics(latest_scores(summary)[1], has_rare_class(summary.validation))


def telling_metrics(scores: Scores, is_rare: bool) -> list[str]:
    """The names of the metrics to show, the most telling first. Unknown ones are left out."""
    names = ["cost", "accuracy", "auc", "log_loss", "rmse", "mae", "r2", "total_ratio", "loss"]
    if scores.prices and scores.positive is not None:
        names = ["cost", "recall", "precision", "auc", "log_loss"]
    elif is_rare:
        names = ["cost", "auc", "average_precision", "precision", "recall", "log_loss"]
    return [name for name in names if scores.metrics.get(name) is not None]


def headline(summary: Summary) -> str:
    """How good the model is, in a sentence; with a key, in one for new values and one for known."""
    text, conditions = _quality(summary), ["unless there is a leak"] * may_leak(summary)
    if (known := known_values(summary)) and is_for_unseen(summary):
        name = summary.metric_name
        conditions.append(f"for a {listing(known[1].columns)} that it has not seen")
        text += f" For one that it knows, the {name} is {metric(name, known[1].metric)}."
    return capitalized(", ".join([*conditions, text]))


def _quality(summary: Summary) -> str:
    subject = "the model" if summary.test else validated(summary)
    if not shows_skill(summary):
        return f"there is no evidence that {subject} beats a constant guess."
    (rows, scores), name = latest_scores(summary), leading_metrics(summary)[0]
    figure, test = metric(name, scores.metrics[name]), summary.test
    quality = {"cost": f"a cost of {figure} a row", "accuracy": f"{figure} accuracy"}.get(
        name, f"an {METRIC_NAMES.get(name)} of {figure}"
    )
    if name in ("log_loss", "loss") or summary.chosen.recipe.loss == "quantile":
        loss = test.loss if test else summary.chosen.validation_loss.estimate
        quality = f"a {summary.loss_name} of {number(loss)}"
    return f"{subject} predicts {summary.data.target} with {quality} on {rows} rows."


def how_sure(summary: Summary) -> list[str]:
    """Short lines on the loss, whether its gain could be chance, and which rows it holds for."""
    test, chosen, known = summary.test, summary.chosen, known_values(summary)
    unseen = f" with an unseen {listing(known[1].columns)}" if known else ""
    validation = against_guess(chosen.validation_loss, summary.constant.validation_loss)
    figures = [f"On validation rows{unseen}, its {summary.loss_name} is {validation}."]
    change, guess = chosen.against_constant, summary.constant.validation_loss
    if test:
        change, guess = test.against_constant, test.constant_loss
        rows = counted(test.rows, "test row") + unseen * is_for_unseen(summary)
        own = f"On {rows}, its {summary.loss_name} is {against_guess(test.interval, guess)}."
        figures = [own, *figures] if known and not is_for_unseen(summary) else [own]
    others = [one for one in summary.second_figures if one.kind != "known values"]
    scope = summary.split.holds_for
    if scope and may_leak(summary):
        scope = f"If there is no leak: {scope[0].lower()}{scope[1:]}"
    lines = [
        about_cost(latest_scores(summary)[1]),
        figures[0],
        _strength_of_evidence(summary, change, guess),
        scope,
        *figures[1:],
        second_figure(known[1], known[0], summary.loss_name) if known else "",
        *(second_figure(figure, "validation", summary.loss_name) for figure in others),
        *_about_decisions(summary),
        "The figures describe the model as it was before the refit." * summary.refit,
    ]
    return list(filter(None, lines))


def about_cost(scores: Scores) -> str:
    """The prices, and the cost with its interval; empty without prices."""
    if (cost := scores.cost_interval) is None:
        return ""
    priced = zip(scores.classes, scores.prices, strict=True)
    prices = [f"missing {one.label!r} costs {price:,g}" for one, price in priced if price != 1]
    prices += ["any other error costs 1"] * (1 in scores.prices)
    figure = against_guess(cost, scores.constant_metrics["cost"])
    return f"{capitalized(joined(prices))}. The cost per row is {figure}."


def against_guess(loss: Interval, guess: float | None) -> str:
    """A loss with its interval, and the constant guess's, to end a sentence."""
    is_wide = loss.low and loss.high and loss.high > _TOO_WIDE * loss.low > 0
    interval = "too wide to say" if is_wide else ends(loss)
    return (
        f"{number(loss.estimate)} (95% interval {interval}); a constant guess has {number(guess)}"
    )


def _strength_of_evidence(summary: Summary, change: Interval, guess: float) -> str:
    periods = latest_scores(summary)[1].periods
    if periods and periods.count < FEWEST_PERIODS:
        return (
            f"The rows cover {counted(periods.count, 'period')}, too few to say how far that moves "
            f"from one period to the next. {_within(periods)}"
        )
    if change.low is None or change.high is None:
        return "There are too few rows or groups to say how sure that is."
    if change.high < 0 and (summary.beats_constant or summary.test):
        return (
            f"That gain of {gain(change.estimate, guess)} is unlikely to be chance: with 97.5% "
            f"confidence, it is at least {gain(change.high, guess)}."
        )
    if change.low > 0:
        return "It does clearly worse than that guess."
    if periods:
        return f"That difference could come from the levels of these periods. {_within(periods)}"
    return "A difference of that size could be chance."


def _within(periods: Periods) -> str:
    if finding(periods.change) != "helped":
        return "Within a period, it is not shown to beat that period's own best constant."
    return (
        "Within a period, it beats even that period's own best constant, by "
        f"{gain_with_ends(periods.change, periods.reference)}."
    )


def known_values(summary: Summary) -> tuple[str, SecondFigure] | None:
    """The latest figure for rows whose key was seen in training, after the name of its rows."""
    if summary.test and summary.test.known_values:
        return "test", summary.test.known_values
    return next(
        (("validation", f) for f in summary.second_figures if f.kind == "known values"), None
    )


def is_for_unseen(summary: Summary) -> bool:
    """Whether the latest scores are for unseen values of a key. A test file has its own mix."""
    return bool(known_values(summary)) and not (summary.test and "test" in summary.split.supplied)


def second_figure(figure: SecondFigure, rows: str, loss_name: str) -> str:
    case = {
        "without": "Trained without {}",
        "unseen values": "The model leans on known values of {}. On rows with unseen ones",
        "known values": "On rows whose {} it knows",
    }[figure.kind].format(listing(figure.columns))
    return f"{case}, the {rows} {loss_name} is {against_guess(figure.loss, figure.constant_loss)}."


def positive_cutoff(scores: Scores, classes: Sequence[Label], cutoff: float | None) -> float:
    """The probability from which the positive one of two classes is predicted."""
    cutoff = cutoff or 0.5
    return cutoff if scores.positive in classes[1:] else 1 - cutoff


def for_unseen(summary: Summary) -> str:
    """Ends a heading, where the experiment held whole values of a key out."""
    known = known_values(summary)
    return f", for an unseen {listing(known[1].columns)}" if known else ""


def _about_decisions(summary: Summary) -> list[str]:
    """Sentences on the cutoff between two classes, and on the prediction intervals' coverage."""
    sentences, scores = [], summary.validation
    if summary.chosen.cutoff is not None and scores.positive is not None:
        own = positive_cutoff(scores, summary.data.classes, summary.chosen.cutoff)
        sentences.append(f"It predicts {scores.positive!r} from a probability of {own:.3f} up.")
    elif has_rare_class(scores) and scores.positive is not None:
        option = pasteable([f"{scores.positive}=10"])
        sentences.append(
            f"Precision and recall are those of {scores.positive!r} at a probability of 0.5. To "
            f"flag more, say what a miss costs, as in --cost {option}."
        )
    if summary.test and summary.test.coverage:
        sentences.append(about_coverage(summary.test.coverage, "the test rows"))
    return sentences


def about_coverage(coverage: Coverage, rows: str) -> str:
    return (
        f"Its {coverage.level:.0%} prediction intervals cover {percent(coverage.share)} of {rows}, "
        f"and are {number(coverage.mean_width)} wide on average."
    )
