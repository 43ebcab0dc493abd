"""A module's steps: the optimizer, the penalties and the moving average of the weights."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from snugfit.records.network import Fitted
from snugfit.records.recipe import ADAM_EPSILON, Recipe
from snugfit.torch.devices import widened
from snugfit.torch.losses import TorchLoss
from snugfit.training.schedule import MUON_SIZE, NEWTON_SCHULZ, average_share, rate_factor

_FIRST_LOSS_SCALE = 1024.0
"""PyTorch starts 64 times higher, and skips steps until that fits. A short run has few to spare."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Learner:
    """A module with its loss, and the parameters that each regularizer acts on."""

    module: nn.Module
    """On its device, with its starting weights and the recipe's dropout rate."""
    loss: TorchLoss
    weights: Sequence[Tensor]
    """What `l2` and `weight_decay` act on. The other parameters count as biases."""
    frozen: Sequence[nn.Module] = ()
    """These stay in eval mode."""
    input_scales: Sequence[Tensor] = ()
    """These learn at a rate of their own, and decay, but carry no L2 penalty."""
    hidden_matrices: Sequence[Tensor] = ()
    """What Muon acts on, if the recipe has it."""
    measured: Callable[[], Sequence[Tensor]]
    """The weights whose size is recorded."""
    snapshot: Callable[[], Fitted]
    """A copy of the weights as they are now, buffers included."""


class Stepper:
    """The recipe's optimizer, with its schedule, L2 penalty and decoupled decay.

    It steps `masters`. Those are the trained parameters themselves, or float32 copies of any in
    half precision, where a small step would round to nothing.
    """

    def __init__(self, learner: Learner, recipe: Recipe, steps: int) -> None:
        self._recipe, self._steps, self._step = recipe, steps, 0
        own = [values for values in learner.module.parameters() if values.requires_grad]
        self._copies: dict[Tensor, Tensor] = {
            values: values.detach().float() for values in own if widened(values) is not values
        }
        self.masters: dict[Tensor, Tensor] = {
            values: self._copies.get(values, values) for values in own
        }
        # Small gradients vanish in float16, unless the loss is scaled up for the backward pass.
        has_float16 = any(values.dtype == torch.float16 for values in own)
        self._scaler = torch.GradScaler(own[0].device.type, _FIRST_LOSS_SCALE, enabled=has_float16)

        scales, trained = list(learner.input_scales), list(self.masters.values())
        shared = [values for values in trained if not any(values is scale for scale in scales)]
        weights = [self._copies.get(values, values) for values in learner.weights]
        self._scales, self._penalized = scales, shared if recipe.penalize_bias else weights
        self._decayed = self._penalized + scales
        count = sum(values.numel() for values in self._penalized)
        self._l2 = recipe.l2 / max(count, 1) if recipe.l2_reduction == "mean" else recipe.l2
        is_anchored = recipe.l2 and recipe.l2_toward == "start"
        self._anchors = {
            values: values.detach().clone() for values in self._penalized if is_anchored
        }

        muon = learner.hidden_matrices if recipe.optimizer == "muon" else ()
        self._momenta = {matrix: torch.zeros_like(matrix) for matrix in muon}
        groups = [{"params": [one for one in shared if one not in self._momenta], "pace": 1.0}]
        groups += [{"params": scales, "pace": recipe.input_scale}] if scales else []
        fused = all(values.is_floating_point() for values in trained)
        self._optimizer = (
            torch.optim.Adam(groups, betas=recipe.betas, eps=ADAM_EPSILON, fused=fused)
            if recipe.optimizer != "sgd"
            else torch.optim.SGD(groups, momentum=recipe.momentum)
        )

    def descend(self, loss: Tensor) -> None:
        recipe = self._recipe
        cosine = recipe.schedule == "cosine"
        rate = recipe.lr * rate_factor(self._step, self._steps, recipe.warmup, cosine)
        for group in self._optimizer.param_groups:
            group["lr"] = rate * group["pace"]
        self._find_gradients(loss)
        if self._l2 or recipe.weight_decay or recipe.input_l1:
            self._regularize(rate)
        self._scaler.step(self._optimizer)
        self._scaler.update()
        for matrix, momentum in self._momenta.items():
            _muon_step(matrix, momentum, recipe.betas[0], rate)
        for values, master in self._copies.items():
            values.detach().copy_(master)
        self._step += 1

    def _find_gradients(self, loss: Tensor) -> None:
        for values in self.masters:
            values.grad = None
        self._scaler.scale(loss).backward()  # type: ignore[no-untyped-call]
        for values, master in self.masters.items():
            if (gradient := values.grad) is None:
                master.grad = None
            elif master is not values or gradient.is_sparse:  # As a sparse embedding's is.
                master.grad = widened(gradient.to_dense())
        self._scaler.unscale_(self._optimizer)

    @torch.no_grad()
    def _regularize(self, rate: float) -> None:
        """Apply the penalties and the decay. PyTorch's optimizers cannot do both at once."""
        for values in self._penalized if self._l2 else ():
            if values.grad is not None:
                distance = values - self._anchors[values] if self._anchors else values
                values.grad.add_(distance, alpha=2 * self._l2)
        for values in self._scales:
            if values.grad is not None:
                values.grad.add_(values.sign(), alpha=self._recipe.input_l1)
        for values in self._decayed if self._recipe.weight_decay else ():
            if values.grad is not None:
                values.mul_(1 - rate * self._recipe.weight_decay)


@torch.no_grad()
def _muon_step(matrix: Tensor, momentum: Tensor, beta: float, rate: float) -> None:
    """Step along Nesterov's momentum, with its singular values brought near 1."""
    assert matrix.grad is not None
    step = matrix.grad.lerp(momentum.lerp_(matrix.grad, 1 - beta), beta)
    step /= step.norm() + 1e-20
    step /= (step @ step.T).matrix_power(2).norm() ** 0.25 + 1e-3
    for a, b, c in NEWTON_SCHULZ:
        gram = step @ step.T
        step = a * step + (b * gram + c * gram @ gram) @ step
    matrix.sub_(step, alpha=rate * MUON_SIZE * math.sqrt(max(matrix.shape)))


class MovingAverage:
    """Averages a module's trained parameters and norm statistics over about `length` steps."""

    def __init__(self, module: nn.Module, masters: Mapping[Tensor, Tensor], length: float) -> None:
        buffers = module.named_buffers()
        statistics = [
            one for name, one in buffers if name.endswith(("running_mean", "running_var"))
        ]
        self._values = [values for values in (*masters, *statistics) if length]
        self._sources = [masters.get(values, values).detach() for values in self._values]
        self._averages = [widened(values).clone() for values in self._sources]
        self._length, self._step = length, 0

    def update(self) -> None:
        share = average_share(self._step, self._length)
        for average, values in zip(self._averages, self._sources, strict=True):
            average.lerp_(widened(values), share)
        self._step += 1

    @contextmanager
    def in_place(self) -> Iterator[None]:
        """Inside this block, the module holds the average in place of its latest weights."""
        latest = [values.detach().clone() for values in self._values]
        self._load(self._averages)
        yield
        self._load(latest)

    @torch.no_grad()
    def _load(self, sources: Sequence[Tensor]) -> None:
        for values, source in zip(self._values, sources, strict=True):
            values.copy_(source)
