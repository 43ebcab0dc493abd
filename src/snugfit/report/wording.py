"""Formats figures, and puts a study's findings into sentences for the page and the terminal."""

import math
from collections.abc import Sequence

from snugfit.records.commands import pasteable
from snugfit.records.diagnosis import Verdict
from snugfit.records.errors import counted, listing
from snugfit.records.recipe import REGULARIZERS, Recipe
from snugfit.records.settings import spell
from snugfit.records.summary import Effect, Finding, Interval, Scores, SecondFigure, Summary

UNKNOWN = "\N{EN DASH}"

METRIC_NAMES = {
    "log_loss": "log loss",
    "auc": "AUC",
    "average_precision": "average precision",
    "cost": "cost per row",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R2",
    "total_ratio": "predicted over actual total",
}
_SHARES = ("accuracy", "precision", "recall", "total_ratio")
_RARE = 0.15
"""With a smaller share of one of two classes, accuracy says little."""
VERDICT_PHRASES: dict[Verdict, str] = {
    "diverged": "diverged",
    "not-learning": "did not learn",
    "underfitting": "underfit",
    "overfitting": "overfit",
    "good-fit": "fit well",
    "inconclusive": "gave no clear verdict",
}
VERDICT_MEANINGS: dict[Verdict, str] = {
    "diverged": "its errors grew out of control",
    "not-learning": "it did no better than ignoring the inputs",
    "underfitting": "it had more to learn, even from the rows it trained on",
    "overfitting": "it memorized its training rows at the expense of new ones",
    "good-fit": "nearly all that it learned carried over to new rows",
    "inconclusive": "its curves show neither overfitting nor a good fit for certain",
}
ENCODING_MEANINGS = {
    "bins": "also cuts each number into ranges, which suits steps and thresholds",
    "whitened": "merges numbers that nearly repeat each other into uncorrelated ones",
    "lookups": "also gives each n-gram, sparse column and value of a category weights of its own",
}
_TREE_ANSWERS: dict[Finding, str] = {
    "helped": "Boosted trees did better here",
    "hurt": "Boosted trees did worse here",
    "no detectable difference": "Boosted trees were not clearly better or worse",
    "no skill": "Boosted trees are not shown to beat the constant guess",
}
_ROW_ANSWERS: dict[Finding, str] = {
    "helped": "More rows would probably help",
    "hurt": "More rows did not help",
    "no detectable difference": "There is no clear sign that more rows would help",
    "no skill": "There is no clear sign that more rows would help",
}
_GAIN_MEANINGS = {
    "other recipes": "trying other recipes",
    "encoding": "encoding the numbers differently",
    "averaging": "averaging several models",
}


def number(value: float | None, digits: int = 4) -> str:
    """`0.4312`, `12.50`, `21,480`, `3.200e-07`; a dash for what is unknown."""
    if value is None or not math.isfinite(value):
        return UNKNOWN
    if isinstance(value, int) or value == 0 or 10 ** (digits - 1) <= abs(value) < 1e12:
        return f"{value or 0:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def signed(value: float | None) -> str:
    """A number to three digits, with `+` before a positive one."""
    return ("+" if value and value > 0 else "") + number(value, digits=3)


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


def metric(name: str, value: float | None) -> str:
    """A share as a percentage; any other metric as a number."""
    if name == "r2" and value is not None:
        return f"{round(value, 4) + 0:.4f}"
    return percent(value) if name in _SHARES else number(value)


def ends(interval: Interval) -> str:
    """An interval's ends, such as `0.120 to 0.450`."""
    if interval.low is None or interval.high is None:
        return "unknown on so few rows"
    return f"{number(interval.low, 3)} to {number(interval.high, 3)}"


