"""The user's module and loss, as a `Problem` holds them."""

import math
import sys
from dataclasses import dataclass, replace
from typing import Any, Protocol

from snugfit.model.ensemble import TargetScale
from snugfit.model.module import FACTORY_NEEDED, ModuleForm
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.objective import Objective
from snugfit.training.protocol import Job, Trainer


class Yardstick(Protocol):
    """The part of an `Objective` that a user's loss function replaces."""

    def row_losses(self, predictions: Floats, targets: Floats) -> Floats: ...

    def constant_guess(self, targets: Floats, weights: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class OwnModule:
    form: ModuleForm
    factory: Any
    """In a loaded study this is `None` unless it was given again, and so is `loss`."""
    loss: Any

    def checked_loss(self) -> Any:
        """The loss function that the study was fitted with, or `None` for the usual one."""
        if self.form.loss_name and self.loss is None:
            raise SnugfitError(
                f"This study is judged by a loss function ({self.form.loss_name}), and snugfit "
                "stores no code. Give it again: --loss nets.py:NAME, or load(path, loss=...)."
            )
        if self.loss is not None and not self.form.loss_name:
            raise SnugfitError("This study was fitted with the usual loss. Leave yours out.")
        return self.loss

    def yardstick(self, usual: Objective) -> Yardstick:
        if (loss := self.checked_loss()) is None:
            return usual
        from snugfit.training.pytorch.devices import CPU
        from snugfit.training.pytorch.judging import OwnObjective
        from snugfit.training.pytorch.losses import OwnLoss

        own = OwnObjective(usual, OwnLoss.of(loss, CPU), self.form.output_shape)
        if not math.isclose(own.signature(), self.form.loss_signature, rel_tol=1e-4):
            raise SnugfitError(
                f"The loss must be the one that the study was fitted with ({self.form.loss_name}), "
                f"and {own.loss.name} gives other values."
            )
        return own

    def target_scale(self, usual: TargetScale) -> TargetScale:
        """Standardize only where the module's last layer can undo it, so that it stays plain."""
        if self.form.final_layer is not None:
            return usual
        if self.form.loss_name:  # Its outputs may be logarithms, so the targets do not bound them.
            return TargetScale(low=-sys.float_info.max, high=sys.float_info.max)
        return replace(usual, centre=0.0, scale=1.0)

    def trainer(self, device: str, typical: Job, trainings: int) -> Trainer:
        if self.factory is None:
            raise SnugfitError(FACTORY_NEEDED)
        from snugfit.training.pytorch.architecture import Architecture
        from snugfit.training.pytorch.devices import find_device
        from snugfit.training.pytorch.trainer import ModuleTrainer

        return ModuleTrainer(
            architecture=Architecture(self.factory),
            loss=self.checked_loss(),
            device=find_device(device),
            typical=typical,
            trainings=trainings,
        )
