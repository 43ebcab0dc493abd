"""The noisy circle: the classic setting, which does not learn, then one that does overfit."""

from dataclasses import dataclass, replace
from typing import Any

from snugfit.lessons.circle_runs import PLAIN, CircleRuns
from snugfit.lessons.common import (
    CLASSIC_SEED,
    FRESH_ROWS,
    NOISE,
    LessonOptions,
    LessonResult,
    Setting,
    conclusion,
    fresh_effects,
    recipe_settings,
)
from snugfit.records import rules
from snugfit.records.limits import Limit
from snugfit.records.recipe import REGULARIZERS, SETTING_TYPES, Recipe
from snugfit.records.settings import changed, spell, spell_all
from snugfit.records.summary import Effect
from snugfit.report.blocks import Answer, Block, Frame, Page, Row, Section, Switcher, TableBlock
from snugfit.report.sections.effects import effects_table
from snugfit.report.wording.diagnosis import VERDICT_PHRASES
from snugfit.report.wording.formatting import capitalized, number

# The settings of the textbook C program, which are often taught as an example of overfitting.
_CLASSIC = Recipe(
    hidden=(20,), activation="sigmoid", loss="mse", batch_size=None, epochs=500, penalize_bias=True
)
_EPOCHS_BETWEEN_ROWS = 50
_TASK = [
    "A network must tell the points inside a circle from the rest. The edge is noisy.",
    "An epoch is one pass of training through all the training points. Early stopping is a "
    "regularizer that goes back to the epoch with the lowest validation loss.",
    "The constant guess ignores a point's place, and always answers with the share of points that "
    "are inside. A network has learned something only if it beats that.",
    "The gap is the validation loss minus the training loss.",
]

_BASE = replace(_CLASSIC, lr=0.05, epochs=5000, l2=1e-4, dropout=0.3, patience=200)
_RECORDED = Limit("epochs in a lesson, over all runs", 1_000_000, "Use fewer epochs or runs.")

SETTINGS = {
    "rows": Setting(rules.whole(10, 5000), [200]),
    "noise": Setting(NOISE, [1.0]),
    "width": Setting(rules.whole(1, 2000), _BASE.hidden),
} | {name: each for name, each in recipe_settings(_BASE).items() if name != "hidden"}


@dataclass(frozen=True, eq=False)
class Comparison:
    """The regularizers compared at one combination of the other settings."""

    title: str
    trained: CircleRuns

    @property
    def effects(self) -> list[Effect]:
        losses = {name: self.trained.fresh_losses(name) for name in self.trained.runs}
        plain = losses.pop(PLAIN)
        return fresh_effects(plain, losses)

    @property
    def verdict(self) -> str:
        return VERDICT_PHRASES[self.trained.diagnosis(PLAIN).verdict]

    @property
    def finding(self) -> list[str]:
        return [
            f"Without a regularizer the network {self.verdict}. "
            f"{self.trained.diagnosis(PLAIN).reason}",
            f"Judged on {FRESH_ROWS:,} fresh points: {capitalized(conclusion(self.effects))}",
        ]


def teach(options: LessonOptions) -> LessonResult:
    """Train the classic setting and the second one, each with and without regularizers."""
    comparisons, classic = _comparisons(options), _classic_run()
    first = comparisons[0]
    classic_verdict = VERDICT_PHRASES[classic.diagnosis(PLAIN).verdict]
    boundaries = [Frame(n, first.trained.boundary_chart(n)) for n in first.trained.runs]
    page = Page(
        subject="Lesson: the noisy circle",
        headline=f"The classic network {classic_verdict}. The second one {first.verdict}.",
        answers=[
            Answer("The task", _TASK),
            Answer("The classic setting", _classic_finding(classic)),
            *(Answer(comparison.title, comparison.finding) for comparison in comparisons),
        ],
        exhibits=[Switcher("Second setting", boundaries, menu=True)],
        sections=[_classic_section(classic), *map(_section, comparisons)],
    )
    tables = [*_classic_tables(classic), *(s.trained.table(s.title) for s in comparisons)]
    curves = [
        row for comparison in comparisons for row in comparison.trained.curve_rows(comparison.title)
    ]
    return LessonResult(page, tables, [*classic.curve_rows("The classic setting"), *curves])


def _classic_run() -> CircleRuns:
    recipes = {
        PLAIN: _CLASSIC,
        "L2": replace(_CLASSIC, l2=0.01),
        "dropout": replace(_CLASSIC, dropout=0.3),
        "early stopping": replace(_CLASSIC, patience=50, epochs=1000),
    }
    return CircleRuns.run(recipes, rows=200, noise=0.2, seed=CLASSIC_SEED)


