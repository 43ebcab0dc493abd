"""The two PyTorch trainers: of a user's module, and of the built-in network on a GPU."""

import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Literal

import cloudpickle
import torch
from torch import Tensor, nn
from torch.nn import functional

from snugfit.records.arrays import Floats
from snugfit.records.errors import counted
from snugfit.records.network import Layer, Network
from snugfit.records.recipe import Keywords, Recipe
from snugfit.tasks import Arrays
from snugfit.torch import loop
from snugfit.torch.arrays.loss import ArrayLoss
from snugfit.torch.checks import final_linear_layer, may_standardize
from snugfit.torch.data import Batch, Rows, as_array, probe
from snugfit.torch.devices import CPU, Placement, forked
from snugfit.torch.dropout import Rates, scaled_rates, set_rates, used_rates
from snugfit.torch.fitted import FittedModule, Probe, State, state_of
from snugfit.torch.loop import Training
from snugfit.torch.losses import LossFunction, OwnLoss, TaskLoss, TorchLoss
from snugfit.torch.module import (
    Architecture,
    Sizes,
    call,
    copied,
    evaluated,
    evaluation_batch_size,
    first_rows,
    frozen_layers,
    logits_of,
    targets_of,
    weights_of,
)
from snugfit.torch.optimizer import Learner
from snugfit.training.protocol import Fold, Job, OnProgress, Run
from snugfit.training.schedule import starting_layers

_SMALL = 2_000_000
"""A module with fewer parameters gains little from a second thread, so each run keeps to one."""
_SECONDS_FOR_PROCESSES = 20
"""Less work than this would not repay starting worker processes."""


@dataclass(frozen=True)
class _Anatomy:
    """What trial calls show about a module. It is found once, and serves all its runs."""

    rates: Rates
    probe: Probe | None
    takes_channels_last: bool
    final_layer: str | None
    """For arrays of numbers, the linear layer that learns them standardized."""

    @staticmethod
    def of(module: nn.Module, fold: Fold, device: torch.device) -> "_Anatomy":
        with forked(fold.seed, device):
            batch = first_rows(fold)
            is_faster = device == CPU and _takes_channels_last(module, batch)
            rates, made_up = used_rates(module, batch), Probe.like(batch, trial := copied(module))
            scales = isinstance(fold.task, Arrays) and may_standardize(fold.task, trial)
            final_layer = final_linear_layer(trial, batch) if scales else None
        return _Anatomy(rates, made_up, is_faster, final_layer)


@dataclass(frozen=True)
class _Units:
    """Turns a final layer's standardized outputs into the targets' units while it trains."""

    layer: str
    centre: Floats
    scale: Floats
    """One for each output, so that a target in small units is not lost beside one in large."""

    @staticmethod
    def of(module: nn.Module, name: str, fold: Fold) -> "_Units":
        """Measured on a sample of the training rows, and hooked onto the layer."""
        layer, sample = module.get_submodule(name), probe(Rows.of(fold.train.inputs), fold.seed)
        batches = [targets_of(batch, CPU).reshape(-1, layer.out_features) for batch in sample]
        targets = torch.cat(batches).double()
        centre = targets.nanmean(dim=0).nan_to_num()
        variances = (targets - centre).square().nanmean(dim=0)
        # An output that is constant in the sample may vary in the other rows.
        spread = variances.where(variances > 0, float(variances.nanmean()) or 1.0).sqrt()
        shift, scale = (one.to(layer.get_parameter("bias")) for one in (centre, spread))
        layer.register_forward_hook(lambda _, __, outputs: outputs * scale + shift)
        return _Units(name, as_array(shift), as_array(scale))

    def folded_into(self, state: State) -> State:
        weight, bias = (f"{self.layer}.{name}".removeprefix(".") for name in ("weight", "bias"))
        scaled = {weight: state[weight] * self.scale[:, None]}
        return state | scaled | {bias: state[bias] * self.scale + self.centre}


