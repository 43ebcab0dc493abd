"""Puts each proposal to the test, and keeps those along which held-out rows are clearly harder."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl
from threadpoolctl import threadpool_limits

from snugfit.data.columns.text import is_free_text
from snugfit.data.dependence import holdout, points
from snugfit.data.dependence.copies import coinciding, propose_clusters, propose_copies
from snugfit.data.dependence.holdout import Axis, CheapModel, Gap
from snugfit.data.dependence.keys import (
    FEW_ROWS,
    FEWEST_GROUPS,
    LARGEST_GROUP,
    MANY_VALUES,
    Key,
    names_of,
    propose_keys,
)
from snugfit.data.dependence.links import linked, same_value, value_codes
from snugfit.data.dependence.orders import (
    Order,
    Stretches,
    propose_stretches,
    propose_times,
    without_trends,
)
from snugfit.records.arrays import Floats, Ints
from snugfit.records.summary import DependenceCheck, DependenceKind

_MARGINS: dict[DependenceKind, float] = {"copies": 0.0, "time": 0.05, "order": 0.3}
_ENTITY_MARGIN, _MARGIN = 0.2, 0.45
"""The share of the loss that a random split must hide. Holding related rows out costs the model
something, unless it can know them again by a name. Copies cost nothing, and a drift grows."""
_FEWEST_ROWS, _ROWS_TO_TEST = 40, 4_000
_PANEL = 0.8
"""Groups go on through time when this share of the later rows is of groups seen earlier."""


@dataclass(frozen=True, eq=False)
class Dependence:
    """How the rows depend on each other: by groups, by an order, or not at all."""

    checks: list[DependenceCheck] = field(default_factory=list)
    groups: Ints | None = None
    key: tuple[str, ...] = ()
    """The columns whose values the groups share."""
    is_named: bool = False
    """Whether the key is one column that names an entity, by which a model can know it again."""
    identifiers: tuple[str, ...] = ()
    """The columns that do no more than name the groups."""
    gap: int = 0
    """As in `Stretches`."""
    order: Order | None = None


@dataclass(frozen=True, eq=False)
class Rows:
    """The rows to look at."""

    inputs: pl.DataFrame
    """A table's typed columns. Other data has none."""
    seen: pl.DataFrame
    """What the cheap model learns from."""
    views: Sequence[pl.DataFrame]
    """The spaces in which repeated measurements or texts would lie close together."""
    target: pl.Series
    goals: Floats
    orders: Sequence[Order] = ()
    """The columns of time. A sample keeps them as they are, for their names."""

    @staticmethod
    def of_table(inputs: pl.DataFrame, target: pl.Series, goals: Floats) -> "Rows":
        texts = [c.name for c in inputs if c.dtype == pl.String and is_free_text(c)]
        seen = inputs.select(c.name for c in inputs if c.name in texts or not _only_numbers_rows(c))
        # A coarse column parts the rows into cells, which would pass for clusters.
        fine = [c.name for c in seen if c.dtype != pl.String and _distinct(c) >= MANY_VALUES]
        views = [seen.select(names) for names in (fine, *([name] for name in texts)) if names]
        cells = inputs.select(pl.exclude(pl.List))
        return Rows(
            cells, seen if seen.width else inputs, views, target, goals, propose_times(cells)
        )

    @staticmethod
    def of_sketches(sketches: Floats, target: pl.Series, goals: Floats) -> "Rows":
        """From `[rows, views, numbers]`, which stand for inputs of any shape."""
        views = [
            pl.DataFrame(view, [f"{at} {n}" for n in range(view.shape[1])], orient="row")
            for at, view in enumerate(sketches.swapaxes(0, 1))
        ]
        return Rows(pl.DataFrame(), pl.concat(views, how="horizontal"), views, target, goals)

    def __len__(self) -> int:
        return len(self.goals)

    def __getitem__(self, rows: Ints) -> "Rows":
        """A sample to test on. Proposals are made from all rows, so it needs no `inputs`."""
        seen, views = self.seen[rows], [view[rows] for view in self.views]
        return Rows(pl.DataFrame(), seen, views, self.target[rows], self.goals[rows], self.orders)

    @cached_property
    def points(self) -> list[Floats]:
        return [points.as_points(view) for view in self.views]

    @cached_property
    def nearest(self) -> list[tuple[Ints, Floats]]:
        return [points.nearest(one) for one in self.points]

    @cached_property
    def model(self) -> CheapModel:
        neighbours = [rows for rows, _ in self.nearest]
        if all(view.width < self.seen.width for view in self.views):
            neighbours.append(points.nearest(points.as_points(self.seen))[0])
        features = points.as_features(without_trends(self.seen, self.orders), self.goals)
        return CheapModel(features, neighbours, self.goals)


