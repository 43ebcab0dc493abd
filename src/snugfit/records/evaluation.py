"""What is found after a fit: how a model does on new rows, and how two studies compare."""

from dataclasses import dataclass, field
from typing import Literal

from snugfit.records.recipe import TaskName
from snugfit.records.summary import Finding, Interval, Label, Notice, TestResult

RowKind = Literal["new", "test", "trained"]
Standing = Literal["holds", "worse", "better"]


@dataclass(frozen=True)
class Figure:
    """A loss that a model was shipped with."""

    loss: Interval
    rows: int
    source: Literal["validation", "test"]
    margin: float = 0.0
    """The loss may be higher by this much, whatever its own interval says."""


@dataclass(frozen=True, kw_only=True)
class Distribution:
    """How a column that the model leans on was distributed in a sample of the training rows."""

    column: str
    loss_increase: float
    """As in `Importance`."""
    typical: float | str | None
    """The median, or the commonest category."""
    edges: list[float]
    counts: list[int]
    """The rows below, between and above the edges, and then the blank ones."""


@dataclass(frozen=True, kw_only=True)
class Reference:
    """What a model keeps of its study, to be judged against later. It holds no rows."""

    figure: Figure
    known: Figure | None = None
    """For a model with a key, the figure for its known values. `figure` is for unseen ones."""
    has_sealed_rows: bool
    weight: str | None
    group: list[str]
    time: str | None
    distributions: list[Distribution]


@dataclass(frozen=True, kw_only=True)
class Drift:
    """A column that is distributed otherwise than in training."""

    column: str
    share: float
    """Of the rows that would have to change for it to be as it was: the total variation."""
    loss_increase: float
    typical_before: float | str | None
    typical_now: float | str | None
    ranges: list[float | str | None]
    """The 10th and 90th percentiles in training, and then now. Empty for a category."""


@dataclass(frozen=True)
class PeriodLoss:
    start: str
    end: str
    rows: int
    loss: Interval


@dataclass(frozen=True)
class KnownRows:
    """How many of the rows that were given are the study's own."""

    trained: int
    test: int


@dataclass(frozen=True, kw_only=True)
class Evaluation(TestResult):
    """A model's scores on labelled rows, and how they stand against its `reference` figure."""

    source: str
    target: str
    loss_name: str
    labels: list[Label]
    cutoff: float | None
    """As in `Choice`."""
    scored: RowKind = "new"
    """Which rows have been scored. The study's own are, only if there are no others."""
    known_rows: KnownRows | None = None
    """`None` if that could not be checked."""
    reference: Figure | None = None
    known_share: float | None = None
    """For a model with a key, the share of rows whose key it knows. `reference` has that mix."""
    change: Interval | None = None
    """In loss, from the reference to these rows. Its interval allows for the noise in both."""
    finding: Standing | None = None
    """`None` without a reference, on the study's own rows, and on too few rows."""
    moved: list[Drift] | None = None
    """Those first that moved most, weighted by how much the model leans on them."""
    over_time: list[PeriodLoss] = field(default_factory=list)
    notices: list[Notice] = field(default_factory=list)


@dataclass(frozen=True, kw_only=True)
class Differences:
    """What differs from one study to another."""

    columns_added: list[str]
    columns_removed: list[str]
    columns_changed: list[str]
    """Those that both use, but with other values or as another kind."""
    options: dict[str, tuple[object, object]]
    rows_added: int
    rows_removed: int


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """Two studies' losses on the validation rows that they share."""

    rows: int
    task: TaskName
    loss_name: str
    before_loss: float
    after_loss: float
    change: Interval
    finding: Finding
    differences: Differences
