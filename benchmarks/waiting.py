"""Everything that a user waits for, each beside a yardstick that is timed in the same run.

    python benchmarks/waiting.py [fits] [calls] [commands] [files]

`fits` and `calls` are timed within this process, and the others whole, start-up included. All use
every core, on the tables of `generated.py`.
"""

import os
import statistics
import subprocess
import sys
import time
import warnings
from contextlib import chdir
from functools import partial
from itertools import count
from pathlib import Path
from shutil import which
from tempfile import TemporaryDirectory

import polars as pl
from generated import SHAPES, table

import snugfit
from snugfit.data.read.schema import ReadOptions, Roles
from snugfit.data.read.table import read_table

_SECONDS_TO_REPEAT = 5
folders = (f"study-{number}" for number in count())


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def compare(name, ours, yardstick, theirs, rounds=5):
    """A row of medians. Slow pairs are timed fewer times."""
    pairs = []
    while len(pairs) < rounds and sum(map(sum, pairs)) < _SECONDS_TO_REPEAT:
        pairs.append((seconds(ours), seconds(theirs)))
    own, other = map(statistics.median, zip(*pairs, strict=True))
    print(f"| {name} | {own:.3g} | {yardstick} | {other:.3g} | {own / other:.1f} |", flush=True)


def saved(shape):
    path = Path(f"{shape}.csv")
    if not path.exists():
        table(**SHAPES[shape]).write_csv(path)
    return str(path)


def columns(path):
    """A CSV as X and y, with the names of its columns of text."""
    X = pl.read_csv(path).to_pandas()
    y = X.pop("y")
    return X, y, list(X.select_dtypes(exclude="number"))


def catboost(path):
    from catboost import CatBoostClassifier, CatBoostRegressor

    X, y, texts = columns(path)
    kind = CatBoostRegressor if y.dtype == float else CatBoostClassifier
    free = [name for name in texts if name == "comment"]
    categories = [name for name in texts if name not in free]
    model = kind(cat_features=categories, text_features=free, verbose=0, allow_writing_files=False)
    return model.fit(X, y)


def lightgbm(path):
    """One model, stopped early on a fifth of the rows."""
    from lightgbm import LGBMClassifier, early_stopping

    X, y, texts = columns(path)
    X, cut = X.astype(dict.fromkeys(texts, "category")), len(X) // 5
    known = y[:cut].isin(y[cut:])
    held_out = X[:cut][known], y[:cut][known]
    return LGBMClassifier(n_estimators=2_000, learning_rate=0.05, verbose=-1).fit(
        X[cut:], y[cut:], eval_set=[held_out], callbacks=[early_stopping(40, verbose=0)]
    )


def fit(path, **options):
    return snugfit.fit(path, "y", out=next(folders), progress=False, **options)


def fits():
    fit(saved("150 rows"), effort="quick"), catboost(saved("150 rows"))  # Imports and compiles.
    for shape in SHAPES:
        path, is_small = saved(shape), shape in ("150 rows", "5,000 rows", "a text column")
        # CatBoost takes many minutes on the others.
        name, peer = ("CatBoost", catboost) if is_small else ("LightGBM", lightgbm)
        efforts = ("quick", "normal", "thorough") if shape == "5,000 rows" else ("normal",)
        for effort in ("quick",) if shape == "a million rows" else efforts:
            ours = partial(fit, path, effort=effort)
            compare(f"`fit`, {effort}, {shape}", ours, name, partial(peer, path))


def calls():
    for shape in ("a million rows", "5,000 columns", "100,000 values"):
        ours = partial(read_table, saved(shape), Roles("y"), ReadOptions())
        compare(f"Reading {shape}", ours, "polars", partial(pl.read_csv, saved(shape)))
    path = saved("5,000 rows")
    study, trees, (X, y, _) = fit(path), catboost(path), columns(path)
    estimator, model = snugfit.SnugRegressor(n_jobs=-1), study.model
    compare("`SnugRegressor.fit`", lambda: estimator.fit(X, y), "CatBoost", lambda: catboost(path))
    for name in ("predict", "predict_interval"):
        compare(f"`{name}`", partial(getattr(model, name), X), "CatBoost", lambda: trees.predict(X))
    compare(
        "`SnugRegressor.predict`",
        lambda: estimator.predict(X),
        "CatBoost",
        lambda: trees.predict(X),
    )

    fresh = table(**SHAPES["5,000 rows"], seed=1).to_pandas()
    compare(
        "`evaluate`",
        lambda: study.evaluate(fresh),
        "CatBoost",
        lambda: trees.score(fresh[X.columns], fresh["y"]),
    )

    def shapley():
        from catboost import Pool

        rows = Pool(X[:1000], cat_features=trees.get_cat_feature_indices())
        trees.get_feature_importance(rows, type="ShapValues")

    compare("`explain`, 1,000 rows", lambda: model.explain(X[:1000]), "CatBoost", shapley)
    trees.save_model("trees.cbm")
    ours = partial(snugfit.load, f"{study.record.folder}/model.safetensors")
    compare("`load`", ours, "CatBoost", lambda: type(trees)().load_model("trees.cbm"))


