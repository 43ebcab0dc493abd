"""The list of lessons, and how one is run by name and saved."""

import csv
import io
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib import import_module
from itertools import pairwise
from pathlib import Path

from snugfit.lessons.common import CLASSIC_SEED, LessonOptions, LessonResult, Request, Setting
from snugfit.records import rules
from snugfit.records.commands import pasteable
from snugfit.records.errors import SnugfitError, suggestion
from snugfit.records.settings import spell
from snugfit.records.storage import check_may_replace, write_output
from snugfit.report.blocks import Code, Link, Section, TableBlock
from snugfit.report.html import render

_LESSON_COLUMN = "snugfit_lesson"


@dataclass(frozen=True)
class Lesson:
    """An entry in the catalog.

    The lesson itself is the module of the same name, which is imported only to run it. It defines
    `SETTINGS` and `teach(options)`.
    """

    shows: str
    seed: int = 0
    reads_data: bool = False


# In the order of the course: a lesson uses only words that it or an earlier one defines.
LESSONS = {
    "curve": Lesson("A polynomial through nine noisy points, with and without a penalty"),
    "one-weight": Lesson("How a penalty moves the best value of a single weight"),
    "dropout": Lesson("What dropout does to ten activations, forward and backward"),
    "circle": Lesson("A network that fails to learn, one that overfits, and cures", CLASSIC_SEED),
    "digits": Lesson("A whole study on handwritten threes and sevens", reads_data=True),
}


def run_lesson(name: str, request: Request) -> LessonResult:
    """Check the request against the lesson's settings, run it, and return what it found."""
    if name not in LESSONS:
        raise SnugfitError(f"There is no lesson {name!r}. {suggestion(name, LESSONS)}")
    lesson = LESSONS[name]
    if request.data and not lesson.reads_data:
        raise SnugfitError(f"The {name} lesson makes its own data. Leave out --data.")
    module = import_module(f"snugfit.lessons.{name.replace('-', '_')}")
    seed = rules.check("seed", lesson.seed if request.seed is None else request.seed, rules.Seed)
    options = LessonOptions(request.values(module.SETTINGS), seed, request.data)
    result: LessonResult = module.teach(options)
    blocks = Code("This page", _command(name, request)), _settings(options, module.SETTINGS)
    sections = [*result.page.sections, Section("Try it yourself", blocks), _next(name, request)]
    return replace(result, page=replace(result.page, sections=sections))


def save(name: str, result: LessonResult, folder: Path) -> tuple[Path, Path]:
    """Write `NAME.html` and `NAME.csv` in the folder, and return their paths."""
    page, curves = folder / f"{name}.html", folder / f"{name}.csv"
    check_may_replace(curves)  # Before the page is written, so that a refusal changes nothing.
    write_output(page, render(result.page))
    write_output(curves, _csv(name, result))
    return page, curves


def _next(name: str, request: Request) -> Section:
    """The following lesson's command, and a link to the page that it writes."""
    following = dict(pairwise(LESSONS)).get(name)
    if following is None:
        text = "That ends the course. The demo runs a whole study on a real table."
        return Section("Next", [text, Code("", "snugfit demo")])
    command = Code("", _command(following, Request(out=request.out)))
    text = f"{LESSONS[following].shows}. This command makes that lesson's page:"
    return Section(
        "Next", [text, command, Link(f"Then open {following}.html", f"{following}.html")]
    )


def _command(name: str, request: Request) -> str:
    words = ["snugfit", "lesson", name]
    for setting, value in request.set.items():
        words += ["--set", f"{setting}={spell(value)}"]
    for setting, values in request.vary.items():
        words += ["--vary", f"{setting}={','.join(map(spell, values))}"]
    for option in ("seed", "data", "out"):
        words += [] if (given := getattr(request, option)) is None else [f"--{option}", str(given)]
    return pasteable(words)


def _settings(options: LessonOptions, settings: Mapping[str, Setting]) -> TableBlock:
    rows = [
        [name, ", ".join(map(spell, options.values[name])), "--set" + " or --vary" * setting.varies]
        for name, setting in settings.items()
    ]
    return TableBlock(
        "Settings", ["name", "here", "change it with"], rows, f"Seed: {options.seed}."
    )


def _csv(name: str, result: LessonResult) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, [_LESSON_COLUMN, *result.curves[0]])
    writer.writeheader()
    writer.writerows({_LESSON_COLUMN: name, **row} for row in result.curves)
    return text.getvalue()
