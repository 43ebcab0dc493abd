"""A weighted average of networks, each with the encoder and target scale of its own fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from snugfit.data.encoding import Encoder
from snugfit.records.arrays import Floats
from snugfit.records.network import Fitted
from snugfit.records.objective import Objective
from snugfit.records.recipe import Recipe


@dataclass(frozen=True)
class TargetScale:
    """Networks learn a standardized number; their predictions are scaled back and bounded."""

    centre: float = 0.0
    scale: float = 1.0
    low: float = 0.0
    high: float = 1.0

    @staticmethod
    def learn(objective: Objective, targets: Floats, weights: Floats) -> "TargetScale":
        if objective.classes:
            return TargetScale()
        centre = float(np.average(targets, weights=weights))
        spread = float(np.sqrt(np.average((targets - centre) ** 2, weights=weights)))
        low, high = float(targets.min()), float(targets.max())
        return TargetScale(centre, spread or 1.0, 2 * low - high, 2 * high - low)

    def apply(self, targets: Floats) -> Floats:
        return (targets - self.centre) / self.scale

    def undo(self, predictions: Floats) -> Floats:
        return np.clip(predictions * self.scale + self.centre, self.low, self.high)


@dataclass(frozen=True, eq=False)
class Voter:
    recipe: Recipe
    fitted: Fitted
    share: float


@dataclass(frozen=True, eq=False)
class Committee:
    """The networks that read the same encoded inputs."""

    encoder: Encoder | None
    """`None` when the networks take the inputs as they are."""
    target_scale: TargetScale
    voters: list[Voter]


@dataclass(frozen=True, eq=False)
class Ensemble:
    objective: Objective
    committees: list[Committee]
    constant: Floats
    """The constant guess, which gets whatever share the voters leave."""

    @property
    def voters(self) -> list[Voter]:
        return [voter for committee in self.committees for voter in committee.voters]

    def predictions(self, inputs: Any) -> Floats:
        """`[rows, classes]` probabilities or `[rows, 1]` numbers."""
        rest = max(0.0, 1 - sum(voter.share for voter in self.voters))
        total = np.repeat(rest * self.constant, len(inputs), axis=0)
        for committee in self.committees:
            encoded = committee.encoder.encode(inputs) if committee.encoder else inputs
            for voter in committee.voters:
                own = self.objective.predictions(voter.fitted.outputs(encoded))
                total += voter.share * committee.target_scale.undo(own)
        return total