def joined(words: Sequence[str]) -> str:
    """`a`, `a and b`, `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def shows_skill(summary: Summary) -> bool:
    """Whether the model beats the constant guess. A clear test result overrides validation."""
    if summary.test and (high := summary.test.against_constant.high) is not None and high < 0:
        return True
    is_refuted = summary.test is not None and (summary.test.against_constant.low or 0) > 0
    return summary.beats_constant and not is_refuted


def latest_scores(summary: Summary) -> tuple[str, Scores]:
    """The test rows' once they are scored, and else the validation rows'."""
    return ("test", summary.test) if summary.test else ("validation", summary.validation)


def has_rare_class(summary: Summary) -> bool:
    rows = [one.rows for one in summary.validation.classes]
    return len(rows) == 2 and min(rows) < _RARE * sum(rows)


def leading_metrics(summary: Summary) -> list[str]:
    """The metrics to show first, of those that the latest scores have."""
    names = ["cost", "accuracy", "auc", "log_loss", "rmse", "mae", "r2", "total_ratio"]
    if has_rare_class(summary):
        names = ["cost", "auc", "average_precision", "precision", "recall", "log_loss"]
    metrics = latest_scores(summary)[1].metrics
    return [name for name in names if metrics.get(name) is not None]


def headline(summary: Summary) -> str:
    """How good the model is, in a sentence."""
    if not shows_skill(summary):
        return "There is no evidence that the model beats a constant guess."
    (rows, scores), name = latest_scores(summary), leading_metrics(summary)[0]
    figure, test = metric(name, scores.metrics[name]), summary.test
    quality = {"cost": f"a cost of {figure} a row", "accuracy": f"{figure} accuracy"}.get(
        name, f"an {METRIC_NAMES.get(name)} of {figure}"
    )
    if name == "log_loss" or summary.loss_name.startswith("pinball"):
        loss = test.loss if test else summary.chosen.validation_loss.estimate
        quality = f"a {summary.loss_name} of {number(loss)}"
    return f"The model predicts {summary.data.target} with {quality} on {rows} rows."


def what_happened(summary: Summary) -> str:
    """How the baseline did, and which remedies helped."""
    story = (
        f"The baseline is the network that all others are compared with. It "
        f"{VERDICT_PHRASES[summary.verdict]}: {VERDICT_MEANINGS[summary.verdict]}."
    )
    return f"{story} {_remedies(summary)}".strip()


def what_helped(summary: Summary) -> str:
    """`what_happened` in fewer words."""
    return f"The baseline {VERDICT_PHRASES[summary.verdict]}. {_remedies(summary)}".strip()


def _remedies(summary: Summary) -> str:
    if not (effects := _leading_effects(summary)):
        return ""
    helped = [effect for effect in effects if effect.finding == "helped"]
    names = [
        f"{'a combination' if one.name == 'combination' else one.name} "
        f"({signed(one.change.estimate)})"
        for one in helped
    ]
    outcome = (
        f"{joined(names)} helped" if helped else "no regularizer made a detectable improvement"
    )
    if not helped and any(
        g.name == "regularizers" and g.finding == "helped" for g in summary.gains
    ):
        outcome = "no one regularizer made a detectable improvement, but picking the best did"
    control = "its last epoch" if effects[0].against == "baseline" else "stopping it early"
    story, gains = f"Compared with {control}, {outcome}.", _other_gains(summary)
    return f"{story} A clear gain came from {joined(gains)}." if gains else story


def against_as_given(summary: Summary) -> str:
    """Empty unless the user's module ran with its own dropout."""
    if (effect := summary.as_given) is None:
        return ""
    if effect.change.estimate == 0:
        return "Nothing did better than your module as given."
    answer = {"helped": "beats", "hurt": "does worse than"}.get(
        effect.finding, "is not shown to beat"
    )
    return (
        f"The choice {answer} your module as given: it changes the {summary.loss_name} by "
        f"{_with_interval(effect.change)}."
    )


def scope(summary: Summary) -> list[str]:
    """Which new rows the figures hold for, and the second figures for other rows."""
    others = [second_figure(figure, summary.loss_name) for figure in summary.second_figures]
    return list(filter(None, [summary.split.holds_for, *others]))


