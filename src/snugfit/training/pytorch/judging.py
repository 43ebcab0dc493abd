"""The user's loss function on a study's predictions, so that runs are judged as they trained."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from snugfit.records.arrays import Floats
from snugfit.records.objective import Objective
from snugfit.training.pytorch.losses import OwnLoss


@dataclass(frozen=True)
class OwnObjective:
    """`Objective`'s row losses and constant guess, under another loss."""

    usual: Objective
    loss: OwnLoss
    output_shape: tuple[int, ...]
    """Of the module's output for one row."""

    @torch.no_grad()
    def row_losses(self, predictions: Floats, targets: Floats) -> Floats:
        return self._losses(_tensor(self.usual.outputs_of(predictions)), targets).double().numpy()

    @torch.enable_grad()
    def constant_guess(self, targets: Floats, weights: Floats) -> Floats:
        """The best constant under this loss: beating the mean at a quantile takes no skill."""
        usual = self.usual.constant_guess(targets, weights)
        start, shares = _tensor(self.usual.outputs_of(usual)), _tensor(weights / weights.sum())
        reach = 1.0 if self.usual.classes else float(np.std(targets))
        move = torch.zeros_like(start, requires_grad=True)
        search = torch.optim.LBFGS([move], max_iter=50, line_search_fn="strong_wolfe")
        unit = float(np.abs(self.row_losses(usual.repeat(len(targets), 0), targets)).mean()) or 1.0

        def mean_loss() -> Tensor:
            outputs = (start + reach * move).expand(len(targets), -1)
            loss = self._losses(outputs, targets) @ shares / unit
            (move.grad,) = torch.autograd.grad(loss, move)
            return loss

        before = search.step(mean_loss)  # type: ignore[no-untyped-call]
        found = self.usual.predictions((start + reach * move).numpy(force=True))
        return found if mean_loss() < before else usual

    def wants_the_targets(self, targets: Floats) -> bool:
        """Whether a perfect output is the target itself, and not, say, its logarithm."""
        below, exact, above = (
            self.row_losses(targets[:, None] + step * np.std(targets), targets)
            for step in (-0.1, 0, 0.1)
        )
        return bool(np.all((exact < below) & (exact < above)))

    def signature(self) -> float:
        """The loss of some made-up rows. It tells functions apart, and a closure's settings too."""
        classes, generator = self.usual.classes, np.random.default_rng(0)
        sizes = generator.lognormal(0, 3, (2, max(classes, 64), self.usual.outputs))
        if classes:
            outputs, targets = np.log(sizes[0]), np.arange(sizes.shape[1], dtype=float) % classes
        else:
            outputs, targets = sizes[0], sizes[1, :, 0]
        losses = self.row_losses(self.usual.predictions(outputs), targets)
        return float(np.arcsinh(losses[np.isfinite(losses)]).sum())

    def _losses(self, outputs: Tensor, targets: Floats) -> Tensor:
        if self.output_shape == (2,):
            outputs = torch.hstack([torch.zeros_like(outputs), outputs])
        raw = outputs.log_softmax(1) if outputs.shape[1] > 1 else outputs
        return self.loss.per_row(raw.reshape(-1, *self.output_shape), _tensor(targets))


def _tensor(values: Floats) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
