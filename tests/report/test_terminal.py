from dataclasses import replace

import pytest
from report import summaries
from report.summaries import run

from snugfit.records.recipe import Recipe
from snugfit.records.summary import Notice
from snugfit.report import terminal
from snugfit.report.blocks import Answer, Bullets, Code, Page, Section, TableBlock
from snugfit.report.progress import Progress


@pytest.fixture
def printed(capsys, monkeypatch):
    """Shows blocks in a terminal of 80 columns, and returns the lines."""
    for name, value in {"TTY_COMPATIBLE": "1", "TERM": "dumb", "COLUMNS": "80"}.items():
        monkeypatch.setenv(name, value)

    def lines_of(*blocks):
        terminal.show(*blocks)
        return capsys.readouterr().out.splitlines()

    return lines_of


def test_the_runs_fit_80_columns_in_the_order_of_training_and_say_what_cut_one_short(printed):
    diverged = replace(run(Recipe(l2=1.0)), verdict="diverged", validation_loss=None)
    runs = [run(Recipe()), diverged, run(Recipe(l2=2.0), folds=2), run(Recipe(l2=1e-2))]
    lines = printed(*terminal.results(summaries.summary(runs), verbose=True))
    assert max(map(len, lines)) <= 80
    assert "\N{HORIZONTAL ELLIPSIS}" not in "".join(lines)
    first = next(at for at, line in enumerate(lines) if line.startswith("baseline"))
    assert [line.split("  ")[0].strip() for line in lines[first : first + 5]] == [
        "baseline",
        "l2=1 (diverged)",
        "l2=2 (2 of 5 folds)",
        "* l2=0.01",
        "constant guess",
    ]


def test_many_columns_and_classes_are_cut_short(printed):
    study = summaries.summary(columns=[f"c{at}" for at in range(30)], labels=list(range(25)))
    blocks = [*terminal.introduction(study.data, [], True), *terminal.results(study, True)]
    text = " ".join(" ".join(printed(*blocks)).split())
    assert ("c11" in text, "c12" in text, "18 more" in text) == (True, False, True)
    assert "19 100 80.0% 0.0% and 5 more, in the report" in text


def test_new_notices_and_all_caveats_are_told_after_training(printed):
    early = [Notice("leak", "A leak."), Notice("unit", "Euros.")]
    late = [Notice("unit", "Metres."), Notice("known-values", "Too good."), Notice("new", "New.")]
    progress = Progress(on_start=lambda *_: None)
    study = summaries.summary()
    progress.started(study.data, early)
    study = replace(study, notices=[Notice("leak", "A leak, with a figure."), early[1], *late])
    lines = printed(*terminal.results(study, told=progress.told))
    notes = [line.removeprefix("Note: ") for line in lines if "Note:" in line]
    assert notes == ["Metres.", "New.", "A leak, with a figure.", "Too good."]


def test_after_the_test_a_leak_still_comes_first(printed):
    study = summaries.opened(replace(summaries.summary(), notices=[Notice("leak", "A leak.")]))
    lines = list(filter(None, printed(*terminal.test_result(study), *terminal.next_step(study))))
    assert lines[0] == "Note: A leak."
    assert lines[1].startswith("Unless there is a leak, the model")
    assert any(line.startswith("Next: Read the notes first.") for line in lines)


def test_text_stays_text_in_every_block(printed):
    text = "[red]:smile:\x1b[2J"
    page = Page(subject="", headline=text, answers=[Answer(text, text, text)], exhibits=[])
    table = TableBlock(text, [text], [[text]], text)
    lines = printed(page, Section(text, [text, Bullets([text]), table]), Notice("leak", text))
    assert "".join(lines).count("[red]:smile:\\x1b[2J") == 12


def test_a_long_command_stays_on_one_line(printed):
    command = "snugfit test " + "a folder/" * 12
    assert printed(Code("", command)) == [f"  {command}"]
