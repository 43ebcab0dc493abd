"""A weighted average of networks, each with the encoder and target scale of its own fold."""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from snugfit.model.member import EnsembleMember, Preprocessor
from snugfit.model.stacked import StackedEnsemble
from snugfit.records.arrays import Floats
from snugfit.records.network import Network
from snugfit.tasks import Task

_ROWS_FOR_THREADS = 2_000


@dataclass(frozen=True, eq=False)
class Ensemble:
    task: Task
    members: list[EnsembleMember]
    constant: Floats
    """The constant guess, which gets whatever share the members leave."""
    precise: bool = False
    """Predict small batches in float64. In float32, a row's last digits depend on its batch."""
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
            self._stacked.append(StackedEnsemble(self.task, self.members, self.constant, features))
        return self._stacked[0]

    def member_by_member(self, inputs: Any) -> Floats:
        """As `predictions`, but slower. It also serves modules, free text and sparse matrices."""
        rest = max(0.0, 1 - sum(member.share for member in self.members))
        total = np.repeat(rest * self.constant, len(inputs), axis=0)
        for preprocessor, members in self.by_preprocessor().items():
            encoded = preprocessor.encode(inputs)
            for member in members:
                own = self.task.predictions(member.fitted.outputs(encoded))
                total += member.share * preprocessor.target_scale.undo(own)
        return total
