"""Everything a study found, as plain values. The report and the terminal are drawn from this alone.

Losses are in the user's units: for a regression, mean squared error of the target (of its
logarithm with `log_target`). A figure that is unknown or not finite is `None`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from snugfit.records.diagnosis import Diagnosis, Verdict
from snugfit.records.recipe import Recipe, TaskName

STOPPED = "stopped at its best epoch"
"""Ends the name of a search's run whose `patience` is as long as its training."""

Label = bool | int | float | str
SecondFigureKind = Literal["unseen values", "known values", "without"]
DependenceKind = Literal["key", "copies", "near copies", "clusters", "time", "order"]
Teacher = Literal["boosted trees", "a forest"]
Role = Literal["baseline", "unregularized", "linear", "candidate"]
Finding = Literal["helped", "hurt", "no detectable difference", "no skill"]
"""`no skill` replaces `helped` for a run that is not shown to beat the constant guess."""


@dataclass(frozen=True)
class Interval:
    """An estimate with its 95% interval. The ends are `None` when too few rows can give none."""

    estimate: float
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Notice:
    """Something about the data that the user should know. `kind` is a short, stable slug."""

    kind: str
    message: str


@dataclass(frozen=True)
class ColumnNote:
    name: str
    kind: str
    """`number`, `category`, `boolean`, `date` or `empty`."""
    used: bool
    treatment: str
    """What was done to the column, or why it was left out."""
    reason: str = ""
    """Why it was left out, as a bare clause. Formats 1 and 2 have only `treatment`."""


@dataclass(frozen=True, kw_only=True)
class DataSummary:
    source: str
    """The file's name, or a few words on what was given."""
    reading: str
    """How a file was read (text encoding, delimiter, sheet); empty for data from memory."""
    rows: int
    target: str
    task: TaskName
    task_reason: str
    classes: list[Label]
    log_target: bool
    columns: list[ColumnNote]
    """Empty when the data is not a table."""


@dataclass(frozen=True, kw_only=True)
class DependenceCheck:
    """One way in which rows might depend on each other, and whether these do."""

    kind: DependenceKind
    columns: list[str]
    found: bool = False
    hidden: float | None = None
    """If it was found, the share of a cheap model's loss that a random split would have hidden."""


@dataclass(frozen=True, kw_only=True)
class SplitSummary:
    description: str
    """How rows were dealt, in a sentence."""
    seed: int
    train_rows: list[int]
    """A count per fold, as is `validation_rows`."""
    validation_rows: list[int]
    test_rows: int
    holds_for: str = ""
    """What was inferred about the rows and which new rows the figures hold for, in a sentence."""
    group: list[str] = field(default_factory=list)
    """The columns that the rows were grouped by, whether given or inferred; and so `time`."""
    time: str | None = None
    seal_broken: bool = False
    """Rows that an earlier study in the folder sealed may have been trained on since."""
    is_test_fresh: bool = False
    """The test rows are later than any that were scored in this folder before."""
    checks: list[DependenceCheck] = field(default_factory=list)
    """What the rows were tested for; empty if the user said how to split them."""
    supplied: list[str] = field(default_factory=list)
    """Which of `validation` and `test` came from the user's own files."""


@dataclass(frozen=True)
class Curves:
    """Means over the folds at some of the epochs; a fold that stopped holds its last value."""

    epochs: list[int]
    train_loss: list[float | None]
    validation_loss: list[float | None]
    weight_norm: list[float | None]


@dataclass(frozen=True, kw_only=True)
class RunSummary:
    """One recipe and encoding, over its folds. Figures describe the weights that it returned."""

    name: str
    """Unique in the study: `baseline`, or what differs from it, such as `l2=0.001`."""
    role: Role
    recipe: Recipe
    encoding: str
    folds: int
    """Fewer than the study's in a large table's sweeps, and when the search dropped it or time ran
    out. Runs with different numbers cover different rows, and are not comparable."""
    verdict: Verdict
    train_loss: float | None
    validation_loss: float | None
    gap: float | None
    metric: float | None
    """Validation accuracy or RMSE, as `Summary.metric_name` says."""
    best_epoch: int | None
    stopped_epoch: int
    weight_norm: float | None
    curves: Curves
    teacher: Teacher | None = None
    """The trees that labelled made-up rows for it to train on, besides the real ones."""


@dataclass(frozen=True)
class ConstantGuess:
    train_loss: float
    validation_loss: float
    metric: float


@dataclass(frozen=True, kw_only=True)
class Effect:
    """A paired change in validation loss; below 0 is better."""

    name: str
    """`L2`, `weight decay`, `dropout`, `early stopping`, `combination`, or a step of the search."""
    against: str
    """`baseline`, `early stopping`, or what the step started from."""
    run: str | None
    """The best run of this kind on all rows. Each panel is scored by the best on the others."""
    change: Interval
    finding: Finding
    reference: float | None = None
    """The loss that it is a change from."""