def second_figure(figure: SecondFigure, loss_name: str) -> str:
    columns = listing(figure.columns)
    case = f"Trained without {columns}"
    if figure.kind == "unseen values":
        case = f"The model leans on known values of {columns}. On rows with unseen ones"
    return (
        f"{case}, the validation {loss_name} is {number(figure.loss.estimate)} (95% interval "
        f"{ends(figure.loss)}; constant guess {number(figure.constant_loss)})."
    )


def positive_cutoff(summary: Summary) -> float:
    """The probability from which the positive one of two classes is predicted."""
    cutoff = summary.chosen.cutoff or 0.5
    return cutoff if summary.validation.positive == summary.data.classes[1] else 1 - cutoff


def about_decisions(summary: Summary) -> list[str]:
    """The cutoff, or the advice to set one; and how the intervals did."""
    sentences, scores = [], summary.validation
    if summary.chosen.cutoff is not None and scores.positive is not None:
        own = positive_cutoff(summary)
        sentences.append(f"It predicts {scores.positive!r} from a probability of {own:.3f} up.")
    elif has_rare_class(summary) and scores.positive is not None:
        option = pasteable([f"{scores.positive}=10"])
        sentences.append(
            f"Precision and recall are those of {scores.positive!r} at a probability of 0.5. To "
            f"flag more, say what a miss costs, as in --cost {option}."
        )
    if summary.test and (coverage := summary.test.coverage):
        sentences.append(
            f"Its {coverage.level:.0%} prediction intervals cover {percent(coverage.share)} of the "
            f"test rows, and are {number(coverage.mean_width)} wide on average."
        )
    return sentences


def would_trees_do_better(summary: Summary) -> str:
    """Empty if no trees were run."""
    if (trees := summary.boosted_trees) is None:
        return ""
    answer = _TREE_ANSWERS[trees.finding]
    change = _with_interval(trees.change)
    return f"{answer}: using them would change the {summary.loss_name} by {change}."


def would_more_rows_help(summary: Summary) -> str:
    """Empty if there is no learning curve."""
    if (effect := summary.more_rows) is None:
        return ""
    return (
        f"{_ROW_ANSWERS[effect.finding]}: going from {effect.against} to {effect.name} changed the "
        f"{summary.loss_name} by {_with_interval(effect.change)}."
    )


def what_was_chosen(summary: Summary, explained: bool = True) -> str:
    """The chosen model and its regularizers in words."""
    chosen = summary.chosen
    if not chosen.networks:
        return "The constant guess, which ignores the inputs: no network did better."
    recipe = chosen.recipe
    restraints = [_regularizer(name, recipe, explained) for name in recipe.regularizers]
    uses = joined(restraints) or "no regularizer"
    kind = "linear model" if summary.network == "built-in" and not recipe.hidden else "network"
    if len(chosen.members) > 1:
        runs = {run.name for run in summary.runs}
        others = [f"the {member.run}" for member in chosen.members if member.run not in runs]
        blend = joined([counted(chosen.networks, "network"), *others])
        return f"A blend of {blend}. It is led by a {kind} with {uses}."
    if chosen.networks == 1:
        return f"One {kind}, trained with {uses}."
    return f"The average of {counted(chosen.networks, kind)}, trained with {uses}."


def how_sure(summary: Summary) -> str:
    """The model's loss beside the constant guess's, and whether the gain could be chance."""
    test, chosen = summary.test, summary.chosen
    if test is None:
        rows, change = "validation rows that did not pick it", chosen.against_constant
        loss, guess = chosen.validation_loss, summary.constant.validation_loss
    else:
        rows, change = counted(test.rows, "test row"), test.against_constant
        loss, guess = test.interval, test.constant_loss
    sentences = [
        f"On {rows}, its {summary.loss_name} is {number(loss.estimate)} (95% interval "
        f"{ends(loss)}); a constant guess has {number(guess)}.",
        _strength_of_evidence(change, summary.beats_constant or test is not None),
        *scope(summary),
    ]
    if test and test.opened_before:
        sentences.append("Test rows in this folder were opened before, so the figure may flatter.")
    if test and test.seal_broken:
        sentences.append(
            "This folder's earlier test rows could not be kept sealed, so the figure may flatter."
        )
    if summary.refit:
        sentences.append("The figure describes the model as it was before the refit.")
    return " ".join(sentences)


