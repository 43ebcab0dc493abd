"""A weighted average of networks, each with the encoder and target scale of its own fold."""

import math
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from snugfit.data.features import FeatureMatrix
from snugfit.model.member import EnsembleMember, Preprocessor
from snugfit.model.stacked import StackedEnsemble
from snugfit.records.arrays import Floats
from snugfit.records.network import Network
from snugfit.tasks import Task

_LEAST_ROWS_AT_ONCE, _MOST_ROWS_AT_ONCE = 1_000, 32_768
"""For each thread."""
_WORK_FOR_ENGINE = 3_000_000_000
"""From so many rows times weights, the compiled engine is worth the time to load it."""
_INPUTS_THAT_COUNT = 1_000
"""Of a layer. More are sparse, or so many that NumPy multiplies them as fast."""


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
        if not self.members or not isinstance(self.members[0].fitted, Network):
            return self.member_by_member(inputs)
        if len(inputs) * self._weights >= _WORK_FOR_ENGINE:
            from snugfit.training.compiled.inference import outputs

            return _on_all_cores(partial(self.member_by_member, outputs=outputs), inputs)
        if inputs.bags:
            return self.member_by_member(inputs)
        if len(inputs) >= 2 * _LEAST_ROWS_AT_ONCE:
            return _on_all_cores(self._stack_by_stack, inputs)
        return self._stack_by_stack(inputs)

    def stacked(self, features: int) -> StackedEnsemble:
        if not self._stacked:
            self._stacked.append(StackedEnsemble(self.task, self.members, self.constant, features))
        return self._stacked[0]

    def member_by_member(
        self, inputs: Any, outputs: Callable[[Any, Any], Floats] = lambda net, x: net.outputs(x)
    ) -> Floats:
        """As `predictions`, for members and inputs of any kind. `outputs` runs one network."""
        rest = max(0.0, 1 - sum(member.share for member in self.members))
        total = np.repeat(rest * self.constant, len(inputs), axis=0)
        for preprocessor, members in self.by_preprocessor().items():
            encoded = preprocessor.encode(inputs)
            for member in members:
                own = self.task.predictions(outputs(member.fitted, encoded))
                total += member.share * preprocessor.target_scale.undo(own)
        return total

    @cached_property
    def _weights(self) -> int:
        networks = [one.fitted for one in self.members if isinstance(one.fitted, Network)]
        return sum(weight[:_INPUTS_THAT_COUNT].size for net in networks for weight, _ in net.layers)

    def _stack_by_stack(self, inputs: FeatureMatrix) -> Floats:
        stacked, features = self.stacked(inputs.values.shape[1]), inputs.values.T
        step = stacked.rows_at_once
        if 0 < len(inputs) <= step:
            return stacked.predictions(np.ascontiguousarray(features), self.precise).T
        found = np.empty((len(inputs), self.constant.shape[1]))
        for at in range(0, len(inputs), step):
            rows = np.ascontiguousarray(features[:, at : at + step])
            found[at : at + step] = stacked.predictions(rows).T
        return found


def _on_all_cores(predict: Callable[[FeatureMatrix], Floats], inputs: FeatureMatrix) -> Floats:
    threads = os.cpu_count() or 1
    step = min(max(math.ceil(len(inputs) / threads), _LEAST_ROWS_AT_ONCE), _MOST_ROWS_AT_ONCE)
    parts = (inputs[at : at + step] for at in range(0, len(inputs), step))
    # A pool that outlived the call would not survive a fork.
    with threadpool_limits(1, "blas"), ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(predict, parts)))
