"""The noisy circle: the classic setting, which does not learn, then one that does overfit."""

from dataclasses import dataclass, replace
from typing import Any

from snugfit.lessons import circle_classic, fresh_rows
from snugfit.lessons.circle_runs import PLAIN, Experiment
from snugfit.lessons.outcome import Outcome
from snugfit.lessons.request import NOISE, Plan, Setting, recipe_settings
from snugfit.records import rules
from snugfit.records.limits import Limit
from snugfit.records.recipe import REGULARIZER_NAMES, REGULARIZERS_OFF, RULES, Recipe
from snugfit.records.settings import changed, spell, spell_all
from snugfit.records.summary import Effect
from snugfit.report.html.blocks import Answer, Block, Frame, Page, Row, Section, Switcher
from snugfit.report.html.effect_sections import effects_table
from snugfit.report.wording import VERDICT_PHRASES

_BASE = replace(circle_classic.RECIPE, lr=0.05, epochs=5000, l2=1e-4, dropout=0.3, patience=200)
_RECORDED = Limit("epochs in a lesson, over all runs", 1_000_000, "Use fewer epochs or runs.")

SETTINGS = {
    "rows": Setting(rules.whole(10, 5000), [200]),
    "noise": Setting(NOISE, [1.0]),
    "width": Setting(rules.whole(1, 2000), _BASE.hidden),
} | {name: each for name, each in recipe_settings(_BASE).items() if name != "hidden"}


@dataclass(frozen=True, eq=False)
class Scene:
    """The regularizers compared at one combination of the other settings."""

    title: str
    experiment: Experiment

    @property
    def effects(self) -> list[Effect]:
        losses = {name: self.experiment.fresh_losses(name) for name in self.experiment.runs}
        plain = losses.pop(PLAIN)
        return fresh_rows.effects(plain, losses)

    @property
    def verdict(self) -> str:
        return VERDICT_PHRASES[self.experiment.diagnosis(PLAIN).verdict]

    @property
    def finding(self) -> str:
        return (
            f"Without a regularizer the network {self.verdict}. "
            f"{self.experiment.diagnosis(PLAIN).reason} Judged on {fresh_rows.FRESH_ROWS:,} fresh "
            f"points: {fresh_rows.conclusion(self.effects)}"
        )


def teach(plan: Plan) -> Outcome:
    scenes, classic = _scenes(plan), circle_classic.run()
    first = scenes[0]
    classic_verdict = VERDICT_PHRASES[classic.diagnosis(PLAIN).verdict]
    boundaries = [Frame(n, first.experiment.boundary_chart(n)) for n in first.experiment.runs]
    page = Page(
        subject="Lesson: the noisy circle",
        headline=f"The classic network {classic_verdict}. The second one {first.verdict}.",
        answers=[
            Answer("The task", "Tell the points inside a circle from the rest. Its edge is noisy."),
            Answer("The classic setting", circle_classic.finding(classic)),
            *(Answer(scene.title, scene.finding) for scene in scenes),
        ],
        exhibits=[Switcher("Second setting", boundaries, menu=True)],
        sections=[circle_classic.section(classic), *map(_section, scenes)],
    )
    tables = [*circle_classic.tables(classic), *(s.experiment.table(s.title) for s in scenes)]
    curves = [row for scene in scenes for row in scene.experiment.curve_rows(scene.title)]
    return Outcome(page, tables, [*classic.curve_rows("The classic setting"), *curves])


def _scenes(plan: Plan) -> list[Scene]:
    shared = list(plan.combinations([name for name in SETTINGS if name not in REGULARIZERS_OFF]))
    recipes = [_recipes(plan, settings) for settings in shared]
    _RECORDED.check(sum(recipe.epochs for named in recipes for recipe in named.values()))
    scenes = []
    for settings, named in zip(shared, recipes, strict=True):
        varied = {name: value for name, value in settings.items() if plan.values[name][1:]}
        title = "The second setting" + (f", {spell_all(varied)}" if varied else "")
        experiment = Experiment.run(named, settings["rows"], settings["noise"], plan.seed)
        scenes.append(Scene(title, experiment))
    return scenes


def _recipes(plan: Plan, settings: dict[str, Any]) -> dict[str, Recipe]:
    """No regularizer, each one alone at each of its values, then all of them together."""
    own = {name: value for name, value in settings.items() if name in RULES}
    plain = changed(_BASE.without(), own | {"hidden": (settings["width"],)})
    alone = [{name: value} for name in REGULARIZERS_OFF for value in plan.values[name]]
    remedies = [*alone, *plan.combinations(list(REGULARIZERS_OFF))]
    recipes = [plain, *(changed(plain, remedy) for remedy in remedies)]
    return {_name(recipe, plan): recipe for recipe in recipes}


def _name(recipe: Recipe, plan: Plan) -> str:
    on = recipe.regularizers
    name = "all three" if len(on) == 3 else " + ".join(REGULARIZER_NAMES[each] for each in on)
    varied = [spell(getattr(recipe, each)) for each in on if plan.values[each][1:]]
    return f"{name} ({', '.join(varied)})" if varied else name or PLAIN


def _section(scene: Scene) -> Section:
    experiment = scene.experiment
    recipe = experiment.runs[PLAIN].recipe
    last = [*experiment.runs.values()][-1].recipe
    strengths = spell_all({name: getattr(last, name) for name in last.regularizers})
    setting = (
        f"{len(experiment.training[1]):,} points with noise of {experiment.noise:g} train a "
        f"network of {recipe.hidden[0]:,} units, for up to {recipe.epochs:,} epochs at a learning "
        f"rate of {recipe.lr:g}. All runs start from the same weights, and the last one has "
        f"{strengths or PLAIN}. Early stopping changes how long we train, L2 what we minimize, and "
        "dropout what the network can rely on."
    )
    blocks: list[Block] = [setting, experiment.table("The runs")]
    if effects := scene.effects:
        blocks.append(effects_table("Change in loss on fresh points", effects))
    blocks += [
        Row([experiment.loss_chart(name), experiment.boundary_chart(name)])
        for name in experiment.runs
    ]
    return Section(scene.title, [*blocks, experiment.weights_chart()])
