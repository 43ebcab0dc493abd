"""A module as the training loop needs it, and the optimizer that moves it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from snugfit.records.network import Fitted
from snugfit.records.recipe import ADAM_EPSILON, Recipe
from snugfit.training.pytorch.losses import Loss
from snugfit.training.schedule import rate_factor


@dataclass(frozen=True, eq=False, kw_only=True)
class Learner:
    module: nn.Module
    """On its device, with its starting weights and the recipe's dropout rate."""
    loss: Loss
    weights: Sequence[Tensor]
    """What `l2` and `weight_decay` act on. The other parameters count as biases."""
    input_scales: Sequence[Tensor] = ()
    """These learn at a rate of their own, and decay, but carry no L2 penalty."""
    measured: Callable[[], Sequence[Tensor]]
    """The weights whose size is recorded."""
    snapshot: Callable[[], Fitted]
    """A copy of the weights as they are now, buffers included."""


class Stepper:
    """Adam or SGD with the recipe's schedule, L2 penalty and decoupled decay."""

    def __init__(self, learner: Learner, recipe: Recipe, steps: int) -> None:
        self._recipe, self._steps, self._step = recipe, steps, 0
        scales = self._scales = list(learner.input_scales)
        trained = [values for values in learner.module.parameters() if values.requires_grad]
        shared = [values for values in trained if not any(values is scale for scale in scales)]
        self._penalized = list(shared if recipe.penalize_bias else learner.weights)
        self._decayed = self._penalized + scales
        count = sum(values.numel() for values in self._penalized)
        self._l2 = recipe.l2 / max(count, 1) if recipe.l2_reduction == "mean" else recipe.l2

        groups = [{"params": shared, "pace": 1.0}]
        groups += [{"params": scales, "pace": recipe.input_scale}] if scales else []
        fused = all(values.is_floating_point() for values in trained)
        self._optimizer = (
            torch.optim.Adam(groups, betas=recipe.betas, eps=ADAM_EPSILON, fused=fused)
            if recipe.optimizer == "adam"
            else torch.optim.SGD(groups, momentum=recipe.momentum)
        )

    def descend(self, loss: Tensor) -> None:
        recipe = self._recipe
        cosine = recipe.schedule == "cosine"
        rate = recipe.lr * rate_factor(self._step, self._steps, recipe.warmup, cosine)
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["pace"]
        self._optimizer.zero_grad()
        loss.backward()  # type: ignore[no-untyped-call]
        if self._l2 or recipe.weight_decay or recipe.input_l1:
            self._regularize(rate)
        self._optimizer.step()
        self._step += 1

    @torch.no_grad()
    def _regularize(self, rate: float) -> None:
        """PyTorch's optimizers offer one of these or the other, and a recipe may have both."""
        for values in self._penalized if self._l2 else ():
            if values.grad is not None:
                values.grad.add_(values, alpha=2 * self._l2)
        for values in self._scales:
            if values.grad is not None:
                values.grad.add_(values.sign(), alpha=self._recipe.input_l1)
        for values in self._decayed if self._recipe.weight_decay else ():
            if values.grad is not None:
                values.mul_(1 - rate * self._recipe.weight_decay)
