"""Moving a regularizer's strength, for both searches."""

import math

from snugfit.study.trials import Trial

STRENGTHS = ("l2", "weight_decay", "dropout")
_MOST_SHRINK_PER_STEP = 0.1


def scaled(name: str, value: float, factor: float, lr: float) -> float:
    """A strength times a factor, rounded to two digits and kept within what can train."""
    if name == "dropout":  # Scaling the odds keeps the rate below 1.
        odds = factor * value / (1 - value)
        return min(max(round(odds / (1 + odds), 2), 0.01), 0.9)
    most = _MOST_SHRINK_PER_STEP / lr if name == "weight_decay" else math.inf
    return float(f"{min(value * factor, most):.2g}")


def overfits(trial: Trial) -> bool:
    return trial.diagnosis.verdict == "overfitting"
