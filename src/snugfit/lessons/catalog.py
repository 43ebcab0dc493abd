"""The list of lessons, and running one by name."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module

from snugfit.lessons.common import CLASSIC_SEED, LessonOptions, LessonResult, Request, Setting
from snugfit.records import rules
from snugfit.records.errors import SnugfitError, suggestion
from snugfit.records.settings import spell
from snugfit.report.blocks import Code, Section, TableBlock


@dataclass(frozen=True)
class Lesson:
    """Its module, loaded only to run it, has `SETTINGS` and `teach(plan)`."""

    shows: str
    seed: int = 0
    reads_data: bool = False


LESSONS = {
    "curve": Lesson("A polynomial through nine noisy points, with and without a penalty"),
    "one-weight": Lesson("How a penalty moves the best value of a single weight"),
    "dropout": Lesson("What dropout does to ten activations, forward and backward"),
    "circle": Lesson("A network that fails to learn, one that overfits, and cures", CLASSIC_SEED),
    "digits": Lesson("A whole study on handwritten threes and sevens", reads_data=True),
}


def run_lesson(name: str, request: Request) -> LessonResult:
    if name not in LESSONS:
        raise SnugfitError(f"There is no lesson {name!r}. {suggestion(name, LESSONS)}")
    lesson = LESSONS[name]
    if request.data and not lesson.reads_data:
        raise SnugfitError(f"The {name} lesson makes its own data. Leave out --data.")
    module = import_module(f"snugfit.lessons.{name.replace('-', '_')}")
    seed = rules.check("seed", lesson.seed if request.seed is None else request.seed, rules.Seed)
    plan = LessonOptions(request.values(module.SETTINGS), seed, request.data)
    outcome: LessonResult = module.teach(plan)
    command, settings = Code("This page", _command(name, request)), _settings(plan, module.SETTINGS)
    sections = [*outcome.page.sections, Section("Try it yourself", [command, settings])]
    return replace(outcome, page=replace(outcome.page, sections=sections))


def _command(name: str, request: Request) -> str:
    words = ["snugfit", "lesson", name]
    for setting, value in request.set.items():
        words += ["--set", f"{setting}={spell(value)}"]
    for setting, values in request.vary.items():
        words += ["--vary", f"{setting}={','.join(map(spell, values))}"]
    for option, given in (("--seed", request.seed), ("--data", request.data)):
        words += [] if given is None else [option, str(given)]
    return shlex.join(words)


def _settings(plan: LessonOptions, settings: Mapping[str, Setting]) -> TableBlock:
    rows = [
        [name, ", ".join(map(spell, plan.values[name])), "--set" + " or --vary" * setting.varies]
        for name, setting in settings.items()
    ]
    return TableBlock("Settings", ["name", "here", "change it with"], rows, f"Seed: {plan.seed}.")
