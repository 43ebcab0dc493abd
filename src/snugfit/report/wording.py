"""Formats figures, and puts a study's findings into sentences for the page and the terminal."""

import math
import shlex
from collections.abc import Sequence

from snugfit.records.diagnosis import Verdict
from snugfit.records.errors import counted, listing
from snugfit.records.recipe import REGULARIZERS, Recipe
from snugfit.records.settings import spell
from snugfit.records.summary import Effect, Finding, Interval, SecondFigure, Summary

UNKNOWN = "\N{EN DASH}"

METRIC_NAMES = {"log_loss": "log loss", "auc": "AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R2"}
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
    "not-learning": "it did about as well as ignoring the inputs",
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
    "no detectable difference": "Boosted trees made no detectable difference",
    "no skill": "Boosted trees are not shown to beat the constant guess",
}
_ROW_ANSWERS: dict[Finding, str] = {
    "helped": "More rows would probably help",
    "hurt": "More rows did not help",
    "no detectable difference": "There is no clear sign that more rows would help",
    "no skill": "More rows have not yet brought any skill",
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
    if isinstance(value, int) or value == 0 or 10 ** (digits - 1) <= abs(value) < 1e8:
        return f"{value or 0:,.0f}"
    return f"{value:#.{digits}g}".rstrip(".")


def signed(value: float | None) -> str:
    """A number to three digits, with `+` before a positive one."""
    return ("+" if value and value > 0 else "") + number(value, digits=3)


def percent(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.1%}"


def metric(name: str, value: float | None) -> str:
    """An accuracy as a percentage; any other metric as a number."""
    return percent(value) if name == "accuracy" else number(value)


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


def headline(summary: Summary) -> str:
    """The study's main finding in a sentence or two."""
    if not shows_skill(summary):
        return "There is no evidence that the model beats a constant guess."
    baseline = f"The baseline network {VERDICT_PHRASES[summary.verdict]}"
    effects = _leading_effects(summary)
    beyond = " beyond stopping early" if effects and effects[0].against != "baseline" else ""
    if any(effect.finding == "helped" for effect in effects):
        return f"{baseline}, and regularizing it helped{beyond}."
    if _other_gains(summary):
        return f"{baseline}, and the search found a better model."
    return f"{baseline}. No regularizer clearly helped{beyond}." if effects else f"{baseline}."


def what_happened(summary: Summary) -> str:
    """How the baseline did, and which remedies helped."""
    story = (
        f"The baseline is the network that all others are compared with. It "
        f"{VERDICT_PHRASES[summary.verdict]}: {VERDICT_MEANINGS[summary.verdict]}."
    )
    if not (effects := _leading_effects(summary)):
        return story
    helped = [effect.name for effect in effects if effect.finding == "helped"]
    names = ["their combination" if name == "combination" else name for name in helped]
    if helped == ["combination"]:
        names = ["only a combination"]
    outcome = f"{joined(names)} helped" if helped else "none made a detectable improvement"
    control = "its last epoch" if effects[0].against == "baseline" else "stopping it early"
    story = f"{story} Regularizers restrain memorizing; compared with {control}, {outcome}."
    gains = _other_gains(summary)
    return f"{story} A clear gain came from {joined(gains)}." if gains else story


def scope(summary: Summary) -> list[str]:
    """Which new rows the figures hold for, and the second figures for other rows."""
    others = [second_figure(figure, summary.metric_name) for figure in summary.second_figures]
    return list(filter(None, [summary.split.holds_for, *others]))


def second_figure(figure: SecondFigure, metric_name: str) -> str:
    columns = listing(figure.columns)
    case = f"Trained without {columns}"
    if figure.kind == "unseen values":
        case = f"The model leans on known values of {columns}. For values not seen in training"
    return (
        f"{case}, the validation loss is {number(figure.loss.estimate)} (95% interval "
        f"{ends(figure.loss)}; constant guess {number(figure.constant_loss)}), and the "
        f"{metric_name} {metric(metric_name, figure.metric)}."
    )


def would_trees_do_better(summary: Summary) -> str:
    """Empty if no trees were run."""
    if (trees := summary.boosted_trees) is None:
        return ""
    answer = _TREE_ANSWERS[trees.finding]
    return f"{answer}: their loss less the model's is {_with_interval(trees.change)}."


def would_more_rows_help(summary: Summary) -> str:
    """Empty if there is no learning curve."""
    if (effect := summary.more_rows) is None:
        return ""
    return (
        f"{_ROW_ANSWERS[effect.finding]}: going from {effect.against} to {effect.name} changed the "
        f"validation loss by {_with_interval(effect.change)}."
    )


def what_was_chosen(summary: Summary) -> str:
    """The chosen model and its regularizers in words."""
    chosen = summary.chosen
    if not chosen.networks:
        return "The constant guess, which ignores the inputs: no network did better."
    recipe = chosen.recipe
    restraints = [_regularizer(name, recipe) for name in recipe.regularizers]
    uses = joined(restraints) or "no regularizer"
    kind = "linear model" if summary.network == "built-in" and not recipe.hidden else "network"
    if len(chosen.members) > 1:
        runs = {run.name for run in summary.runs}
        others = [f"the {member.run}" for member in chosen.members if member.run not in runs]
        blend = joined([counted(chosen.networks, "network"), *others])
        return f"A blend of {blend}. Its largest share is a {kind} with {uses}."
    if chosen.networks == 1:
        return f"One {kind}, trained with {uses}."
    return f"The average of {counted(chosen.networks, kind)}, trained with {uses}."


def how_sure(summary: Summary) -> str:
    """The model's loss beside the constant guess's, and whether the gain could be chance."""
    test, chosen = summary.test, summary.chosen
    if test is None:
        rows, change = "validation rows that did not pick it", chosen.against_constant
        loss, guess = chosen.validation_loss.estimate, summary.constant.validation_loss
    else:
        rows, change = counted(test.rows, "test row"), test.against_constant
        loss, guess = test.loss, test.constant_loss
    sentences = [
        f"On {rows}, its loss, a measure of error, is {number(loss)}. A constant guess, which "
        f"ignores the inputs, has {number(guess)}.",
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
    sentences = ["Read the notes first."] if summary.notices else []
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
            return shlex.join(["snugfit", "test", summary.folder, *code])
        files = [summary.folder, "new.csv" if is_table else "new.npz", "--out", "scored.csv"]
        return shlex.join(["snugfit", "predict", *files, *_code_options(summary, "model")])
    return "study.test()" if _can_test(summary) else "study.model.predict(rows)"


def _code_options(summary: Summary, *names: str) -> list[str]:
    """`--model` and `--loss` as `fit` got them. Users repeat them, as a folder imports no code."""
    given = [name for name in names if name in summary.code]
    return [word for name in given for word in (f"--{name}", summary.code[name])]


def _regularizer(name: str, recipe: Recipe) -> str:
    strength = "" if name == "patience" else f" {spell(getattr(recipe, name))}"
    return f"{REGULARIZERS[name].title}{strength} ({REGULARIZERS[name].meaning})"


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
        gain = Interval(-change.estimate, -change.high, -change.low)
        return f"That gain is unlikely to be chance: its 95% interval is {ends(gain)}."
    if change.low > 0:
        return "It does clearly worse than that guess."
    return "A difference of that size could be chance."