@dataclass(eq=False, kw_only=True)
class ModuleTrainer:
    architecture: Architecture
    loss: LossFunction | None
    device: torch.device
    typical: Job | None
    """A job like those to come, which `prepare` times."""
    trainings: int
    """How many such jobs to expect."""
    parallelism: Literal["processes"] | None = None
    _anatomies: dict[tuple[Keywords, Sizes], _Anatomy] = field(init=False, default_factory=dict)

    def prepare(self, announce: Callable[[str], None]) -> None:
        assert self.typical
        job, self.typical = self.typical, None  # Its rows need not travel with every job.
        epochs, learner = job.epochs, self._learner(job)
        with self._threads(learner):
            seconds = seconds_per_epoch(learner, job) * epochs * self.trainings
        if self._is_small(learner) and seconds > _SECONDS_FOR_PROCESSES and self._can_travel(job):
            self.parallelism = "processes"
        manner = (
            "side by side, and counted on one core" if self.parallelism else "one after another"
        )
        announce(
            f"Up to {counted(self.trainings, 'training')} of {counted(epochs, 'epoch')} on "
            f"{self.device}, {manner}: about {spell_duration(seconds)}."
        )

    def train(self, job: Job, on_progress: OnProgress) -> list[Run]:
        with self._threads(learner := self._learner(job)):
            return loop.train(learner, job, on_progress)

    def restore(self, tensors: Mapping[str, Any], recipe: Recipe) -> FittedModule:
        return FittedModule(self.architecture, tensors, recipe, self.device)

    def _learner(self, job: Job) -> Learner:
        recipe, device, fold = job.recipe, self.device, job.fold
        module, sizes = self.architecture.start(fold, device, recipe.model)
        if (recipe.model, sizes) not in self._anatomies:
            self._anatomies[recipe.model, sizes] = _Anatomy.of(module, fold, device)
        anatomy = self._anatomies[recipe.model, sizes]
        if anatomy.takes_channels_last:
            _to_channels_last(module)
        frozen, weights = frozen_layers(module), weights_of(module)
        set_rates(module, rates := scaled_rates(anatomy.rates, recipe.dropout))
        own = self.loss and OwnLoss.of(self.loss, device)
        loss: TorchLoss = TaskLoss(job.task)
        units = anatomy.final_layer is not None and _Units.of(module, anatomy.final_layer, fold)
        if isinstance(job.task, Arrays):
            scale = float((units.scale**2).mean()) ** 0.5 if units else 1
            loss = ArrayLoss(job.task, own, unit=job.task.loss_unit(scale))
        elif own:
            loss = own.standardized(*fold.units, job.task.loss_unit(fold.units[1]))

        def snapshot() -> FittedModule:
            state = state_of(module, sizes, fold.seed, rates, anatomy.probe)
            return self.restore(units.folded_into(state) if units else state, recipe)

        return Learner(
            module=module,
            loss=loss,
            weights=weights,
            frozen=frozen,
            measured=lambda: weights,
            snapshot=snapshot,
        )

    def _is_small(self, learner: Learner) -> bool:
        size = sum(values.numel() for values in learner.module.parameters())
        return self.device == CPU and size < _SMALL

    @contextmanager
    def _threads(self, learner: Learner) -> Iterator[None]:
        before = torch.get_num_threads()
        torch.set_num_threads(1 if self._is_small(learner) else before)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    def _can_travel(self, job: Job) -> bool:
        """Whether another process can take the module and the data."""
        parts = Rows.of(job.fold.train.inputs).parts
        if any(getattr(part, "num_workers", 0) for part in parts):
            return False
        try:
            cloudpickle.loads(cloudpickle.dumps((self, job.fold)))
        except Exception:  # Pickling raises whatever the user's objects do.
            return False
        return True


def _to_channels_last(module: nn.Module) -> nn.Module:
    """Put the kernels in the memory layout that makes convolutions twice as fast on a CPU."""
    for values in module.parameters():
        if values.ndim == 4:
            values.data = values.data.to(memory_format=torch.channels_last)
    return module


