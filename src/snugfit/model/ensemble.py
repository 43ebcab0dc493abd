"""A weighted average of networks, each with the encoder and target scale of its own fold."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from snugfit.data.encoding import Encoder
from snugfit.data.target_encoding import TargetEncoder, with_effects
from snugfit.model.stacked import StackedEnsemble
from snugfit.records.arrays import Floats
from snugfit.records.inputs import with_sparse
from snugfit.records.network import Fitted, Network
from snugfit.records.recipe import Recipe
from snugfit.tasks import TargetScale, Task

_ROWS_FOR_THREADS = 2_000


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """What was learned from one fold's training rows before any network saw them."""

    encoder: Encoder | None
    """`None` when the networks take the inputs as they are."""
    target_scale: TargetScale
    effects: TargetEncoder | None = None
    has_lookups: bool = False
    """Whether each term of the effects is an input too."""

    def encode(self, inputs: Any, own_effects: Floats | None = None) -> Any:
        """A `FeatureMatrix` as a network's inputs. Training rows bring their `own_effects`."""
        if self.encoder is None:
            return inputs
        if self.effects is None:
            return self.encoder.encode(inputs.values)
        added = self.effects.columns(inputs) if own_effects is None else own_effects
        encoded = self.encoder.encode(with_effects(inputs, added))
        return with_sparse(encoded, self.effects.blocks(inputs)) if self.has_lookups else encoded


@dataclass(frozen=True, eq=False)
class EnsembleMember:
    preprocessor: Preprocessor
    recipe: Recipe
    fitted: Fitted
    share: float


@dataclass(frozen=True, eq=False)
class Ensemble:
    task: Task
    members: list[EnsembleMember]
    constant: Floats
    """The constant guess, which gets whatever share the members leave."""
    precise: bool = False
    """Take a few rows in float64, since float32 rounds a row by its place in the batch."""
    _stacked: list[StackedEnsemble] = field(init=False, default_factory=list, repr=False)

    def by_preprocessor(self) -> dict[Preprocessor, list[EnsembleMember]]:
        groups: dict[Preprocessor, list[EnsembleMember]] = {}
        for member in self.members:
            groups.setdefault(member.preprocessor, []).append(member)
        return groups

    def predictions(self, inputs: Any) -> Floats:
        """`[rows, classes]` probabilities or `[rows, 1]` numbers."""
        if not self.members or not isinstance(self.members[0].fitted, Network) or inputs.bags:
            return self.member_by_member(inputs)
        stacked, features = self.stacked(inputs.values.shape[1]), inputs.values.T
        step = stacked.rows_at_once
        if 0 < len(inputs) <= step:
            return stacked.predictions(np.ascontiguousarray(features), self.precise).T
        found = np.empty((len(inputs), self.constant.shape[1]))

        def fill(starts: range) -> None:
            for at in starts:
                rows = np.ascontiguousarray(features[:, at : at + step])
                found[at : at + step] = stacked.predictions(rows).T

        starts, threads = range(0, len(inputs), step), os.cpu_count() or 1
        if len(inputs) < _ROWS_FOR_THREADS:
            fill(starts)
            return found
        # A pool that outlived the call would not survive a fork.
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
            list(pool.map(fill, (starts[at::threads] for at in range(threads))))
        return found

    def stacked(self, features: int) -> StackedEnsemble:
        if not self._stacked:
            self._stacked.append(StackedEnsemble(self, features))
        return self._stacked[0]

    def member_by_member(self, inputs: Any) -> Floats:
        """The same for any members and inputs: modules, text and sparse matrices too."""
        rest = max(0.0, 1 - sum(member.share for member in self.members))
        total = np.repeat(rest * self.constant, len(inputs), axis=0)
        for preprocessor, members in self.by_preprocessor().items():
            encoded = preprocessor.encode(inputs)
            for member in members:
                own = self.task.predictions(member.fitted.outputs(encoded))
                total += member.share * preprocessor.target_scale.undo(own)
        return total
