"""Proposes keys: a column, or two, whose value a model could look the target up by."""

import re
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import polars as pl

from snugfit.data.dependence.holdout import STANDARD_ERRORS
from snugfit.data.dependence.links import same_value, value_codes
from snugfit.data.dependence.points import sample_rows
from snugfit.records.arrays import Floats, Ints

MANY_VALUES = 20
FEWEST_GROUPS = 10
LARGEST_GROUP = 0.25
"""A value that more of the rows hold, such as 0 or `unknown`, stands for no one entity."""
_MOST_KEYS, _COLUMNS_TO_PAIR = 2, 6
FEW_ROWS = 30
"""An entity has about so many rows at most, unless it is named as one or there are many."""
_SMALL_TABLE = 1_500
"""So few rows are quick to test, and too few to screen."""
_BEYOND_CHANCE = 3
"""Two columns name an entity when rows match in both this many times as often as by chance."""
_PEOPLE = "account|client|customer|device|household|member|patient|person|student|subject|user"
_IDENTIFIER = re.compile(rf"(.* )?(id|uuid|guid)( .*)?|({_PEOPLE}) ?(id|no|nr|number|code|key)?")


@dataclass(frozen=True, eq=False)
class Key:
    columns: tuple[str, ...]
    values: Ints
    """For each row, a code in the order of the values; 0 where they name no entity."""
    is_name: bool
    """Whether it is handed out, not measured, so that equal values mean the same entity."""


def propose_keys(inputs: pl.DataFrame, goals: Floats) -> list[Key]:
    """The few keys within whose values the target varies least, beside the values next to them."""
    rows = sample_rows(*inputs.shape)
    codes, goals = value_codes(inputs[rows]), goals[rows]
    repeated = np.array([np.sum(np.bincount(values)[1:] > 1) for values in codes.T], int)
    enough = np.flatnonzero(repeated >= FEWEST_GROUPS)
    finest = np.sort(enough[np.argsort(-repeated[enough], kind="stable")[:_COLUMNS_TO_PAIR]])
    pairs = [pair for pair in combinations(finest, 2) if _match_beyond_chance(codes[:, pair])]
    found: dict[bool, dict[tuple[str, ...], float]] = {True: {}, False: {}}
    for key in [*((at,) for at in enough), *pairs]:
        names, values = tuple(inputs.columns[at] for at in key), _joined(codes[:, key])
        is_identifier = is_named_like_identifier(names[0])
        is_coarse = len(key) == 1 and repeated[key] < MANY_VALUES and not is_identifier
        if is_coarse and len(inputs) > FEW_ROWS * repeated[key]:
            continue
        named = len(key) == 1 and _is_name(inputs[names[0]])
        # Neighbouring names may be alike, as the numbers of one clinic's patients are.
        is_text = named and (is_identifier or inputs[names[0]].dtype == pl.String)
        _, jump, error = _jump(_shuffled(values) if is_text else values, goals)
        likeness = jump / error
        may_be_key = likeness > STANDARD_ERRORS or (len(key) == 1 and len(inputs) <= _SMALL_TABLE)
        if may_be_key and (named or _describes_entity(values, codes, key)):
            found[named][names] = likeness
    return [
        Key(names, _joined(value_codes(inputs.select(names))), named)
        for named, keys in found.items()
        for names in sorted(keys, key=keys.__getitem__)[-_MOST_KEYS:]
    ]


def names_of(inputs: pl.DataFrame, groups: Ints) -> tuple[str, ...]:
    """The columns that do no more than name a group, and so say nothing of a new one."""
    names = inputs.select(column.name for column in inputs if _is_name(column, rarest=0))
    return tuple(
        name
        for name, values in zip(names.columns, value_codes(names).T, strict=True)
        if _is_constant_within(groups, _joined(values[:, None]))
    )


def acts_as_code(column: pl.Series, goals: Floats) -> bool:
    """Whether rows with one value have similar targets, and rows with the next value do not."""
    # A few common values, such as 0, must not speak for all the rest.
    nth = column.to_frame("value").select(pl.int_range(pl.len()).over("value")).to_series()
    kept = (nth < 2 * len(column) / max(column.n_unique(), 1)).to_numpy()
    within, jump, error = _jump(value_codes(column.to_frame())[kept, 0], goals[kept])
    at_random = 2 * goals[kept].var(axis=0).sum()
    return bool(jump > max(4 * error, (at_random - within) / 2))


