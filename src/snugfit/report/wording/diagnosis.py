"""Words for the diagnosis of a pair of loss curves."""

from snugfit.records.diagnosis import Verdict
from snugfit.records.recipe import Recipe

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


def run_verdict(verdict: Verdict, recipe: Recipe, best_epoch: int | None, last: int) -> str:
    """A verdict is about the whole curve, and early stopping keeps a point before its turn."""
    went_back = recipe.kept_epoch(best_epoch, last) < last
    return "stopped early" if verdict == "overfitting" and went_back else verdict
