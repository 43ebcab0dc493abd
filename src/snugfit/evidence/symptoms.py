"""The rules that find a symptom, such as a validation loss that turns up, in two loss curves.

Every threshold is a ratio of losses, so units do not matter. docs/diagnosis.md lists the rules.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from statistics import median

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from snugfit.records.arrays import Floats
from snugfit.records.diagnosis import Symptom

FEWEST_EPOCHS = 3
MATERIAL = 0.02
"""A change matters only if it exceeds this share of the loss."""
NEGLIGIBLE = 0.01
"""It must also exceed this share of the whole fall in loss, which decides for a loss near 0."""
SLIGHT_GAIN = 0.08
"""A training loss that settles less than this share below the constant guess's is high."""
WIDE = 0.1
"""A wide gap exceeds this share of the validation loss, and of the whole fall in loss."""
LAST_PART = 0.8
"""A loss is still falling if it fell after this share of the run."""

_WINDOW_START = 0.9
"""A window ending at epoch `n` starts after `0.9 * n`. Curves bend faster early on."""
_STANDARD_ERRORS = 2.75
_NOISE_SAMPLE = 12
_CUBIC = 3
_OTHER_SCALE = 3.5
"""A training loss that starts at this multiple of the validation loss may be a sum, not a mean."""
_BAD_START, _PLUNGE = 10, 1.3
"""A loss that starts at 10 times its end began badly, and plunges while it falls 1.3-fold."""
_ZIGZAG_PER_DEVIATION = 0.47
"""What `_noise` would measure, before scaling, on Gaussian noise of standard deviation 1."""