@dataclass(frozen=True, kw_only=True)
class Recommendation:
    """Which regularizer, how strong, and what it buys. Its figures are means over all repeats."""

    recipe: Recipe
    """The best guess, whatever the finding. It is the control's own if nothing did better."""
    run: str
    against: str
    """The control: `early stopping`, or `baseline` if no run could stop early."""
    change: Interval
    """In validation loss, from the control. Divided by `reference`, it is a share."""
    reference: float
    """The control's loss."""
    finding: Finding
    detectable: float | None
    """The smallest fall in loss that these rows could have shown."""
    strengths: dict[str, tuple[float, float]]
    """For each of the recipe's strengths, the lowest and highest that do about as well."""
    at_end: list[str]
    """The varied settings whose best value is at an end of the grid."""
    stopping: Effect | None
    """What early stopping alone changed, from the baseline's last epoch."""
    repeats: int
    """How many more times the leading recipes and the control were trained."""


@dataclass(frozen=True, kw_only=True)
class SweepPoint:
    """A regularizer alone at one strength, at the last epoch. Strength 0 is the baseline."""

    strength: float
    train_loss: float | None
    validation_loss: float | None
    stopped_validation_loss: float | None
    """With early stopping, where that was run."""
    run: str


@dataclass(frozen=True)
class LearningPoint:
    """The leading recipe, stopped early, on so many training rows in each fold."""

    rows: int
    train_loss: float | None
    validation_loss: float | None


@dataclass(frozen=True, kw_only=True)
class BoostedTrees:
    """scikit-learn's boosted trees on the first `folds` folds. They never join the model."""

    folds: int
    train_loss: float
    validation_loss: float
    metric: float
    change: Interval
    """Their loss less the chosen model's, on the same rows; so `helped` means that trees won."""
    finding: Finding


@dataclass(frozen=True, kw_only=True)
class SecondFigure:
    """The loss under another reading of some columns than the study's own figure takes."""

    kind: SecondFigureKind
    """For values of the column that no training row has, or that some do, or trained without it."""
    columns: list[str]
    loss: Interval
    metric: float
    constant_loss: float


@dataclass(frozen=True)
class Member:
    run: str
    """A run's name, or `constant guess`."""
    share: float


@dataclass(frozen=True)
class Part:
    """What it takes to train one member of a blend again."""

    recipe: Recipe
    encoding: str
    share: float
    epochs: int
    teacher: Teacher | None = None


@dataclass(frozen=True, kw_only=True)
class Choice:
    name: str
    """The run with the largest share that had no teacher, or else the best such run. `recipe`,
    `encoding` and `epochs` are its."""
    recipe: Recipe
    encoding: str
    epochs: int
    """The epoch that the folds chose."""
    members: list[Member]
    networks: int
    validation_loss: Interval
    """Judged on rows that picked neither the epoch nor the recipe, as are the next two."""
    against_constant: Interval
    metric: float
    cutoff: float | None = None
    """With `balance` or `cost` and two classes, the probability above which the second wins."""
    period_losses: list[float] = field(default_factory=list)
    """In a split by time, the validation loss in each of a few long stretches."""
    for_known_values: list[Part] = field(default_factory=list)
    """The second blend, for rows whose key was seen in training."""
    student: Part | None = None
    """With `single`, the one network that ships, which the blend of `members` taught. The
    validation figures are then the blend's, and the test's are this network's."""


@dataclass(frozen=True)
class ClassScore:
    label: Label
    rows: int
    recall: float | None
    constant_recall: float | None


@dataclass(frozen=True)
class Confusion:
    actual: Label
    predicted: Label
    rows: int


@dataclass(frozen=True)
class Point:
    x: float
    y: float


@dataclass(frozen=True)
class Cutoff:
    """What comes of flagging the rows whose chance of the positive class is at least `cutoff`."""

    cutoff: float
    precision: float
    recall: float
    cost: float | None


@dataclass(frozen=True)
class RowError:
    row: int
    """Counted from 0 among the user's data rows."""
    actual: float
    predicted: float


@dataclass(frozen=True)
class Coverage:
    """How the model's prediction intervals did."""

    level: float
    share: float
    mean_width: float


@dataclass(frozen=True)
class Periods:
    """In a split by time, the model against a constant that knows each period's own level."""

    count: int
    """How many different times the rows have."""
    change: Interval
    reference: float
    """The loss of those constants, which it is a change from."""