def what_next(summary: Summary) -> str:
    """Advice on the next step, which `next_command` spells out."""
    sentences = ["Read the notes first."] if summary.notices and not summary.test else []
    if not shows_skill(summary):
        sentences.append(
            "Do not rely on this model yet: these rows and inputs have shown no skill."
        )
    elif _can_test(summary):
        sentences.append("When the choice is final, score it once on the sealed test rows.")
    elif summary.test and not summary.refit:
        sentences.append("Predict new rows. A refit first lets the model learn from all rows.")
    else:
        sentences.append("Predict new rows.")
    return " ".join(sentences)


def next_command(summary: Summary) -> str:
    """The command to type next, or Python where no command would work.

    It is empty if the model has shown no skill.
    """
    if not shows_skill(summary):
        return ""
    is_table = bool(summary.data.columns)
    if summary.folder and (summary.command or (is_table and summary.network == "built-in")):
        if _can_test(summary):
            code = _code_options(summary, "model", "loss")
            return pasteable(["snugfit", "test", summary.folder, *code])
        files = [summary.folder, "new.csv" if is_table else "new.npz", "--out", "scored.csv"]
        return pasteable(["snugfit", "predict", *files, *_code_options(summary, "model")])
    return "study.test()" if _can_test(summary) else "study.model.predict(rows)"


def _code_options(summary: Summary, *names: str) -> list[str]:
    """`--model` and `--loss` as `fit` got them. Users repeat them, as a folder imports no code."""
    given = [name for name in names if name in summary.code]
    return [word for name in given for word in (f"--{name}", summary.code[name])]


def _regularizer(name: str, recipe: Recipe, explained: bool) -> str:
    strength = "" if name == "patience" else f" {spell(getattr(recipe, name))}"
    strength += " epochs long" * (name == "ema")
    strength += " toward the start" * (name == "l2" and recipe.l2_toward == "start")
    return f"{REGULARIZERS[name].title}{strength}" + f" ({REGULARIZERS[name].meaning})" * explained


def _with_interval(change: Interval) -> str:
    return f"{signed(change.estimate)} (95% interval {ends(change)})"


def _leading_effects(summary: Summary) -> list[Effect]:
    """Those against early stopping or, where that was not run, against the baseline."""
    stopped = [effect for effect in summary.effects if effect.against != "baseline"]
    return stopped or summary.effects


def _other_gains(summary: Summary) -> list[str]:
    helped = [gain.name for gain in summary.gains if gain.finding == "helped"]
    return [meaning for name, meaning in _GAIN_MEANINGS.items() if name in helped]


def _can_test(summary: Summary) -> bool:
    return summary.test is None and summary.split.test_rows > 0


def _strength_of_evidence(change: Interval, may_claim: bool) -> str:
    if change.low is None or change.high is None:
        return "There are too few rows to say how sure that is."
    if change.high < 0 and may_claim:
        return (
            f"That gain of {number(-change.estimate, 3)} is unlikely to be chance: with 97.5% "
            f"confidence, it is at least {number(-change.high, 3)}."
        )
    if change.low > 0:
        return "It does clearly worse than that guess."
    return "A difference of that size could be chance."


def run_verdict(verdict: Verdict, recipe: Recipe, best_epoch: int | None, last: int) -> str:
    """A verdict is about the whole curve, and early stopping keeps a point before its turn."""
    went_back = recipe.kept_epoch(best_epoch, last) < last
    return "stopped early" if verdict == "overfitting" and went_back else verdict