def _takes_channels_last(module: nn.Module, batch: Batch) -> bool:
    """Whether the module works in that layout. One that flattens with `view` does not."""
    if not any(isinstance(layer, nn.Conv2d) for layer in module.modules()):
        return False
    try:
        with torch.enable_grad():
            trial = _to_channels_last(copied(module))
            for is_training in (False, True):
                logits_of(
                    call(trial.train(is_training), Placement.of(trial), batch)
                ).sum().backward()
    except Exception:  # Whatever the user's code raises.
        return False
    return True


_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
}


@dataclass(frozen=True)
class NetworkTrainer:
    """Trains the built-in network as a module. Its runs predict without PyTorch."""

    device: torch.device
    parallelism = None

    def prepare(self, announce: Callable[[str], None]) -> None:
        """There is nothing to compile."""

    def train(self, job: Job, on_progress: OnProgress) -> list[Run]:
        recipe = job.recipe
        module = _Perceptron(starting_layers(recipe, job.fold), recipe).to(self.device)
        learner = Learner(
            module=module,
            loss=TaskLoss(job.task),
            weights=list(module.weights),
            input_scales=list(module.scales),
            hidden_matrices=list(module.weights)[1:-1],
            measured=module.scaled_weights,
            snapshot=module.network,
        )
        return loop.train(learner, job, on_progress)

    def restore(self, tensors: Mapping[str, Any], recipe: Recipe) -> Network:
        return Network.from_tensors(tensors, recipe.activation)


class _Perceptron(nn.Module):
    def __init__(self, layers: list[Layer], recipe: Recipe) -> None:
        super().__init__()
        self.recipe = recipe
        self.weights = nn.ParameterList(torch.tensor(weight) for weight, _ in layers)
        self.biases = nn.ParameterList(torch.tensor(bias) for _, bias in layers)
        ones = torch.ones(len(layers[0][0]), 1, dtype=torch.float32)
        self.scales = nn.ParameterList([ones] if recipe.input_scale else [])

    def forward(self, values: Tensor) -> Tensor:
        for depth, weight in enumerate(self.scaled_weights()):
            if depth:
                values = _ACTIVATIONS[self.recipe.activation](values)
                values = functional.dropout(values, self.recipe.dropout, self.training)
            values = torch.addmm(self.biases[depth], values, weight)
        return values

    def scaled_weights(self) -> list[Tensor]:
        first, *rest = self.weights
        return [first * self.scales[0] if self.scales else first, *rest]

    def network(self) -> Network:
        layers: list[Layer] = [
            (weight.numpy(force=True).copy(), bias.numpy(force=True).copy())
            for weight, bias in zip(self.scaled_weights(), self.biases, strict=True)
        ]
        return Network(layers, self.recipe.activation)


_TIMED_EPOCHS = 2
_TIMED_STEPS = 8


def seconds_per_epoch(learner: Learner, job: Job) -> float:
    """Estimate an epoch's time from a few steps. This leaves the learner partly trained."""
    fold, rows = job.fold, Rows.of(job.fold.train.inputs)
    at_once = min(len(rows), evaluation_batch_size(job.recipe, job.task))
    with forked(fold.seed, Placement.of(learner.module).device):
        training = Training(learner, job)
        for epoch in range(_TIMED_EPOCHS):  # The first round warms up; the last one counts.
            started = time.perf_counter()
            *_, share = islice(training.learn(epoch + 1), _TIMED_STEPS)
            training.weight_norm()  # Reading a number back waits for a GPU to finish.
            learned = time.perf_counter()
            logits_of(evaluated(learner.module, first_rows(fold, at_once))).cpu()
            judged = time.perf_counter()
    evaluated_rows = len(fold.curve_rows) + len(fold.validation or ())
    return (learned - started) / share + (judged - learned) * evaluated_rows / at_once


def spell_duration(seconds: float) -> str:
    for unit, length in (("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:,.0f} {unit}"
    return f"{max(seconds, 2):.0f} seconds"
