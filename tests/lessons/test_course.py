import re
from itertools import pairwise
from pathlib import Path

import pytest

from snugfit.lessons.catalog import LESSONS, run_lesson
from snugfit.lessons.common import Request
from snugfit.report.html import render

DEFINITIONS = {
    "loss": "Its loss is how wrong",
    "validation": "Validation points are",
    "overfit": "To overfit is",
    "baseline": "The baseline is",
    "regularizer": "A regularizer is",
    "weight": "A weight is",
    "epoch": "An epoch is",
    "constant guess": "The constant guess ignores",
    "gap": "The gap is",
    "fold": "or folds, which",
    "test": "Test images are",
}


@pytest.fixture(scope="module")
def pages():
    return {name: run_lesson(name, Request(out=Path("course"))).page for name in LESSONS}


def test_each_word_is_defined_where_the_course_first_uses_it(pages):
    lines = []
    for page in pages.values():
        body = render(page).partition('class="answers"')[2].partition("<h2>Next</h2>")[0]
        lines += re.split("<[^>]*>", re.sub("<script.*?</script>", "", body))
    for word, definition in DEFINITIONS.items():
        assert definition in next(line for line in lines if re.search(rf"(?i)\b{word}", line))


def test_each_page_links_to_the_next_and_says_how_to_make_it(pages):
    for name, following in pairwise(LESSONS):
        _, command, link = pages[name].sections[-1].blocks
        assert command.text == f"snugfit lesson {following} --out course"
        assert link.file == f"{following}.html"