@dataclass(frozen=True, kw_only=True)
class Scores:
    """How predictions did on one set of rows."""

    rows: int
    metrics: dict[str, float | None]
    """For classes `log_loss`, `accuracy` and `auc`; for two, also `average_precision`, `precision`
    and `recall`; with prices, `cost` per row. For numbers `rmse`, `mae`, `r2`, and `total_ratio`,
    which is the predicted total over the actual one."""
    constant_metrics: dict[str, float | None]
    """With prices, it makes the cheapest decision that is the same for all rows."""
    prices: list[float] = field(default_factory=list)
    """With `cost`, what it costs to miss each of `classes`."""
    cost_interval: Interval | None = None
    positive: Label | None = None
    """Of two classes, the rarer in training. Precision, recall and the curves are about it."""
    classes: list[ClassScore] = field(default_factory=list)
    confusions: list[Confusion] = field(default_factory=list)
    """The cells that are not zero; with many classes, the largest ones."""
    calibration: list[Point] = field(default_factory=list)
    """Mean predicted probability (x) and observed share (y), in bins."""
    lift: list[Point] = field(default_factory=list)
    """Two classes: share of rows taken, likeliest first (x), and of the rarer class found (y)."""
    residuals: list[Point] = field(default_factory=list)
    """Predictions (x) and actual minus predicted (y), for a sample and for the `worst` rows."""
    worst: list[RowError] = field(default_factory=list)
    cutoffs: list[Cutoff] = field(default_factory=list)
    periods: Periods | None = None


@dataclass(frozen=True, kw_only=True)
class TestResult(Scores):
    loss: float
    interval: Interval
    constant_loss: float
    against_constant: Interval
    opened_before: bool
    """An earlier study in this folder had been tested, so the figure may flatter."""
    seal_broken: bool = False
    """As in `SplitSummary`; the figure may then flatter too."""
    coverage: Coverage | None = None
    known_values: SecondFigure | None = None
    """Where the other figures are for unseen values of a key, the loss once they are known."""


@dataclass(frozen=True)
class Importance:
    column: str
    loss_increase: float
    """The rise in validation loss when the column is shuffled."""


def weighty(ranked: Sequence[Importance]) -> list[Importance]:
    """Without the columns that are worth under a hundredth of the first, which is mostly noise."""
    return [one for one in ranked if one.loss_increase > max(ranked[0].loss_increase / 100, 0)]


@dataclass(frozen=True, kw_only=True)
class Shape:
    """The mean prediction when one column is set to each of `values`: its partial dependence."""

    column: str
    values: list[float | str]
    predictions: list[float]
    label: Label | None
    """For classes, the one whose probability this is."""
    omitted: int = 0
    """How many rarer categories the column has, besides `values`."""


@dataclass(frozen=True, kw_only=True)
class Segment:
    """Validation rows on which the model does clearly worse than on all of them."""

    column: str
    condition: str
    """Such as `is 'rent'` or `is 2,400 or more`."""
    rows: int
    loss: float


@dataclass(frozen=True, kw_only=True)
class Surface:
    """The baseline's and the choice's predictions over a grid of one or two numeric inputs.

    A prediction is the number itself, the second class's probability for two classes, or the
    predicted class's index for more. With two inputs they run along the first axis fastest.
    """

    inputs: list[str]
    axes: list[list[float]]
    baseline: list[float]
    chosen: list[float]
    points: list[list[float]]
    """A sample of rows, never test rows: the inputs, then the target or its class index."""


@dataclass(frozen=True, kw_only=True)
class Summary:
    verdict: Verdict
    """The baseline's."""
    beats_constant: bool
    recommendation: Recommendation | None = None
    """Summaries in formats 1 and 2 have none."""
    chosen: Choice
    test: TestResult | None = None
    refit: bool = False
    """The model was trained again on all rows; `test` describes the model before that."""
    diagnosis: Diagnosis
    notices: list[Notice]
    data: DataSummary
    split: SplitSummary
    loss_name: str
    """Such as `log loss` or `mean squared error`, or the name of the user's function."""
    metric_name: Literal["accuracy", "RMSE", "loss"]
    network: Literal["built-in", "module"]
    """For a user's module, a recipe's `hidden`, `activation` and `start` mean nothing."""
    base: Recipe
    varied: list[str]
    """The settings given to `vary`; empty for a search."""
    search: list[str]
    """What the search did and why, a sentence per step."""
    constant: ConstantGuess
    runs: list[RunSummary]
    effects: list[Effect]
    """Of the regularizers: against early stopping alone, and then against the baseline."""
    gains: list[Effect]
    """Of the regularizers, the encoding and averaging, each on top of the one before."""
    sweeps: dict[str, list[SweepPoint]] = field(default_factory=dict)
    """For `l2`, `weight_decay` and `dropout`, from off to the strongest."""
    learning_curve: list[LearningPoint] = field(default_factory=list)
    more_rows: Effect | None = None
    """Of the learning curve's last doubling."""
    as_given: Effect | None = None
    """Of the choice, against the user's module as it was written."""
    boosted_trees: BoostedTrees | None = None
    second_figures: list[SecondFigure] = field(default_factory=list)
    validation: Scores
    importance: list[Importance]
    shapes: list[Shape] = field(default_factory=list)
    """For the few columns that matter most."""
    segments: list[Segment] = field(default_factory=list)
    surface: Surface | None
    folder: str | None
    command: str | None
    """Repeats the study, where a command can; `python` always does."""
    python: str
    snippets: dict[str, str]
    """The chosen settings as code, by library."""
    code: dict[str, str] = field(default_factory=dict)
    """The `FILE.py:NAME` that `fit` was given for `model` and for `loss`, by option name."""
