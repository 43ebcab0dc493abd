"""What has changed since a model was shipped: its loss, and the columns that it leans on."""

import math
from collections.abc import Sequence
from dataclasses import astuple
from typing import Any

import numpy as np
from scipy.special import chdtrc

from snugfit.data.columns.base import UNLISTED, Column
from snugfit.data.features import FeatureMatrix, Features
from snugfit.evidence.intervals import Sample
from snugfit.model.explain import typical_row
from snugfit.records.arrays import Floats
from snugfit.records.evaluation import Distribution, Drift, Figure, Reference, Standing
from snugfit.records.summary import Importance, Interval, weighty

_MOST_COLUMNS, _BINS = 30, 10
_SIGNIFICANCE, _LEAST_SHARE = 0.01, 0.05


def figure_for(reference: Reference, known_share: float) -> Figure:
    """The figure for rows of which this share has a key that training saw."""
    if reference.known is None or not known_share:
        return reference.figure
    unseen, known = reference.figure, reference.known

    def mixed(one: Any, other: Any) -> Any:
        return None if None in (one, other) else one + known_share * (other - one)

    loss = Interval(*map(mixed, astuple(unseen.loss), astuple(known.loss)))
    rows, margin = round(mixed(unseen.rows, known.rows)), mixed(unseen.margin, known.margin)
    return Figure(loss, rows, unseen.source, margin)


def against(figure: Figure, sample: Sample, losses: Floats) -> tuple[Interval, Standing | None]:
    """The change from a shipped figure to the mean of other rows' losses, and what it shows.

    The two are independent, so the distances to their intervals' ends add as squares.
    """
    before, now = figure.loss, sample.within_periods().loss_interval(losses)
    change = now.estimate - before.estimate
    if before.low is None or before.high is None or now.low is None or now.high is None:
        return Interval(change, None, None), None
    below, above = before.estimate - before.low, max(before.high - before.estimate, figure.margin)
    # Few rows often lack the rare large losses, and then their own interval is too narrow.
    least = below * math.sqrt(figure.rows / len(losses))
    low = change - math.hypot(now.estimate - now.low, above)
    high = change + math.hypot(max(now.high - now.estimate, least), below)
    return Interval(change, low, high), "worse" if low > 0 else "better" if high < 0 else "holds"


def distributions(
    features: Features, rows: FeatureMatrix, importance: Sequence[Importance]
) -> list[Distribution]:
    """Of the columns that matter most, in these training rows. Free text has none."""
    found, typical = [], typical_row(features, rows)
    for one in weighty(importance)[:_MOST_COLUMNS]:
        at, column = features.placed[features.names.index(one.column)]
        values = rows.values[:, at]
        if not column.is_bag and len(filled := values[~np.isnan(values)]):
            edges = np.unique(np.quantile(filled, np.linspace(0, 1, _BINS + 1), method="nearest"))
            found.append(
                Distribution(
                    **vars(one),
                    typical=_shown(column, typical[at]),
                    edges=edges.tolist(),
                    counts=_counts(values, edges.tolist()),
                )
            )
    return found


def moved(features: Features, rows: FeatureMatrix, before: Sequence[Distribution]) -> list[Drift]:
    """The columns that a chi-squared test finds changed, by their change times their importance."""
    found, typical = [], typical_row(features, rows)
    for old in before:
        at, column = features.placed[features.names.index(old.column)]
        counts = np.array([old.counts, _counts(rows.values[:, at], old.edges)], float)
        counts = counts[:, counts.any(axis=0)]
        expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
        chance = chdtrc(counts.shape[1] - 1, np.sum((counts - expected) ** 2 / expected))
        share = float(np.ptp(counts / counts.sum(axis=1, keepdims=True), axis=0).sum() / 2)
        if chance < _SIGNIFICANCE / len(before) and share > _LEAST_SHARE:
            ends = [] if column.is_listed else _ranges(old, rows.values[:, at])
            found.append(
                Drift(
                    column=old.column,
                    share=share,
                    loss_increase=old.loss_increase,
                    typical_before=old.typical,
                    typical_now=_shown(column, typical[at]),
                    ranges=[_shown(column, end) for end in ends],
                )
            )
    return sorted(found, key=lambda one: -one.share * one.loss_increase)


def _ranges(old: Distribution, values: Floats) -> list[float]:
    """As in `Drift`. Each training row stands at the decile below it, so half a step is added."""
    before, now = np.repeat(old.edges, old.counts[1:-1]), values[~np.isnan(values)]
    parts = [(before, [0.15, 0.95]), (now, [0.1, 0.9])] if len(now) else []
    return [end for part, at in parts for end in np.quantile(part, at, method="nearest").tolist()]


def _counts(values: Floats, edges: list[float]) -> list[int]:
    bins = np.where(np.isnan(values), len(edges) + 1, np.searchsorted(edges, values, side="right"))
    return list(map(int, np.bincount(bins, minlength=len(edges) + 2)))


def _shown(column: Column, feature: float) -> float | str | None:
    is_unknown = math.isnan(feature) or (column.is_listed and feature == UNLISTED)
    return None if is_unknown else column.shown(feature)