@dataclass(frozen=True, eq=False)
class _Groups:
    """A proposal to keep some rows together."""

    kind: DependenceKind
    links: Ints
    """`[2, pairs]` of rows."""
    columns: tuple[str, ...] = ()
    values: Ints | None = None
    """Of a key that is a number, whose neighbouring values may tell a model something."""
    is_name: bool = False

    @staticmethod
    def by(key: Key | None, rows: Rows) -> "_Groups":
        if key is None:
            return _Groups("key", np.zeros((2, 0), np.int64))
        is_number = rows.inputs[key.columns[0]].dtype != pl.String
        values = key.values if is_number else None
        return _Groups("key", same_value(key.values), key.columns, values, key.is_name)

    def clear_gap(self, rows: Rows, groups: Ints, before: Ints) -> Gap | None:
        axes = [Axis(groups, False), *([] if self.values is None else [Axis(self.values, True)])]
        # A false alarm on a name costs only time, so even a few small entities count as their rows.
        is_entity = self.is_name and len(groups) <= FEW_ROWS * groups.max()
        gap = _gap_between(rows, groups, before, axes, by_row=is_entity)
        return _if_clear(gap, _ENTITY_MARGIN if is_entity else _MARGINS.get(self.kind, _MARGIN))


def infer_dependence(rows: Rows, orders_too: bool = True) -> Dependence:
    """Without `orders_too`, only groups are looked for."""
    with threadpool_limits(1, "blas"):  # So that no split depends on the number of cores.
        return _infer(rows, orders_too)


def _infer(rows: Rows, orders_too: bool) -> Dependence:
    """Groups are looked for first, so that a file that lists them in turn shows no false drift."""
    if len(rows) < _FEWEST_ROWS or not rows.seen.width:
        return Dependence()
    orders = rows.orders if orders_too else []
    key = _best_key(rows, rows.inputs.drop(order.column for order in orders))
    proposals = [_Groups(kind, links) for kind, links in _alike_rows(rows)]
    if rows.inputs.width:
        # Copies make any precise column look like a key, so only a name goes before them.
        place = 0 if key and key.is_name else 2
        proposals.insert(place, _Groups.by(key, rows))
    groups: Ints = np.arange(len(rows))
    checks, gap = [], 0
    for one in proposals:
        joined = linked(len(rows), one.links, same_value(groups + 1))
        checks.append(_check(one.kind, one.columns, one.clear_gap(rows, joined, groups)))
        # The key has passed the test alone, so it may add the few rows that the copies missed.
        is_sound = one.columns and np.bincount(joined).max() <= LARGEST_GROUP * len(rows)
        if checks[-1].found or is_sound:
            groups = joined
    key = key if any(check.found and check.kind == "key" for check in checks) else None

    for order in orders:
        found = _gap_in_time(rows, order.times, groups)
        checks.append(_check("time", (order.column,), _if_clear(found, _MARGINS["time"])))
        if checks[-1].found:  # Later rows bring whatever mix of known and new groups time brings.
            return Dependence(checks[-1:], order=order)
    if orders_too and not key and not any(order.is_followed for order in orders):
        stretches = _stretches(rows, groups)
        # A model cannot see the order of the file, so it gets no axis for that.
        found = _gap_between(rows, stretches.groups, groups, []) if stretches else None
        checks.append(_check("order", (), _if_clear(found, _MARGINS["order"])))
        if stretches and checks[-1].found:
            groups, gap = stretches.groups, stretches.gap
    if not any(check.found for check in checks):
        return Dependence(checks)
    if key is None:
        return Dependence(checks, groups, gap=gap)
    return Dependence(checks, groups, key.columns, key.is_name, names_of(rows.inputs, groups))


def _if_clear(gap: Gap | None, margin: float) -> Gap | None:
    return gap if gap and gap.is_clear(margin) else None


def _check(kind: DependenceKind, columns: tuple[str, ...], gap: Gap | None) -> DependenceCheck:
    if gap is None:
        return DependenceCheck(kind=kind, columns=list(columns))
    return DependenceCheck(kind=kind, columns=list(columns), found=True, hidden=gap.size / gap.loss)


def _best_key(rows: Rows, columns: pl.DataFrame) -> Key | None:
    """Of the proposed keys, the one that hides most of the loss."""
    sizes, alone = {}, np.arange(len(rows))
    for key in propose_keys(columns, rows.goals) if columns.width else ():
        proposal = _Groups.by(key, rows)
        if gap := proposal.clear_gap(rows, linked(len(rows), proposal.links), alone):
            # An entity's measurements find it about as well as its name, which is of more use.
            sizes[key] = gap.size * (1.15 if key.is_name else 1)
    return max(sizes, key=sizes.__getitem__, default=None)