def _classic_finding(classic: CircleRuns) -> str:
    diagnosis = classic.diagnosis(PLAIN)
    on_train, on_validation = map(classic.constant_loss, (classic.training, classic.validation))
    return (
        f"With a textbook's settings, the network {VERDICT_PHRASES[diagnosis.verdict]}. "
        "It ends at a training loss of "
        f"{number(diagnosis.train_loss)}, where a constant guess scores {number(on_train)}. Its "
        f"gap of {number(diagnosis.gap, 2)} is often taught as overfitting; the constant guess's "
        f"own gap is {number(on_validation - on_train, 2)}."
    )


def _classic_tables(classic: CircleRuns) -> list[TableBlock]:
    """A table of losses by epoch for each run, then the runs side by side."""
    by_epoch = []
    for name, each in classic.runs.items():
        history = each.history
        steps = range(_EPOCHS_BETWEEN_ROWS, history.epochs, _EPOCHS_BETWEEN_ROWS)
        rows = [
            (epoch, float(history.train_loss[epoch - 1]), float(history.validation_loss[epoch - 1]))
            for epoch in sorted({*steps, each.kept_epoch, history.epochs})
        ]
        caption = f"Stopped at epoch {history.epochs}; restored epoch {each.kept_epoch}."
        headings = ["epoch", "training", "validation"]
        caption = caption if each.recipe.patience else ""
        by_epoch.append(TableBlock(f"Classic: {name}", headings, rows, caption, digits=6))
    return [*by_epoch, classic.table("The classic setting")]


def _classic_section(classic: CircleRuns) -> Section:
    *by_epoch, overview = _classic_tables(classic)
    diagnosis = classic.diagnosis(PLAIN)
    setting = (
        f"{len(classic.training[1])} points train and {len(classic.validation[1])} validate a "
        f"network of {_CLASSIC.hidden[0]} sigmoid units. Its learning rate, the size of each step "
        f"of training, is {_CLASSIC.lr:g}. {diagnosis.reason} {diagnosis.advice}"
    )
    frames = [
        Frame(name, classic.loss_chart(name), beside=classic.boundary_chart(name))
        for name in classic.runs
    ]
    pictures = Switcher("Run", frames, menu=True)
    pairs = (Row(by_epoch[:2]), Row(by_epoch[2:]))
    return Section("The classic setting", [setting, pictures, overview, *pairs])


def _comparisons(options: LessonOptions) -> list[Comparison]:
    shared = list(options.combinations([name for name in SETTINGS if name not in REGULARIZERS]))
    recipes = [_recipes(options, settings) for settings in shared]
    _RECORDED.check(sum(recipe.epochs for named in recipes for recipe in named.values()))
    comparisons = []
    for settings, named in zip(shared, recipes, strict=True):
        varied = {name: value for name, value in settings.items() if options.values[name][1:]}
        title = "The second setting" + (f", {spell_all(varied)}" if varied else "")
        trained = CircleRuns.run(named, settings["rows"], settings["noise"], options.seed)
        comparisons.append(Comparison(title, trained))
    return comparisons


def _recipes(options: LessonOptions, settings: dict[str, Any]) -> dict[str, Recipe]:
    """No regularizer, each one alone at each of its values, then all of them together."""
    own = {name: value for name, value in settings.items() if name in SETTING_TYPES}
    plain = changed(_BASE.without(), own | {"hidden": (settings["width"],)})
    names = [name for name in REGULARIZERS if name in SETTINGS]
    alone = [{name: value} for name in names for value in options.values[name]]
    remedies = [*alone, *options.combinations(names)]
    recipes = [plain, *(changed(plain, remedy) for remedy in remedies)]
    return {_name(recipe, options): recipe for recipe in recipes}


def _name(recipe: Recipe, options: LessonOptions) -> str:
    on = recipe.regularizers
    name = "all three" if len(on) == 3 else " + ".join(REGULARIZERS[each].title for each in on)
    varied = [spell(getattr(recipe, each)) for each in on if options.values[each][1:]]
    return f"{name} ({', '.join(varied)})" if varied else name or PLAIN


def _section(comparison: Comparison) -> Section:
    trained = comparison.trained
    recipe = trained.runs[PLAIN].recipe
    last = [*trained.runs.values()][-1].recipe
    strengths = spell_all({name: getattr(last, name) for name in last.regularizers})
    setting = (
        f"{len(trained.training[1]):,} points with noise of {trained.noise:g} train a "
        f"network of {recipe.hidden[0]:,} units, for up to {recipe.epochs:,} epochs at a learning "
        f"rate of {recipe.lr:g}. All runs start from the same weights, and the last one has "
        f"{strengths or PLAIN}. Patience is how many epochs early stopping waits for a lower "
        "validation loss. Early stopping changes how long we train, L2 what we minimize, and "
        "dropout what the network can rely on."
    )
    blocks: list[Block] = [setting, trained.table("The runs")]
    if effects := comparison.effects:
        blocks.append(
            effects_table("Change in loss on fresh points", "remedy", effects).without("against")
        )
    blocks += [
        Row([trained.loss_chart(name), trained.boundary_chart(name)]) for name in trained.runs
    ]
    return Section(comparison.title, [*blocks, trained.weights_chart()])
