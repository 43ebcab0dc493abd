"""Made-up summaries of any size, with every part filled in."""

from dataclasses import replace

import numpy as np

from snugfit.records import summary as s
from snugfit.records.recipe import Recipe
from snugfit.records.settings import differences, spell_all
from snugfit.report.diagnose import diagnose

HOSTILE = [
    "</script><script>window.hacked=1</script>",
    '<img src="pixel.png" onerror="window.hacked=1">',
    '<b>bold</b> <a href="page.html">%{x}</a> $x^2$ &amp; {{ 7*7 }}',
    "var(--blue)",
]
STRENGTHS = (0.0, 1e-4, 1e-3, 1e-2)


def run(recipe, encoding="plain", folds=5, epochs=100):
    restraint = min(1, 12 * recipe.l2**0.5 + recipe.dropout + recipe.weight_decay)
    at = np.arange(1, epochs + 1)
    start = 0.2 * np.exp(-at / 4) + 0.4
    train = start - 0.3 * (1 - restraint) * at / epochs
    validation = start + 0.03 + 0.4 * (1 - restraint) ** 2 * at / epochs + 3 * recipe.l2
    norm = 40 + 200 * (1 - restraint) * at / epochs
    best = int(validation.argmin()) + 1
    last = min(epochs, best + recipe.patience) if recipe.patience else epochs
    kept = (best if recipe.patience else last) - 1
    name = spell_all(differences(recipe, Recipe())) + ("" if encoding == "plain" else " binned")
    return s.RunSummary(
        name=name or "baseline",
        role="candidate" if name else "baseline",
        recipe=recipe,
        encoding=encoding,
        folds=folds,
        verdict=diagnose(train, validation, 0.6).verdict,
        train_loss=train[kept],
        validation_loss=validation[kept],
        gap=validation[kept] - train[kept],
        metric=1.2 - validation[kept],
        best_epoch=best,
        stopped_epoch=last,
        weight_norm=norm[kept],
        curves=s.Curves(*(values[:last].tolist() for values in (at, train, validation, norm))),
    )


def scores(labels):
    if not labels:
        noise = np.random.default_rng(0).normal(size=500)
        return s.Scores(
            rows=800,
            metrics={"rmse": 21480.5, "mae": 15020.1, "r2": 0.91},
            constant_metrics={"rmse": 80100.0, "mae": 58000.0, "r2": 0.0},
            residuals=[s.Point(float(at), float(error)) for at, error in enumerate(noise)],
        )
    neighbours = list(zip(labels, [*labels[1:], labels[0]], strict=True))
    shares = np.linspace(0, 1, 11).tolist()
    return s.Scores(
        rows=100 * len(labels),
        metrics={"log_loss": 0.44, "accuracy": 0.8, "auc": None},
        constant_metrics={"log_loss": 0.6, "accuracy": 1 / len(labels), "auc": 0.5},
        classes=[s.ClassScore(label, 100, 0.8, float(label == labels[0])) for label in labels],
        confusions=[s.Confusion(a, p, n) for a, b in neighbours for p, n in ((a, 80), (b, 20))],
        calibration=[s.Point(x, x**1.1) for x in shares],
        lift=[s.Point(x, x**0.4) for x in shares] if len(labels) == 2 else [],
    )


def surface(inputs, classes):
    axis = np.linspace(-2, 2, 40)
    grid = np.stack(np.meshgrid(*[axis] * len(inputs)), axis=-1).reshape(-1, len(inputs))
    rows = np.random.default_rng(0).uniform(-2, 2, (200, len(inputs)))

    def truth(points, wiggle=0.0):
        height = np.exp(-(points**2).sum(axis=1) / 2 * (1 + wiggle * np.sin(5 * points[:, 0])))
        return (height * (classes - 1)).round() if classes > 2 else height

    return s.Surface(
        inputs=inputs,
        axes=[axis.tolist()] * len(inputs),
        baseline=truth(grid, 0.4).tolist(),
        chosen=truth(grid).tolist(),
        points=np.column_stack([rows, truth(rows).round() if classes else truth(rows)]).tolist(),
    )


def summary(runs=None, columns=("age", "income"), labels=("good", "bad"), target="Status"):
    """A study of `labels`, or a regression without any. One or two columns get a surface."""
    runs = runs or [run(Recipe(l2=l2, patience=p)) for p in (None, 20) for l2 in STRENGTHS]
    best = min(runs, key=lambda each: each.validation_loss or np.inf)
    gain, unclear = s.Interval(-0.3, -0.36, -0.24), s.Interval(-0.01, -0.04, 0.02)
    notes = [s.ColumnNote(name, "number", True, "scaled by its median") for name in columns]
    return s.Summary(
        verdict="overfitting",
        beats_constant=True,
        chosen=s.Choice(
            name=best.name,
            recipe=best.recipe,
            encoding=best.encoding,
            epochs=best.best_epoch,
            members=[s.Member(best.name, 1.0)],
            networks=5,
            validation_loss=s.Interval(0.45, 0.42, 0.48),
            against_constant=s.Interval(-0.15, -0.18, -0.12),
            metric=0.8,
        ),
        diagnosis=diagnose(runs[0].curves.train_loss, runs[0].curves.validation_loss, 0.6),
        notices=[],
        data=s.DataSummary(
            source="loans.csv",
            reading="UTF-8, commas",
            rows=1000,
            target=target,
            task="classification" if labels else "regression",
            task_reason="That is what its values suggest.",
            classes=list(labels),
            log_target=False,
            columns=notes,
        ),
        split=s.SplitSummary(
            description="Rows were dealt at random.",
            seed=0,
            train_rows=[640] * 5,
            validation_rows=[160] * 5,
            test_rows=200,
        ),
        loss_name="log loss" if labels else "mean squared error",
        metric_name="accuracy" if labels else "RMSE",
        network="built-in",
        base=Recipe(),
        varied=["l2", "patience"],
        search=[],
        constant=s.ConstantGuess(0.59, 0.6, 0.5),
        runs=runs,
        effects=[
            s.Effect(name="L2", against="baseline", run=best.name, change=gain, finding="helped"),
            s.Effect(
                name="L2",
                against="early stopping",
                run=best.name,
                change=unclear,
                finding="no detectable difference",
            ),
        ],
        gains=[],
        validation=scores(labels),
        importance=[s.Importance(name, 0.1 / at) for at, name in enumerate(columns, start=1)],
        surface=surface(list(columns), len(labels)) if len(columns) <= 2 else None,
        folder="loans",
        command="snugfit fit loans.csv --target Status --out loans",
        python='study = snugfit.fit("loans.csv", target="Status")',
        snippets={"PyTorch": "optimizer = torch.optim.Adam(model.parameters())"},
    )


def opened(study, opened_before=False):
    """The same study after its test."""
    result = s.TestResult(
        **vars(study.validation),
        loss=0.4567,
        interval=s.Interval(0.4567, 0.4, 0.51),
        constant_loss=0.61,
        against_constant=s.Interval(-0.1533, -0.2, -0.1),
        opened_before=opened_before,
    )
    return replace(study, test=result)


def huge():
    """200 runs, 3,000 columns and 400 classes at once."""
    strengths = [0.0, *np.geomspace(1e-6, 1e-2, 199).tolist()]
    return summary(
        runs=[run(Recipe(l2=l2), epochs=1000) for l2 in strengths],
        columns=[f"measurement_{at}" for at in range(3000)],
        labels=[f"species {at}" for at in range(400)],
    )
