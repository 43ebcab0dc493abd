"""The study's answer: whether the plain network overfit, what cured it, and what that buys."""

from snugfit.records import settings
from snugfit.records.recipe import REGULARIZERS, Recipe
from snugfit.records.settings import spell
from snugfit.records.summary import Recommendation, Summary
from snugfit.report.wording.diagnosis import VERDICT_PHRASES, explained
from snugfit.report.wording.formatting import capitalized, gain, gain_with_ends, joined


def advice(summary: Summary, explain: bool = False) -> list[str]:
    """The answer in a few short lines. `explain` says what the verdict means."""
    verdict = explained(summary.verdict) if explain else f"{VERDICT_PHRASES[summary.verdict]}."
    baseline = next(run.recipe for run in summary.runs if run.role == "baseline")
    subject = "baseline" if baseline.regularizers else "plain network"
    subject = " with ".join([subject, *varied_settings(baseline, summary)])
    sentences = [f"The {subject} {verdict}"]
    if found := summary.recommendation:
        sentences += [_stopping(found, summary.loss_name), *_remedy(found, baseline, summary)]
        sentences += [
            f"The best {name}, {spell(settings.of(found.recipe)[name])}, is at the end of the "
            "grid, so try values beyond it."
            for name in found.at_end
        ]
    return list(filter(None, sentences))


def regularizer(name: str, recipe: Recipe, explain: bool = False) -> str:
    """A regularizer with its strength, such as `weight decay 2.3`. `explain` says what it does."""
    strength = "" if name == "patience" else f" {spell(getattr(recipe, name))}"
    strength += (" epoch long" if recipe.ema == 1 else " epochs long") * (name == "ema")
    strength += " toward the start" * (name == "l2" and recipe.l2_toward == "start")
    return f"{REGULARIZERS[name].title}{strength}" + f" ({REGULARIZERS[name].meaning})" * explain


def varied_settings(recipe: Recipe, summary: Summary) -> list[str]:
    """Its values of what was varied besides regularizers, as `["lr=0.1"]`; or an empty list."""
    names = {*summary.varied} - {*REGULARIZERS, "l2_toward"}
    own = {name: value for name, value in settings.of(recipe).items() if name in names}
    return [settings.spell_all(own)] if own else []


def _stopping(found: Recommendation, loss_name: str) -> str:
    if (effect := found.stopping) is None:
        return "" if found.against == "baseline" else "Every run stops early, as you set."
    if effect.change.estimate >= 0:
        return f"Stopping early does not lower its {loss_name}."
    ending = {"helped": "", "no skill": ", though not clearly below the constant guess's"}.get(
        effect.finding, ", which could be chance"
    )
    saved = gain(effect.change.estimate, effect.reference or 0)
    return f"Stopping early cuts its {loss_name} by {saved}{ending}."


def _remedy(found: Recommendation, baseline: Recipe, summary: Summary) -> list[str]:
    changed = settings.differences(found.recipe, baseline)
    words = [regularizer(name, found.recipe) for name in changed if name in REGULARIZERS]
    others = {n: v for n, v in changed.items() if n not in (*REGULARIZERS, "l2_toward")}
    first, *rest = [*filter(None, [settings.spell_all(others)]), *words] or [""]
    remedy = f"{first} with {joined(rest)}" if rest else first
    could_show = ""
    if found.detectable:
        least = gain(-found.detectable, found.reference)
        could_show = f"These rows could have shown a gain of about {least}."
    if changed.keys() <= {"patience"}:
        others_tried = "Nothing else that was tried" if summary.varied else "No other regularizer"
        return [f"{others_tried} did better.", could_show] if could_show else []

    amount = gain_with_ends(found.change, found.reference)
    if found.finding == "no skill" or not (summary.beats_constant or found.finding == "helped"):
        return [f"The best guess is {remedy}, but it is not shown to beat the constant guess."]
    if found.finding != "helped":
        guess = f"The best guess is {remedy}, for a gain of {amount}."
        return ["The rows cannot settle whether anything does better.", guess, could_show]
    cuts = f"cuts its {summary.loss_name} by"
    if found.stopping:
        has_helped = found.stopping.change.estimate < 0
        cuts = "cuts another" if has_helped else "beats early stopping alone by"
    subject = remedy if others else capitalized(remedy)
    return [f"{subject} {cuts} {amount}{_as_well(found)}."]


def _as_well(found: Recommendation) -> str:
    ranges = [
        f"{'anything' if len(found.strengths) == 1 else REGULARIZERS[name].title} "
        f"from {spell(low)} to {spell(high)}"
        for name, (low, high) in found.strengths.items()
        if low < high
    ]
    return f", and {' or '.join(ranges)} does about as well" if ranges else ""
