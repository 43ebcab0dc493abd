"""What follows a fit: `snugfit test`, `refit` and `predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from snugfit.cli.common import Encoding, Jobs, Json, Loss, Module, Sheet, say, show, show_json
from snugfit.records.errors import SnugfitError, counted

StudyFolder = Annotated[Path, Argument(help="The folder that fit wrote.")]


def test(
    folder: StudyFolder, model: Module = None, loss: Loss = None, as_json: Json = False
) -> None:
    """Score the sealed test rows, once. Later calls print the stored result."""
    from snugfit.report import terminal
    from snugfit.study.modules.naming import resolved
    from snugfit.study.opening import load_study

    study = load_study(folder, resolved("model", model), resolved("loss", loss))
    if study.record.test is not None:
        say("The test rows were scored before; this is the stored result.")
    result = study.test()
    if as_json:
        show_json(study.summary() | result)
    else:
        show(*terminal.test_result(study.record), *terminal.next_step(study.record))


def refit(
    folder: StudyFolder,
    model: Module = None,
    loss: Loss = None,
    jobs: Jobs = None,
    device: Annotated[str | None, Option(help="Where to train.  [default: as in fit]")] = None,
    as_json: Json = False,
) -> None:
    """After the test, train the same choice on all rows."""
    from snugfit.report import terminal
    from snugfit.study.folder import MODEL, REFIT_MODEL
    from snugfit.study.modules.naming import resolved
    from snugfit.study.opening import load_study

    study = load_study(folder, resolved("model", model), resolved("loss", loss))
    study.refit(jobs=jobs, device=device)
    if as_json:
        show_json(study.record)
        return
    show(f"{folder / REFIT_MODEL} is trained on all rows, and predict now uses it.")
    if study.record.test:
        show(f"The test figure describes the tested model, which is kept as {folder / MODEL}.")
    show(*terminal.next_step(study.record))


def predict(
    study: Annotated[Path, Argument(help="A study's folder, or its model file.")],
    data: Annotated[Path, Argument(help="The rows to predict.")],
    out: Annotated[
        Path | None,
        Option(help="A .csv, .tsv, .parquet or .xlsx file.  [default: DATA's name and -scored]"),
    ] = None,
    model: Module = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Write each row with its prediction and, for classes, their probabilities."""
    from snugfit.data.tables.schema import ReadOptions
    from snugfit.data.tables.writing import write_table
    from snugfit.records.summary import Notice
    from snugfit.study.modules.naming import resolved
    from snugfit.study.stored import check_not_a_study_file, stored_model

    out = out or Path(f"{data.stem}-scored.csv")
    if out.exists() and data.exists() and out.samefile(data):
        raise SnugfitError(f"--out would overwrite the input, {data}. Choose another file.")
    if data.is_dir():
        raise SnugfitError(f"predict takes the study first and then a file; {data} is a folder.")
    check_not_a_study_file(out)
    notices: list[Notice] = []
    predictor = stored_model(study, resolved("model", model))
    scored = predictor.scored(data, ReadOptions(sheet, encoding), notices.append)
    rows = write_table(scored, out)
    for notice in notices:
        say(f"Note: {notice.message}")
    if as_json:
        show_json({"rows": rows, "out": str(out), "notices": notices})
    else:
        show(f"Wrote {counted(rows, 'row')} to {out}.")