def python(*words, **variables):
    line = [sys.executable, *words]
    return partial(
        subprocess.run, line, env=os.environ | variables, capture_output=True, check=True
    )


def command(*words, **variables):
    return python("-m", "snugfit", *words, **variables)


def commands():
    path, start = saved("5,000 rows"), python("-c", "import polars, numpy")
    brief = ("fit", path, "--target=y", "--set=epochs=1", "--vary=l2=0.1")
    first, again = (
        command(*brief, f"--out={next(folders)}", NUMBA_CACHE_DIR=str(Path("cache").resolve()))
        for _ in range(2)
    )
    compare("The first `fit`, which compiles", first, "The second", again, rounds=1)
    compare("`--help`", command("--help"), "Importing typer", python("-c", "import typer"))
    script = f"import sys; sys.path[:0] = [{str(Path(__file__).parent)!r}]; import waiting"
    compare(
        "`fit`, 5,000 rows",
        command("fit", path, "--target=y", "--out=study"),
        "A CatBoost script",
        python("-c", f"{script}; waiting.catboost({path!r})"),
        rounds=1,
    )
    Path("log.csv").write_text("epoch,loss,val_loss\n" + "".join(
        f"{at},{1 / at},{1 / at + at / 999}\n" for at in range(1, 1000)
    ))  # fmt: skip
    table(**SHAPES["5,000 rows"], seed=1).write_csv("fresh.csv")
    other = fit(path, effort="quick").record.folder
    paths = ("study", other, path, "log.csv", "fresh.csv")
    for words in (
        ("predict", "study", path),
        ("predict", "study", path, "--interval=0.9"),
        ("predict", "study", path, "--explain=3"),
        ("evaluate", "study", "fresh.csv"),
        ("compare", "study", other),
        ("export", "study"),
        ("test", "study"),
        ("refit", "study"),
        ("diagnose", "log.csv"),
        *(("lesson", name) for name in ("curve", "one-weight", "dropout", "circle", "digits")),
    ):
        shown = " ".join(word for word in words if word not in paths)
        compare(f"`{shown}`", command(*words), "Importing polars and NumPy", start, rounds=1)
    if browser := which("chromium"):
        open_report(browser)


def files():
    table(100_000).write_csv("some.csv")
    table(400_000).write_csv("more.csv")
    for name, path, single in (
        ("a million rows", saved("a million rows"), False),
        ("one network, 400,000 rows", "more.csv", True),
    ):
        study = fit("some.csv", effort="quick", single=single).record.folder
        compare(
            f"`predict`, {name}",
            command("predict", study, path, "--out=all.csv"),
            "polars reads and writes them",
            python("-c", f"import polars; polars.read_csv({path!r}).write_csv('copy.csv')"),
        )


def open_report(browser):
    from playwright.sync_api import sync_playwright
    from plotly.offline import get_plotlyjs

    one_chart = "<div id=a></div><script>Plotly.newPlot('a', [{y: [1, 2]}])</script>"
    Path("chart.html").write_text(f"<script>{get_plotlyjs()}</script>{one_chart}", "utf-8")
    with sync_playwright() as driver, driver.chromium.launch(executable_path=browser) as chromium:

        def visit(path):
            with chromium.new_page() as tab:
                tab.goto(Path(path).resolve().as_uri())
                tab.locator("svg.main-svg").first.wait_for()

        pages = (partial(visit, path) for path in ("study/report.html", "chart.html"))
        compare("Opening the report", next(pages), "One Plotly chart", next(pages))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| | Seconds | Yardstick | Seconds | Ratio |\n|---|--:|---|--:|--:|")
    with TemporaryDirectory() as folder, chdir(folder):
        for part in (fits, calls, commands, files):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
