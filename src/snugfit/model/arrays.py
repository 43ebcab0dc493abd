"""Runs a model whose task is `Arrays`: for its answers, or for each row's scores.

PyTorch loads only when a step needs it.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from snugfit.model.member import EnsembleMember
from snugfit.model.module import FACTORY_NEEDED
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.tasks import Arrays

if TYPE_CHECKING:
    from snugfit.torch.arrays.loss import ArrayLoss
    from snugfit.torch.data import Batch


@dataclass(frozen=True, eq=False)
class ArrayModel:
    """Its raw outputs are the mean of its members'.

    `inputs` are a table's features, with `targets` beside them, or rows that bring their own.
    """

    task: Arrays
    members: Sequence[EnsembleMember]
    function: Any = None
    """The user's loss."""

    def answers(self, chunks: Iterable[Any], as_probabilities: bool = False) -> Any:
        from snugfit.torch.arrays.loss import joined
        from snugfit.torch.devices import mapped

        loss = self._loss()
        outputs = (raw for inputs in chunks for raw, _ in self._outputs(inputs, None))
        return joined(
            [mapped(lambda z: z.cpu(), loss.answers(raw, as_probabilities)) for raw in outputs]
        )

    def columns(self, inputs: Any) -> list[pl.Series]:
        """The answers' values in order, as `prediction`, `prediction_1` and so on."""
        from snugfit.torch.data import arrays_in

        parts = (part for part in arrays_in(self.answers([inputs])) if len(part) == len(inputs))
        values = np.hstack([part.reshape(len(part), -1) for part in parts]).T
        return [
            pl.Series(f"prediction_{at}".removesuffix("_0"), one) for at, one in enumerate(values)
        ]

    def scores(self, inputs: Any, targets: Floats | None) -> Floats:
        loss = self._loss()
        return np.vstack(
            [loss.scores(*each) for each in self._outputs(inputs, targets, self.task.rows_to_judge)]
        )

    def judged(self, constant: Floats, inputs: Any, targets: Floats) -> Floats:
        """Each row's scores, and after them those of the constant guess."""
        return np.hstack(
            [self.scores(inputs, targets), self.constant_scores(constant, inputs, targets)]
        )

    def constant_scores(self, constant: Floats, inputs: Any, targets: Floats) -> Floats:
        from snugfit.torch.arrays.constant import ConstantOutputs

        guess = ConstantOutputs.under(self._loss())
        return np.vstack([guess.scores(constant, *each) for each in self._outputs(inputs, targets)])

    def best_constant(self, inputs: Any, targets: Floats) -> Floats:
        from snugfit.torch.arrays.constant import ConstantOutputs

        in_halves = min(self.task.rows_at_once, (len(targets) + 1) // 2)
        return ConstantOutputs.under(self._loss()).best(self._outputs(inputs, targets, in_halves))

    def _outputs(
        self, inputs: Any, targets: Floats | None, at_once: int = 0
    ) -> Iterator[tuple[Any, "Batch"]]:
        from snugfit.torch.arrays.loss import averaged
        from snugfit.torch.fitted import FittedModule

        each = []
        for member in self.members:
            if not isinstance(member.fitted, FittedModule):
                raise SnugfitError(FACTORY_NEEDED)
            rows = with_targets(member.preprocessor.encode(inputs), targets)
            each.append(member.fitted.answers(rows, self.task, at_once or self.task.rows_at_once))
        for answers in zip(*each, strict=True):
            yield averaged([raw for raw, _ in answers]), answers[0][1]

    def _loss(self) -> "ArrayLoss":
        from snugfit.torch.arrays.loss import ArrayLoss
        from snugfit.torch.losses import OwnLoss

        device = getattr(self.members[0].fitted, "device", None)
        return ArrayLoss(self.task, self.function and OwnLoss.of(self.function, device))


def with_targets(inputs: Any, targets: Floats | None) -> Any:
    """A table's encoded inputs as rows that bring their targets, as all other rows do."""
    from snugfit.torch.data import Columns, Rows

    return (
        inputs
        if targets is None or isinstance(inputs, Rows)
        else Rows.of(Columns((inputs, targets)))
    )
