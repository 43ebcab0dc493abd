"""The commands that make and use a study: `fit`, `demo`, `test`, `refit`, `predict`, `export`."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast

from typer import Argument, Option

from snugfit.cli.common import Encoding, Json, Set, Sheet, Vary, say, say_notices, show_json
from snugfit.records.errors import SnugfitError, counted

if TYPE_CHECKING:
    from snugfit.records.summary import DataSummary, Notice
    from snugfit.report.progress import Progress


StudyFolder = Annotated[Path, Argument(help="The folder that fit wrote.")]
StudyOrModel = Annotated[Path, Argument(help="A study's folder, or its model file.")]
Seed = Annotated[int, Option(help="Seeds the split, the starting weights and the batches.")]
Jobs = Annotated[int | None, Option(help="Threads to use.  [default: one per core]")]
Names = Annotated[
    str | None, Option(metavar="A,B,C", help="The columns of a file that has no header.")
]
Module = Annotated[
    str | None,
    Option("--model", metavar="FILE.py:NAME", help="What makes your own PyTorch module."),
]
Loss = Annotated[
    str | None, Option(metavar="FILE.py:NAME", help="Your module's own loss function.")
]
Verbose = Annotated[bool, Option("--verbose", help="Print every column, run and comparison.")]


def _column(text: str) -> object:
    return Option(metavar="COLUMN", help=text)


def fit(
    data: Annotated[
        Path, Argument(help="A CSV, TSV, Parquet or xlsx file; with --model, also .npz.")
    ],
    target: Annotated[str | None, _column("The column to predict.")] = None,
    out: Annotated[
        Path | None, Option(help="The study's folder.  [default: the file's name and -study]")
    ] = None,
    task: Annotated[
        Literal["classification", "regression"] | None, Option(help="Overrides the inferred task.")
    ] = None,
    ignore: Annotated[list[str] | None, _column("Leave out; may be repeated.")] = None,
    categorical: Annotated[
        list[str] | None, _column("Read as categories; may be repeated.")
    ] = None,
    numeric: Annotated[list[str] | None, _column("Read as numbers; may be repeated.")] = None,
    text: Annotated[list[str] | None, _column("Read as free text; may be repeated.")] = None,
    weight: Annotated[str | None, _column("How much each row counts.")] = None,
    log_target: Annotated[bool, Option("--log-target", help="Learn its logarithm.")] = False,
    sheet: Sheet = None,
    encoding: Encoding = None,
    names: Names = None,
    group: Annotated[str | None, _column("Rows with one value stay on one side.")] = None,
    time: Annotated[str | None, _column("Train on the past, judge on the future.")] = None,
    independent: Annotated[
        bool, Option("--independent", help="Deal rows at random; infer no groups or time.")
    ] = False,
    validation: Annotated[Path | None, Option(help="Validate on this file's rows.")] = None,
    test: Annotated[Path | None, Option(help="Seal this file's rows as the test rows.")] = None,
    test_fraction: Annotated[float, Option(help="The share of rows to seal; may be 0.")] = 0.2,
    folds: Annotated[
        int | None, Option(help="1 is one 80/20 split.  [default: 5; fewer on large tables]")
    ] = None,
    seed: Seed = 0,
    fixed: Set = None,
    vary: Vary = None,
    single: Annotated[bool, Option("--single", help="One network, not an average.")] = False,
    balance: Annotated[bool, Option("--balance", help="Favour recall of rare classes.")] = False,
    cost: Annotated[
        list[str] | None,
        Option(metavar="CLASS=PRICE", help="What missing it costs; other errors cost 1."),
    ] = None,
    model: Module = None,
    loss: Loss = None,
    effort: Annotated[
        Literal["quick", "normal", "thorough"], Option(help="How much work to do.")
    ] = "normal",
    time_limit: Annotated[
        float | None, Option(metavar="SECONDS", help="Stop then, with the best so far.")
    ] = None,
    jobs: Jobs = None,
    cluster: Annotated[
        str | None, Option(metavar="ADDRESS", help="Send runs to this Dask scheduler.")
    ] = None,
    device: Annotated[str, Option(help="Train with PyTorch on this device, such as cuda.")] = "cpu",
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Run a fair experiment, and choose a model on validation rows."""
    # Most options go to `snugfit.fit` under their own names. Those left out take its defaults.
    options = {name: value for name, value in locals().items() if value is not None}

    from snugfit.records import settings
    from snugfit.report import terminal
    from snugfit.study.fit import fit as run_study

    folder = options.setdefault("out", Path(f"{data.stem}-study"))
    progress = _progress(options.pop("as_json"), options.pop("verbose"))
    options["set"] = settings.parse_set(options.pop("fixed", ()))
    options["vary"] = settings.parse_vary(vary or ())
    options["cost"] = settings.parse_cost(cost or ())
    try:
        study = run_study(**options, progress=progress)
    except KeyboardInterrupt:
        say(f"Stopped. Finished runs are kept in {folder}; the same command resumes.")
        raise
    if as_json:
        show_json(study.summary())
    else:
        terminal.show(*terminal.results(study.record, verbose, progress.told))
        terminal.show(*terminal.next_step(study.record))