def _alike_rows(rows: Rows) -> Iterator[tuple[DependenceKind, Ints]]:
    """Pairs of copies and of rows in one cluster. A large table is searched if a sample has any."""
    some = points.sample_rows(len(rows), rows.seen.width)
    sample = rows if len(some) == len(rows) else rows[some]
    if rows.inputs.width:
        exact, near = propose_copies(value_codes(rows.inputs[some]))
        if near.size and sample is not rows:
            (exact, near), some = propose_copies(value_codes(rows.inputs)), np.arange(len(rows))
        yield "copies", some[exact]
        yield "near copies", some[near]
    elif rows.views:
        yield "copies", coinciding(*rows.nearest[0])
    for at in range(len(rows.views)):
        links = propose_clusters(sample.points[at], *sample.nearest[at])
        if links.size and sample is not rows:
            links = propose_clusters(rows.points[at], *rows.nearest[at])
        yield "clusters", links


def _stretches(rows: Rows, groups: Ints) -> Stretches | None:
    """Each of `groups` goes whole into the stretch of its first row."""
    varied = rows.inputs.select(c.name for c in rows.inputs if not _only_numbers_rows(c))
    head = points.as_points(rows.seen.head(_ROWS_TO_TEST))
    if (found := propose_stretches(varied, rows.target, head)) is None:
        return None
    firsts = np.unique(groups, return_index=True)[1]
    return replace(found, groups=np.unique(found.groups[firsts], return_inverse=True)[1][groups])


def _gap_between(
    rows: Rows, groups: Ints, before: Ints, axes: list[Axis], by_row: bool = False
) -> Gap | None:
    """From holding out the groups of `before` to holding out these larger ones."""
    sizes, merges = np.bincount(groups), before.max() - groups.max()
    if min(2 * merges, len(sizes)) < FEWEST_GROUPS or sizes.max() > LARGEST_GROUP * len(groups):
        return None
    sample, at = _whole_units(rows, groups)
    folds = holdout.by_group(groups[at]), holdout.by_group(before[at])
    axes = [replace(axis, values=axis.values[at]) for axis in axes]
    return sample.model.gap(*folds, axes, np.arange(len(at)) if by_row else groups[at])


def _gap_in_time(rows: Rows, times: Floats, groups: Ints) -> Gap | None:
    """From holding out rows of any time to holding out the later ones."""
    # A large table is sampled in short stretches, so that neighbours stay neighbours.
    sample, at = _whole_units(rows, np.argsort(np.argsort(times, kind="stable")) // 50)
    times, groups = times[at], groups[at]
    forward = holdout.forward(times)
    if min(train.sum() for train, _ in forward) < _FEWEST_ROWS / 2:
        return None
    axes = [Axis(groups, False), Axis(times, True)]
    repeats = np.bincount(groups)[groups] > 1
    seen = np.concatenate(
        [np.isin(groups[later & repeats], groups[train]) for train, later in forward]
    )
    if seen.sum() > _PANEL * len(seen):
        axes.append(Axis(np.argsort(np.lexsort((times, groups))), True))
        groups = np.arange(len(groups))
    return sample.model.gap(forward, holdout.by_group(groups, 2), axes, groups)


def _whole_units(rows: Rows, units: Ints) -> tuple[Rows, Ints]:
    """About as many rows as the test needs, in whole units, and where they are among `rows`."""
    if len(rows) <= 1.5 * _ROWS_TO_TEST:
        return rows, np.arange(len(rows))
    generator, count = np.random.default_rng(0), units.max() + 1
    # Of a few large units, all are taken in part.
    share = max(_ROWS_TO_TEST / len(rows), min(1, 5 * FEWEST_GROUPS / count))
    at = np.flatnonzero(generator.permutation(count)[units] < share * count)
    at = np.sort(generator.permutation(at)[: 2 * _ROWS_TO_TEST])
    return rows[at], at


def _only_numbers_rows(column: pl.Series) -> bool:
    """Whether it has text or whole numbers that hardly repeat, as a row's own code has."""
    head = column.head(_ROWS_TO_TEST)
    if column.dtype != pl.String and not (column.dtype == pl.Float64 and (head % 1 == 0).all()):
        return False
    return _distinct(head) > 0.99 * len(head)


def _distinct(column: pl.Series) -> int:
    return column.head(_ROWS_TO_TEST).n_unique()
