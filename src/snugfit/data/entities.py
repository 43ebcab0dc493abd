"""Finds the rows that describe one customer, patient or machine, from the values alone.

A *key* is a column with many values, within each of which the target hardly ever varies: a model
could look the answer up. Where the target does vary, whole numbers may still be *codes*, whose
effect has nothing to do with their order.
"""

import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from snugfit.data.copies import chance_of_differing, find_copies, hardly_ever, value_codes
from snugfit.records.arrays import Floats, Ints, Mask

MANY_VALUES = 20
_FEW_ENTITIES = 10
_VARIATION, _VARIATION_WITH_ATTRIBUTES = 0.15, 0.35
"""How often the target may differ within a key's value, relative to rows drawn at random. More is
allowed when another column never varies within it, as a customer's age does not."""
_LARGEST_ENTITY = 0.25
"""A value that more of the rows hold, such as 0 or `unknown`, stands for no one entity."""
_COLUMNS_TO_PAIR = 8
_SAMPLE_ROWS, _SAMPLE_CELLS = 50_000, 5_000_000
_PEOPLE = "account|client|customer|device|household|member|patient|person|student|subject|user"
_IDENTIFIER = re.compile(rf"(.* )?(id|uuid|guid)( .*)?|({_PEOPLE}) ?(id|no|nr|number|code|key)?")


@dataclass(frozen=True, eq=False)
class Entities:
    groups: Ints
    """For each row, a number that the rows of one entity share."""
    key: tuple[str, ...]
    """The columns that name an entity; none if there are only copies."""
    has_near_copies: bool
    identifiers: tuple[str, ...]
    """Columns that do no more than name a group, and so say nothing of a new one."""

    @property
    def repeats(self) -> int:
        """How many rows are not the first of their group."""
        return len(self.groups) - len(np.unique(self.groups))


def find_entities(inputs: pl.DataFrame, target: pl.Series) -> Entities | None:
    """The rows that belong together, by a key or as copies; `None` if each stands alone."""
    if not inputs.width:
        return None
    rows = sample_rows(*inputs.shape)
    codes, targets = value_codes(inputs[rows]), value_codes(target[rows].to_frame())[:, 0]
    exact, near = find_copies(codes, targets)
    is_name = np.array([c.dtype == pl.String or is_named_like_identifier(c.name) for c in inputs])
    is_label = np.array([_is_label(column) for column in inputs[rows]])
    # Copies make any precise column look like a key, so each is counted once.
    once = _firsts(len(rows), exact)
    key = _label_key(codes[once], targets[once], np.flatnonzero(is_label), is_name)
    once = _firsts(len(rows), exact, near)
    key = key or _measured_key(codes[once], targets[once])
    if not key and not exact.size and not near.size:
        return None

    codes, exact, near = value_codes(inputs), rows[exact], rows[near]
    if len(rows) < inputs.height and (exact.size or near.size):
        exact, near = find_copies(codes, value_codes(target.to_frame())[:, 0])
    links = [exact, near, *([_same_value(_joined(codes[:, key]))] if key else [])]
    groups = _components(inputs.height, *links)
    if np.bincount(groups).max() > _LARGEST_ENTITY * len(groups):  # Near copies can form chains.
        groups, near = _components(inputs.height, exact, *links[2:]), near[:, :0]
    if len(np.unique(groups)) == len(groups):
        return None
    identifiers = [
        name
        for name, values, label in zip(inputs.columns, codes.T, is_label, strict=True)
        if label and _names_groups(values, groups)
    ]
    names = tuple(inputs.columns[at] for at in key)
    return Entities(groups, names, bool(near.size), tuple(identifiers))


def acts_as_code(column: pl.Series, target: pl.Series, has_classes: bool) -> bool:
    """Whether rows with one value have similar targets, and rows with the next value do not."""
    # A few common values, such as 0, must not speak for all the rest.
    nth = column.to_frame("value").select(pl.int_range(pl.len()).over("value")).to_series()
    kept = pl.DataFrame([column, target]).filter(nth < 2 * len(column) / max(column.n_unique(), 1))
    values, targets = value_codes(kept).T
    same, beside = _same_value(values), _next_value(values)
    if min(same.shape[1], beside.shape[1]) < MANY_VALUES:
        return False
    anywhere = np.array([np.arange(len(values)), np.random.default_rng(0).permutation(len(values))])
    within, between, at_random = (
        _distances(targets[pairs], has_classes) for pairs in (same, beside, anywhere)
    )
    jump = between.mean() - within.mean()
    error = np.sqrt(between.var() / len(between) + within.var() / len(within))
    return bool(jump > max(4 * error, 0.5 * (at_random.mean() - within.mean())))


def is_named_like_identifier(name: str) -> bool:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name)
    return bool(_IDENTIFIER.fullmatch(words.strip().lower()))


