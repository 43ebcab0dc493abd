"""The setting that is taught as an example of overfitting, run as it is taught."""

from dataclasses import replace

from snugfit.lessons.circle_data import CLASSIC_SEED
from snugfit.lessons.circle_runs import PLAIN, Experiment
from snugfit.records.recipe import Recipe
from snugfit.report.html.blocks import Frame, Row, Section, Switcher, Table
from snugfit.report.wording import VERDICT_PHRASES, number

RECIPE = Recipe(
    hidden=(20,), activation="sigmoid", loss="mse", batch_size=None, epochs=500, penalize_bias=True
)
_EPOCHS_BETWEEN_ROWS = 50


def run() -> Experiment:
    recipes = {
        PLAIN: RECIPE,
        "L2": replace(RECIPE, l2=0.01),
        "dropout": replace(RECIPE, dropout=0.3),
        "early stopping": replace(RECIPE, patience=50, epochs=1000),
    }
    return Experiment.run(recipes, rows=200, noise=0.2, seed=CLASSIC_SEED)


def finding(classic: Experiment) -> str:
    diagnosis = classic.diagnosis(PLAIN)
    on_train, on_validation = map(classic.constant_loss, (classic.training, classic.validation))
    return (
        f"The network {VERDICT_PHRASES[diagnosis.verdict]}. It ends at a training loss of "
        f"{number(diagnosis.train_loss)}, where a constant guess scores {number(on_train)}. Its "
        f"gap of {number(diagnosis.gap, 2)} is often taught as overfitting; the constant guess's "
        f"own gap is {number(on_validation - on_train, 2)}."
    )


def tables(classic: Experiment) -> list[Table]:
    """A table of losses by epoch for each run, then the runs side by side."""
    by_epoch = []
    for name, each in classic.runs.items():
        history = each.history
        steps = range(_EPOCHS_BETWEEN_ROWS, history.epochs, _EPOCHS_BETWEEN_ROWS)
        rows = [
            (epoch, float(history.train_loss[epoch - 1]), float(history.validation_loss[epoch - 1]))
            for epoch in sorted({*steps, each.kept_epoch, history.epochs})
        ]
        caption = f"Stopped at epoch {history.epochs}; restored epoch {each.kept_epoch}."
        headings = ["epoch", "training", "validation"]
        caption = caption if each.recipe.patience else ""
        by_epoch.append(Table(f"Classic: {name}", headings, rows, caption, digits=6))
    return [*by_epoch, classic.table("The classic setting")]


def section(classic: Experiment) -> Section:
    *by_epoch, overview = tables(classic)
    diagnosis = classic.diagnosis(PLAIN)
    setting = (
        f"{len(classic.training[1])} points train and {len(classic.validation[1])} validate a "
        f"network of {RECIPE.hidden[0]} sigmoid units, with full-batch Adam at a learning rate of "
        f"{RECIPE.lr:g}. {diagnosis.reason} {diagnosis.advice}"
    )
    frames = [Frame(name, classic.loss_chart(name)) for name in classic.runs]
    pictures = Row([Switcher("Run", frames, menu=True), classic.boundary_chart(PLAIN)])
    pairs = (Row(by_epoch[:2]), Row(by_epoch[2:]))
    return Section("The classic setting", [setting, pictures, overview, *pairs])
