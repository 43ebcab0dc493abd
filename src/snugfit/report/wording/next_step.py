"""What the user should do next, in words and as a command."""

from snugfit.records.commands import pasteable
from snugfit.records.errors import listing
from snugfit.records.summary import Summary
from snugfit.report.wording.quality import known_values, shows_skill


def what_next(summary: Summary) -> str:
    """Advice on the next step, which `next_command` spells out."""
    sentences = ["Read the notes first."] if summary.notices else []
    if (known := known_values(summary)) and _is_of_use(summary) and not shows_skill(summary):
        sentences.append(f"Rely on it only for a {listing(known[1].columns)} that it knows.")
    if not _is_of_use(summary):
        sentences.append(
            "Do not rely on this model yet: these rows and inputs have shown no skill."
        )
    elif _can_test(summary):
        sentences.append("When the choice is final, score it once on the sealed test rows.")
    elif summary.test and not summary.refit:
        sentences.append("Predict new rows. A refit first lets the model learn from all rows.")
    else:
        sentences.append("Predict new rows.")
    return " ".join(sentences)


def next_command(summary: Summary) -> str:
    """The command to type next, or Python where no command would work.

    It is empty if the model has shown no skill.
    """
    if not _is_of_use(summary):
        return ""
    is_table = bool(summary.data.columns)
    if summary.folder and (summary.command or (is_table and summary.network == "built-in")):
        if _can_test(summary):
            code = _code_options(summary, "model", "loss")
            return pasteable(["snugfit", "test", summary.folder, *code])
        files = [summary.folder, "new.csv" if is_table else "new.npz", "--out", "scored.csv"]
        return pasteable(["snugfit", "predict", *files, *_code_options(summary, "model")])
    return "study.test()" if _can_test(summary) else "study.model.predict(rows)"


def _code_options(summary: Summary, *names: str) -> list[str]:
    """`--model` and `--loss` as given to `fit`: a study never imports their code by itself."""
    given = [name for name in names if name in summary.code]
    return [word for name in given for word in (f"--{name}", summary.code[name])]


def _is_of_use(summary: Summary) -> bool:
    """Whether the model beats the constant guess, if only for known values of a key."""
    if (known := known_values(summary)) and known[1].loss.high is not None:
        return known[1].loss.high < known[1].constant_loss or shows_skill(summary)
    return shows_skill(summary)


def _can_test(summary: Summary) -> bool:
    return summary.test is None and summary.split.test_rows > 0