def is_named_like_identifier(name: str) -> bool:
    return bool(_IDENTIFIER.fullmatch(words_of(name)))


def words_of(name: str) -> str:
    """A column's name in lower case, with spaces between its words: `saleYear` is `sale year`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", name).strip().lower()


def _is_name(column: pl.Series, rarest: float = 0.02) -> bool:
    """Whether it is text, or whole numbers that a new entity would not share by coincidence.

    Those count up from a round number, have their few rows together in the file, or take up less
    than the share `rarest` of their range.
    """
    if column.dtype != pl.Float64:
        return column.dtype == pl.String
    if (column.head(1_000) % 1 != 0).any():  # This spares most measurements the search below.
        return False
    values = column.drop_nulls().unique().to_numpy()
    if len(values) < FEWEST_GROUPS or (values % 1).any():
        return False
    taken = len(values) / (np.ptp(values) + 1)
    in_turn = taken > 0.8 and values.min() % 100 <= 1
    in_turn |= column.rle().len() == len(values) < len(column) <= FEW_ROWS * len(values)
    return is_named_like_identifier(column.name) or in_turn or taken < rarest


def _jump(values: Ints, goals: Floats) -> tuple[float, float, float]:
    """How much the target varies within a value, how much more from one value to the next, and the
    standard error of that excess. A measurement has little excess, and a key has much."""
    same, beside = same_value(values), _next_value(values)
    if min(same.shape[1], beside.shape[1]) < FEWEST_GROUPS:
        return 0.0, 0.0, np.inf
    within, between = (np.sum(np.subtract(*goals[pairs]) ** 2, axis=1) for pairs in (same, beside))
    # All the pairs across one step between values rest on that one step, as a threshold's do.
    pulls = np.bincount(values[beside[0]], between - between.mean()) / len(between)
    error = np.sqrt(pulls @ pulls + within.var() / len(within))
    return within.mean(), between.mean() - within.mean(), max(error, 1e-12)


def _shuffled(values: Ints) -> Ints:
    """The same groups under codes in another order."""
    return np.where(values, np.random.default_rng(0).permutation(values.max() + 1)[values] + 1, 0)


def _describes_entity(values: Ints, codes: Ints, key: tuple[int, ...]) -> bool:
    """Whether few rows share a measurement, or those that do also share another, such as an age."""
    if np.count_nonzero(values) <= FEW_ROWS / 2 * len(np.unique(values)):
        return True
    others = np.delete(codes, key, axis=1).T
    return any(_is_constant_within(other, values) for other in others)


def _is_constant_within(values: Ints, groups: Ints) -> bool:
    """Whether rows of one group, other than group 0, differ far less often than random rows do."""
    same = same_value(groups)
    at_random = 1 - np.sum((np.bincount(values) / len(values)) ** 2)
    differ = np.sum(np.not_equal(*values[same]))
    return bool(same.shape[1] >= FEWEST_GROUPS and differ < 0.05 * at_random * same.shape[1])


def _match_beyond_chance(codes: Ints) -> bool:
    def matches(values: Ints) -> float:
        counts = np.bincount(values)[1:].astype(float)
        return float(counts @ (counts - 1)) / len(values) ** 2

    chance = matches(codes[:, 0]) * matches(codes[:, 1])
    return matches(_joined(codes)) > _BEYOND_CHANCE * chance


def _joined(codes: Ints) -> Ints:
    """One code for the values of one or two columns; 0 where they name no entity."""
    values = codes[:, 0].astype(np.int64)
    if codes.shape[1] > 1:
        both = values * (int(codes[:, 1].max()) + 1) + codes[:, 1]
        values = np.unique(both, return_inverse=True)[1] + 1
    is_named = codes.all(axis=1) & (np.bincount(values)[values] <= LARGEST_GROUP * len(values))
    return np.where(is_named, values, 0)


def _next_value(values: Ints) -> Ints:
    """`[2, pairs]`: each row with one that has the next higher value."""
    order = np.argsort(values, kind="stable")[np.sum(values == 0) :]
    _, starts, runs, sizes = np.unique(values[order], True, True, True)
    places = np.flatnonzero(runs < len(starts) - 1)
    following = runs[places] + 1
    return np.array([order[places], order[starts[following] + places % sizes[following]]])