def sample_rows(rows: int, columns: int) -> Ints:
    """Enough of a table's rows to show a pattern, in random order."""
    most = np.clip(_SAMPLE_CELLS // max(columns, 1), 2_000, _SAMPLE_ROWS)
    return np.random.default_rng(0).permutation(rows)[:most]


def _is_label(column: pl.Series) -> bool:
    """Text, or whole numbers that are handed out rather than measured."""
    if column.dtype != pl.Float64:
        return column.dtype == pl.String
    values = column.drop_nulls().unique().to_numpy()
    if len(values) < _FEW_ENTITIES or (values % 1).any():
        return False
    return is_named_like_identifier(column.name) or bool(np.ptp(values) < 1.25 * len(values))


def _label_key(codes: Ints, targets: Ints, labels: Ints, is_name: Mask) -> list[int]:
    """The best key among the labels. A name is no measurement, whatever its order."""
    keys = [[int(at)] for at in labels]
    return _best_key(
        codes, targets, [k for k in keys if is_name[k[0]] or _is_jagged(codes, k, targets)]
    )


def _measured_key(codes: Ints, targets: Ints) -> list[int]:
    """A column or two, such as height and birthday, that most rows share with a few others."""
    repeated = np.array([int(np.sum(np.bincount(values)[1:] > 1)) for values in codes.T])
    enough = np.flatnonzero(repeated >= _FEW_ENTITIES)
    finest = np.sort(enough[np.argsort(-repeated[enough], kind="stable")[:_COLUMNS_TO_PAIR]])
    for keys in (enough[:, None].tolist(), list(map(list, combinations(finest.tolist(), 2)))):
        common = (k for k in keys if _share_repeated(_joined(codes[:, k])) > 0.5)
        if key := _best_key(codes, targets, [k for k in common if _is_jagged(codes, k, targets)]):
            return key
    return []


def _best_key(codes: Ints, targets: Ints, keys: list[list[int]]) -> list[int]:
    variations = [_variation(codes, key, targets, len(keys)) for key in keys]
    return keys[np.argmin(variations)] if np.isfinite(min(variations, default=np.inf)) else []


def _variation(codes: Ints, key: list[int], targets: Ints, tests: int) -> float:
    """How often the target differs within a value, relative to chance; infinite if it is no key."""
    values = _joined(codes[:, key])
    same = _same_value(values)
    entities, differing = len(np.unique(values[same[0]])), np.sum(np.not_equal(*targets[same]))
    expected = same.shape[1] * chance_of_differing(targets)
    if entities < _FEW_ENTITIES:
        return np.inf
    if not hardly_ever(differing, expected, _VARIATION_WITH_ATTRIBUTES, tests):
        return np.inf
    is_key = (entities >= MANY_VALUES and differing <= _VARIATION * expected) or any(
        np.mean(np.not_equal(*column[same])) < 0.05 * chance_of_differing(column)
        for column in np.delete(codes, key, axis=1).T
    )
    return float(differing / expected) if is_key else np.inf


def _is_jagged(codes: Ints, key: list[int], targets: Ints) -> bool:
    """A measurement that decides the target leaves neighbouring values alike. A key does not."""
    values = _joined(codes[:, key])
    same, beside = targets[_same_value(values)], targets[_next_value(values)]
    if not same.size or not beside.size:
        return False
    expected = same.shape[1] * np.mean(np.not_equal(*beside))
    spread = np.mean(_distances(beside, has_classes=False)) / (2 * np.var(targets))
    return hardly_ever(np.sum(np.not_equal(*same)), expected, 0.5) and spread > 0.15


def _share_repeated(values: Ints) -> float:
    return float(np.mean((np.bincount(values)[values] > 1) & (values > 0)))


def _joined(codes: Ints) -> Ints:
    """One code for the values of one or two columns; 0 where they name no entity."""
    both = codes[:, 0].astype(np.int64) * (int(codes[:, -1].max()) + 1) + codes[:, -1]
    _, values, counts = np.unique(both, return_inverse=True, return_counts=True)
    named = codes.all(axis=1) & (counts[values] <= _LARGEST_ENTITY * len(values))
    return np.where(named, values + 1, 0)


def _same_value(values: Ints) -> Ints:
    """`[2, pairs]`: each row with the next one that has its value."""
    order = np.argsort(values, kind="stable")
    pairs = np.array([order[:-1], order[1:]])
    return pairs[:, np.equal(*values[pairs]) & (values[pairs[0]] > 0)]


def _next_value(values: Ints) -> Ints:
    """`[2, pairs]`: each row with one that has the next higher value."""
    order = np.argsort(values, kind="stable")[np.sum(values == 0) :]
    _, starts, runs, sizes = np.unique(values[order], True, True, True)
    places = np.flatnonzero(runs < len(starts) - 1)
    following = runs[places] + 1
    return np.array([order[places], order[starts[following] + places % sizes[following]]])


def _distances(pairs: Ints, has_classes: bool) -> Floats:
    """Between the targets of `[2, pairs]`, as ranks."""
    steps = pairs[0].astype(float) - pairs[1]
    return np.asarray((steps != 0) * 1.0 if has_classes else steps**2)


def _names_groups(values: Ints, groups: Ints) -> bool:
    same = _same_value(_joined(values[:, None]))
    return same.shape[1] >= _FEW_ENTITIES and bool(np.mean(np.equal(*groups[same])) > 0.95)


def _firsts(rows: int, *links: Ints) -> Ints:
    """One row of each set of linked rows."""
    return np.sort(np.unique(_components(rows, *links), return_index=True)[1])


def _components(rows: int, *links: Ints) -> Ints:
    """A number for each row, shared by the rows that the `[2, pairs]` of `links` connect."""
    pairs = np.hstack(links)
    if not pairs.size:
        return np.arange(rows)
    from scipy.sparse import coo_array, csgraph  # Slow to import, and most tables need none.

    graph = coo_array((np.ones(pairs.shape[1]), tuple(pairs)), (rows, rows))
    return np.asarray(csgraph.connected_components(graph, directed=False)[1], np.int64)
