"""Sentences on what the study found: what helped, and what was chosen."""

from snugfit.records.errors import counted, listing
from snugfit.records.summary import Choice, Finding, Summary
from snugfit.report.wording.advice import regularizer, varied_settings
from snugfit.report.wording.formatting import joined, with_interval
from snugfit.report.wording.quality import known_values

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
    "no skill": "More rows lower the loss, but not yet clearly below the constant guess's",
}
_GAIN_MEANINGS = {
    "other recipes": "trying other recipes",
    "encoding": "encoding the numbers differently",
    "learning from trees": "letting trees teach a network",
    "averaging": "averaging several models",
}


def other_gains(summary: Summary) -> str:
    """Which steps of the search, besides the regularizers, clearly helped; empty if none did."""
    steps = [gain.name for gain in summary.gains if gain.finding == "helped"]
    gains = [meaning for name, meaning in _GAIN_MEANINGS.items() if name in steps]
    return f"A clear gain came from {joined(gains)}." if gains else ""


def against_as_given(summary: Summary) -> str:
    """How the choice compares with the user's module as written; empty if that was not run."""
    if (effect := summary.as_given) is None:
        return ""
    if effect.change.estimate == 0:
        return "Nothing did better than your module as given."
    answer = {"helped": "beats", "hurt": "does worse than"}.get(
        effect.finding, "is not shown to beat"
    )
    return (
        f"The choice {answer} your module as given: it changes the {summary.loss_name} by "
        f"{with_interval(effect.change)}."
    )


def would_trees_do_better(summary: Summary) -> str:
    """How boosted trees compare with the model; empty if none were run."""
    if (trees := summary.boosted_trees) is None:
        return ""
    answer = _TREE_ANSWERS[trees.finding]
    change = with_interval(trees.change)
    return f"{answer}: using them would change the {summary.loss_name} by {change}."


def would_more_rows_help(summary: Summary) -> str:
    """What the last doubling of the rows did; empty if there is no learning curve."""
    if (effect := summary.more_rows) is None:
        return ""
    answer = _ROW_ANSWERS[effect.finding]
    return (
        f"{answer}: going from {effect.against} to {effect.name} changed the "
        f"{summary.loss_name} by {with_interval(effect.change)}."
    )


def what_was_chosen(summary: Summary, explain: bool = False) -> list[str]:
    """The chosen model and its regularizers in words. `explain` says what each of those does."""
    lines, advised = [_choice(summary, explain)], summary.recommendation
    if explain and advised and advised.run != summary.chosen.name:
        lines.append("The advice can differ: it is for training a single network.")
    if known := known_values(summary):
        lines.append(f"Rows with a known {listing(known[1].columns)} go to a second model.")
    return lines


def _choice(summary: Summary, explain: bool) -> str:
    chosen = summary.chosen
    if chosen.student:
        return (
            "One network, taught by the blend that validation chose. The validation figures are "
            "the blend's, and the test scores this network."
        )
    if taught := _taught_by_trees(summary):
        return taught
    if not chosen.networks:
        return "The constant guess, which ignores the inputs: no network did better."
    recipe = chosen.recipe
    restraints = [regularizer(name, recipe, explain) for name in recipe.regularizers]
    uses = joined([*varied_settings(recipe, summary), *(restraints or ["no regularizer"])])
    kind = "linear model" if summary.network == "built-in" and not recipe.hidden else "network"
    if len(chosen.members) > 1:
        runs = {run.name for run in summary.runs}
        others = [f"the {member.run}" for member in chosen.members if member.run not in runs]
        blend = joined([counted(chosen.networks, "network"), *others])
        share = chosen.members[0].share
        return f"A blend of {blend}. Its leader, with {share:.0%}, is a {kind} with {uses}."
    if chosen.networks == 1:
        return f"One {kind}, trained with {uses}."
    return f"The average of {counted(chosen.networks, kind)}, trained with {uses}."


def standing(chosen: Choice) -> str:
    """An adjective for the run whose curves and code stand for the model."""
    if chosen.members[0].run != chosen.name:
        return "best untaught" if chosen.networks else "best"
    return "leading" if chosen.members[1:] or chosen.student else "chosen"


def _taught_by_trees(summary: Summary) -> str:
    """The model in words, if trees taught one of its members; else empty."""
    shares = {member.run: member.share for member in summary.chosen.members}
    if not (run := next((r for r in summary.runs if r.teacher and r.name in shares), None)):
        return ""
    return (
        f"A blend of {counted(summary.chosen.networks, 'network')}. Those taught by {run.teacher} "
        f"have a share of {shares[run.name]:.0%}; the trees themselves are not in the model."
    )