def demo(
    out: Annotated[Path, Option(help="The study's folder.")] = Path("snugfit-demo"),
    verbose: Verbose = False,
    as_json: Json = False,
) -> None:
    """Fit and test on a real table: 569 breast tumours, from scikit-learn."""
    import polars as pl
    from sklearn.datasets import load_breast_cancer

    from snugfit.records.storage import write_whole
    from snugfit.report import terminal
    from snugfit.report.blocks import Code
    from snugfit.study.fit import fit as run_study
    from snugfit.study.store.folder import Folder

    bundled = load_breast_cancer()
    table = pl.DataFrame(bundled.data, schema=bundled.feature_names.tolist(), orient="row")
    table = table.with_columns(diagnosis=pl.Series(bundled.target_names[bundled.target]))
    if not as_json:
        terminal.show(
            "Breast Cancer Wisconsin (Wolberg, Street and Mangasarian), from scikit-learn."
        )
    progress = _progress(as_json, verbose)
    # Read from a file, so that the command and the code in the report run as they stand.
    Folder.for_writing(out).claim()
    write_whole(data := out / "tumours.csv", table.write_csv().encode())
    study = run_study(data, "diagnosis", out=out, progress=progress)
    study.test()
    if as_json:
        show_json(study.record)
    else:
        terminal.show(*terminal.results(study.record, verbose, progress.told))
        terminal.show(f"\nOpen {out / 'report.html'}. Then try a table of your own:")
        terminal.show(Code("", "snugfit fit table.csv --target COLUMN --out study"))


def test(
    folder: StudyFolder, model: Module = None, loss: Loss = None, as_json: Json = False
) -> None:
    """Score the sealed test rows, once. Later calls print the stored result."""
    from snugfit.report import terminal
    from snugfit.study.study import load_study

    study = load_study(folder, model, loss)
    if study.record.test is not None:
        say("The test rows were scored before; this is the stored result.")
    result = study.test()
    if as_json:
        show_json(study.summary() | result)
    else:
        terminal.show(*terminal.test_result(study.record), *terminal.next_step(study.record))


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
    from snugfit.study.store.folder import MODEL, REFIT_MODEL
    from snugfit.study.study import load_study

    study = load_study(folder, model, loss)
    study.refit(jobs=jobs, device=device)
    if as_json:
        show_json(study.summary())
        return
    terminal.show(f"{folder / REFIT_MODEL} is trained on all rows, and predict now uses it.")
    if study.record.test:
        terminal.show(
            f"The test figure describes the tested model, which is kept as {folder / MODEL}."
        )
    terminal.show(*terminal.next_step(study.record))


def predict(
    study: StudyOrModel,
    data: Annotated[Path, Argument(help="The rows to predict.")],
    out: Annotated[
        Path | None,
        Option(help="A .csv, .tsv, .parquet or .xlsx file.  [default: DATA's name and -scored]"),
    ] = None,
    interval: Annotated[
        float | None, Option(metavar="LEVEL", help="Add bounds that hold, say, 0.9 of new rows.")
    ] = None,
    explain: Annotated[
        int, Option(metavar="N", min=0, help="Add each row's N main reasons.", show_default=False)
    ] = 0,
    model: Module = None,
    sheet: Sheet = None,
    encoding: Encoding = None,
    names: Names = None,
    as_json: Json = False,
) -> None:
    """Write each row with its prediction and, for classes, their probabilities."""
    from snugfit.data.read.schema import ReadOptions
    from snugfit.records.summary import Notice
    from snugfit.report import terminal
    from snugfit.study.store.folder import check_not_a_study_file, latest_model
    from snugfit.torch.optional import import_named

    out = out or Path(f"{data.stem}-scored.csv")
    if out.exists() and data.exists() and out.samefile(data):
        raise SnugfitError(f"--out would overwrite the input, {data}. Choose another file.")
    if data.is_dir():
        raise SnugfitError(f"predict takes the study first and then a file; {data} is a folder.")
    check_not_a_study_file(out)
    notices: list[Notice] = []
    predictor = latest_model(study, import_named("model", model))
    options = ReadOptions(sheet, encoding, cast(Any, names or ()))
    rows = predictor.write_scored(data, out, options, notices.append, interval, explain)
    say_notices(notices)
    if explain and predictor.classes:
        label = "the predicted class" if predictor.flagged is None else repr(predictor.flagged)
        say(f"The reasons' shares are of the probability of {label}.")
    if as_json:
        show_json({"rows": rows, "out": str(out), "notices": notices})
    else:
        terminal.show(f"Wrote {counted(rows, 'row')} to {out}.")


def export(
    study: StudyOrModel,
    out: Annotated[Path, Option(help="The file to write.")] = Path("model.onnx"),
    as_json: Json = False,
) -> None:
    """Write the model as one ONNX file, which onnxruntime runs on raw columns."""
    from snugfit.report import terminal
    from snugfit.study.store.folder import latest_model

    latest_model(study).export(out)
    if as_json:
        show_json({"out": str(out)})
    else:
        terminal.show(f"Wrote {out}.")


def _progress(as_json: bool, verbose: bool) -> "Progress":
    """A progress display that also prints the data's description before training starts."""
    from snugfit.report import terminal
    from snugfit.report.progress import Progress

    def introduce(data: "DataSummary", notices: Sequence["Notice"]) -> None:
        terminal.show(*terminal.introduction(data, notices, verbose))

    if as_json:
        return Progress(tell=say_notices)
    return Progress(tell=lambda _: None, on_start=introduce)  # The results list the later notices.
