"""The manual's examples run as written, and its reference pages match the code."""

import re
import shlex
import subprocess
import sys

import pytest
import typer
from support import PROJECT, command, loans

from snugfit import Recipe
from snugfit.cli.app import app
from snugfit.records import limits

PAGES = {page.name: page for page in (PROJECT / "README.md", *PROJECT.glob("docs/*.md"))}
TEXTS = {name: page.read_text(encoding="utf-8") for name, page in sorted(PAGES.items())}
EXAMPLE = re.compile(r"```(sh|python)\n(.*?)```", re.DOTALL)


@pytest.mark.parametrize("name", ["README.md", "guide.md", "api.md", "pytorch.md"])
def test_the_examples_run(name, tmp_path):
    loans(200).drop("loss").write_csv(tmp_path / "loans.csv")
    loans(5, seed=1).drop("loss", "default").write_csv(tmp_path / "new.csv")
    examples = EXAMPLE.findall(TEXTS[name])
    assert examples
    for language, code in examples:
        if language == "python":
            line = [sys.executable, "-c", code]
            done = [subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=False)]
        else:
            lines = (shlex.split(line, comments=True) for line in code.splitlines())
            done = [command(*words[1:], cwd=tmp_path) for words in lines]
        assert [one.stderr for one in done if one.returncode] == []


@pytest.mark.parametrize("name", TEXTS)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", TEXTS[name])
    assert [one for one in targets if not (PAGES[name].parent / one).exists()] == []


def test_every_option_setting_and_limit_is_documented():
    options = [one.opts[0] for one in typer.main.get_command(app).commands["fit"].params[1:]]
    numbers = [f"{one.most:,} |" for one in vars(limits).values() if isinstance(one, limits.Limit)]
    assert [word for word in options + numbers if word not in TEXTS["command-line.md"]] == []
    assert [name for name in vars(Recipe()) if f"`{name}" not in TEXTS["api.md"]] == []