@dataclass(frozen=True, eq=False)
class Trend:
    """A smoothed loss curve. Its `levels` are the medians of consecutive windows of epochs."""

    levels: Floats
    margins: Floats
    """How far noise alone may have moved each level."""
    ends: Floats
    """The share of the run that is done at the end of each window."""

    @staticmethod
    def of(losses: Floats) -> "Trend":
        ends = [len(losses)]
        while ends[0] > 1:
            ends.insert(0, int(ends[0] * _WINDOW_START))
        spans = list(pairwise([0, *ends]))
        listed = losses.tolist()  # On so few values, NumPy's median is ten times as slow.
        levels = np.array([median(listed[start:end]) for start, end in spans])
        late_noise = _noise(losses[len(losses) // 2 :])
        noises = [max(_noise(_around(losses, *span)), late_noise) for span in spans]
        errors = noises / np.sqrt(np.diff([0, *ends]))
        margins = _STANDARD_ERRORS * np.maximum(errors, _slow_noise(levels))
        return Trend(levels, margins, np.array(ends) / len(losses))

    @property
    def first(self) -> float:
        return float(self.levels[0])

    @property
    def last(self) -> float:
        return float(self.levels[-1])

    def lowest(self, by: float = 1.0) -> int:
        """The window with the lowest level plus margin, within the first `by` of the run."""
        return int(np.argmin((self.levels + self.margins)[self.ends <= by]))

    def change_since(self, window: int) -> float:
        """The change in level from that window to the last, or 0 if noise could explain it."""
        change = self.last - float(self.levels[window])
        return change if abs(change) > np.hypot(self.margins[window], self.margins[-1]) else 0.0

    def fall_after(self, share: float) -> float:
        """How far the end is below the lowest level within that first share of the run."""
        return -self.change_since(self.lowest(by=share))


def _around(losses: Floats, start: int, end: int) -> Floats:
    """A window and enough of its neighbours to measure noise, which changes as training goes."""
    return losses[max(min(start, len(losses) - _NOISE_SAMPLE), 0) : 2 * end + _NOISE_SAMPLE]


def _slow_noise(levels: Floats) -> float:
    """The noise that medians do not remove, as the late levels' scatter about a fitted cubic."""
    late = levels[len(levels) // 4 :][-_NOISE_SAMPLE:]
    if len(late) <= _CUBIC + 3:
        return 0.0
    places = np.arange(len(late))
    residuals = late - np.polynomial.Polynomial.fit(places, late, _CUBIC)(places)
    return float(np.sqrt(np.sum(residuals**2) / (len(late) - _CUBIC - 1)))


def _noise(values: Floats) -> float:
    """Estimate the noise's standard deviation from how far values stick out beyond both neighbours.

    A steady fall scores 0 however steep it is. The largest zigzags are left out: one is the
    curve's real turn, and others may be spikes.
    """
    if len(values) < 4:
        return 0.0
    before, after = values[:-2], values[2:]
    middles = np.maximum(
        np.minimum(before, after), np.minimum(np.maximum(before, after), values[1:-1])
    )
    zigzags = np.sort(np.abs(values[1:-1] - middles))
    return float(zigzags[: int(0.95 * len(zigzags))].mean()) / _ZIGZAG_PER_DEVIATION


@dataclass(frozen=True)
class Constant:
    """The constant guess's loss on each set of rows."""

    train: float
    validation: float
    both_known: bool
    """False if only one loss was given. It then fills both fields, and may come from either set."""


def symptom(
    train: Floats, validation: Floats, constant: Constant | None, regularized: bool
) -> Symptom:
    """What the curves show. `regularized` says that the training loss includes penalties."""
    if not np.isfinite(train).all():
        return "not-finite"
    if np.isnan(validation).all():
        return "no-validation-loss"
    if not np.isfinite(validation).all():
        return "not-finite"
    train, validation, constant = _rescaled(train, validation, constant)
    if _blown_up(train, validation, constant):
        return "blown-up"
    if len(train) < FEWEST_EPOCHS:
        return "too-short"
    factor = scale_factor(train, validation) if regularized else 1.0
    found = _Rules(Trend.of(train / factor), Trend.of(validation), constant, regularized).symptom()
    if found in ("still-falling", *_SETTLED) and (rise := _late_rise(validation)):
        return "both-rose" if _late_rise(train) / factor > rise / 2 else "turned-up"
    return "other-scales" if factor != 1 and found in ("wide-gap", *_SETTLED) else found


_SETTLED: tuple[Symptom, ...] = ("settled", "settled-high", "settled-unknown")


def scale_factor(train: Floats, validation: Floats) -> float:
    """The ratio of the two losses' scales if one seems to be a sum and the other a mean, or else 1.

    It is measured early in the run, when losses on the same scale would still be alike.
    """
    if min(train.min(), validation.min()) <= 0:
        return 1.0
    ratios = train / validation
    early = float(np.median(ratios[: max(2, len(ratios) // 4)]))
    is_above = early > _OTHER_SCALE and ratios.min() > 1.5
    is_below = ratios.max() < 1 / (2 * _OTHER_SCALE)
    return float(ratios[0]) if is_above or is_below else 1.0


def _late_rise(losses: Floats) -> float:
    """A rise within the last window, which the median hides; 0 unless it dwarfs earlier rises."""
    if (length := len(losses) - int(len(losses) * _WINDOW_START)) < 5:
        return 0.0
    smooth = np.median(sliding_window_view(losses[len(losses) // 3 :], 3), axis=1)
    rises = smooth[length:] - sliding_window_view(smooth, length + 1).min(axis=1)
    usual = max(2 * rises[:-length].max(), 5 * _noise(losses[len(losses) // 2 :]))
    return float(rises[-1]) if rises[-1] > max(usual, 2 * MATERIAL * smooth[-1]) else 0.0


def has_diverged(train: Floats, validation: Floats, constant: Constant) -> bool:
    """Whether the losses blew up or are not finite. It is much cheaper than `symptom`."""
    is_finite = np.isfinite(train).all() and np.isfinite(validation).all()
    return not is_finite or _blown_up(*_rescaled(train, validation, constant))


def _rescaled(
    train: Floats, validation: Floats, constant: Constant | None
) -> tuple[Floats, Floats, Constant | None]:
    """Scale the losses to about 1 so that nothing overflows, and shift negative ones above 0."""
    guesses = [constant.train, constant.validation] if constant else []
    losses = np.concatenate([train, validation, guesses])
    losses /= np.abs(losses).max() or 1.0
    if (lowest := losses.min()) < 0:
        losses += max(np.ptp(losses), -lowest) / 2 - lowest
    train, validation, rest = np.split(losses, [len(train), 2 * len(train)])
    return train, validation, constant and Constant(rest[0], rest[1], constant.both_known)


def _blown_up(train: Floats, validation: Floats, constant: Constant | None) -> bool:
    """Whether both losses doubled, or training ends at 1,000 times the constant guess's."""
    guess = max(constant.train, constant.validation) if constant else 0.0
    doubled = all(losses[-1] > 2 * max(losses[0], guess) for losses in (train, validation))
    return doubled or bool(train[-1] > 1000 * guess > 0)


@dataclass(frozen=True)
class _Rules:
    """The rules that read the two smoothed curves."""

    train: Trend
    validation: Trend
    constant: Constant | None
    regularized: bool

    def symptom(self) -> Symptom:
        """The symptom of the first rule that holds."""
        rules: tuple[tuple[Symptom, Callable[[], bool]], ...] = (
            ("training-at-constant", self._training_at_constant),
            ("blown-up", self._lost_what_it_learned),
            ("validation-at-constant", self._may_be_the_constant_guess),
            ("turned-up", self._turned_up),
            ("wide-gap", self._wide_gap),
            ("both-rose", self._both_rose),
            ("still-falling", self._still_falling),
            ("validation-at-constant", self._validation_at_constant),
            ("settled-high", self._settled_high),
            ("settled-unknown", self._settled_unknown),
        )
        return next((found for found, holds in rules if holds()), "settled")

    @property
    def _start(self) -> float:
        """The first training loss or, after a bad start, the one at the end of its plunge."""
        levels = self.train.levels
        if levels[0] < _BAD_START * levels[-1] or self.train.last < self.validation.last / 2:
            return self.train.first
        return float(levels[np.argmin(np.append(levels[:-1] > _PLUNGE * levels[1:], False))])

    @property
    def _learned(self) -> float:
        """The fall in training loss from the constant guess's, or else from the first epoch's."""
        start = self.constant.train if self.constant else self._start
        return max(start - self.train.last, 0.0)

    @property
    def _least_change(self) -> float:
        """The smallest change in validation loss that matters."""
        return max(MATERIAL * self.validation.last, NEGLIGIBLE * self._learned)

    @property
    def _rise(self) -> float:
        """How far the validation loss rose from its lowest level, or 0 if too little to matter."""
        rise = self.validation.change_since(self.validation.lowest())
        return rise if rise > self._least_change else 0.0

    def _training_at_constant(self) -> bool:
        if not self.constant or _beats(self.train, self.constant.train):
            return False
        inflated = self.regularized and self.train.last > (1 + MATERIAL) * self.constant.train
        return not (inflated and _beats(self.validation, self.constant.validation))

    def _validation_at_constant(self) -> bool:
        return bool(self.constant and not _beats(self.validation, self.constant.validation))

    def _may_be_the_constant_guess(self) -> bool:
        """Whether only one constant loss was given, and the validation loss settled on it."""
        if not self.constant or self.constant.both_known or self._still_falling():
            return False
        guess = self.constant.validation
        level = abs(self.validation.last - guess) <= MATERIAL * guess
        return level and self._rise < WIDE * guess and self.train.last > guess / 2

    def _lost_what_it_learned(self) -> bool:
        top = max(self.train.first, self.constant.train if self.constant else 0.0)
        lost = self.train.change_since(self.train.lowest())
        return self._rise > 0 and lost > max(top - self.train.last, top / 4)

    def _turned_up(self) -> bool:
        """The validation loss rose, and the training loss did not go with it."""
        turn = self.validation.lowest()
        fall = -self.train.change_since(turn)
        if self._rise > self.validation.last / 4:
            return fall > -self._rise / 4
        # A network that settles on the constant guess also passes the validation rows' own best
        # constant on its way. Only a training loss that goes on falling rules that out.
        if not self.constant and not self._kept_falling(turn):
            return False
        return self._rise > 0 and fall > MATERIAL * self.train.last

    def _kept_falling(self, turn: int) -> bool:
        deep_fall = self.train.last < (1 - WIDE) * self.train.levels[turn]
        return bool(deep_fall or self.train.fall_after(0.5) > MATERIAL * self.train.last)

    def _wide_gap(self) -> bool:
        """Whether the gap is wide, less the constant guess's gap, which comes from the rows."""
        own_gap = self.constant.validation - self.constant.train if self.constant else 0.0
        gap = self.validation.last - self.train.last - max(own_gap, 0.0)
        if gap <= max(WIDE * self.validation.last, WIDE * self._learned, self._gap_margin):
            return False
        if not self.constant and self.train.last > 0.75 * self.train.first:
            return False
        memorized = gap > self.train.last
        return memorized or (gap > self._learned / 2 and not self._still_falling())

    @property
    def _gap_margin(self) -> float:
        """The gap that noise could explain. That is never more than half the validation loss."""
        margin = float(np.hypot(self.train.margins[-1], self.validation.margins[-1]))
        return min(margin, self.validation.last / 2)

    def _both_rose(self) -> bool:
        return 0 < self._rise < 2 * self.train.change_since(self.validation.lowest())

    def _still_falling(self) -> bool:
        """Whether the validation loss fell late by enough to matter, or has hardly slowed."""
        whole_fall = -self.validation.change_since(0)
        steady = whole_fall > self._least_change and (
            self.validation.fall_after(0.5) > whole_fall / 4
            and self.train.fall_after(LAST_PART) > whole_fall / 10
        )
        return steady or self.validation.fall_after(LAST_PART) > self._least_change

    def _settled_high(self) -> bool:
        if not self.constant:
            return False
        high = not _beats(self.train, self.constant.train, SLIGHT_GAIN)
        if self.regularized:
            return high and not _beats(self.validation, self.constant.validation, SLIGHT_GAIN)
        return high

    def _settled_unknown(self) -> bool:
        """Without a constant guess, only a loss that has halved is taken for learning."""
        return not self.constant and self.train.last > self._start / 2


def _beats(trend: Trend, guess: float, share: float = MATERIAL) -> bool:
    """Whether the curve ends that share below the guess's loss, or further if it is noisy."""
    return bool(guess - trend.last > np.clip(trend.margins[-1], share * guess, WIDE * guess))
