"""A trained module as arrays, from which the same module is built again and then checked."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import Recipe
from snugfit.records.storage import nested, under
from snugfit.tasks import Task
from snugfit.torch.data import Batch, Reader, Rows, as_array, in_order, refuse_blanks
from snugfit.torch.devices import forked
from snugfit.torch.dropout import Rates, layer_rates, scaled_rates, set_rates
from snugfit.torch.losses import task_outputs
from snugfit.torch.module import (
    Architecture,
    Sizes,
    evaluated,
    evaluation_batch_size,
    logits_of,
)
from snugfit.torch.optional import NOT_THE_SAME

# No name in a `state_dict` starts with a dot.
_SIZES, _SEED, _PROBE, _PROBED = ".sizes", ".seed", ".probe", ".probed"
_LOOSE, _EXTRA, _RATES = ".loose", ".extra", ".rates"
_PROBED_VALUES = 10_000
_TOLERANCE = 0.02
"""A rebuilt module's outputs may be off by this share. A GPU's rounding explains far less."""

State = dict[str, NDArray[Any]]


class _Like(msgspec.Struct, frozen=True):
    """A tensor's form, without its values."""

    dtype: str
    shape: tuple[int, ...]
    highest: int

    def made_up(self) -> Tensor:
        draws = np.random.default_rng(0)
        is_float = (dtype := getattr(torch, self.dtype)).is_floating_point
        values = (
            draws.random(self.shape)
            if is_float
            else draws.integers(self.highest + 1, size=self.shape)
        )
        return torch.tensor(values).to(dtype)


class Probe(msgspec.Struct, frozen=True):
    """Made-up rows. A module that gives other outputs for them is not the one that was trained."""

    inputs: list[dict[str, _Like]]
    """For each argument, its tensors by name; a lone tensor has the name ""."""
    is_dict: bool

    @staticmethod
    def like(batch: Batch, module: nn.Module) -> "Probe | None":
        """A probe shaped like the batch, or `None` if the module cannot run on random tensors."""

        def like(values: Tensor) -> _Like:
            highest = 0 if values.is_floating_point() else max(int(values.max()), 0)
            return _Like(str(values.dtype).removeprefix("torch."), tuple(values.shape), highest)

        with suppress(Exception):
            parts = (one if isinstance(one, Mapping) else {"": one} for one in batch.inputs)
            forms = [{n: like(v) for n, v in one.items() if isinstance(v, Tensor)} for one in parts]
            (probe := Probe(forms, batch.is_dict)).outputs(module)
            return probe
        return None

    def outputs(self, module: nn.Module) -> Floats:
        made = [{name: like.made_up() for name, like in one.items()} for one in self.inputs]
        batch = Batch([one.get("", one) for one in made], is_dict=self.is_dict)
        return as_array(logits_of(evaluated(module, batch)).flatten()[:_PROBED_VALUES]).copy()


def state_of(
    module: nn.Module, sizes: Sizes, seed: int, rates: Rates, probe: Probe | None
) -> State:
    """A copy of the `state_dict`, of the tensors outside it, and of what builds and checks it."""
    state = {_SIZES: np.array(sizes), _SEED: np.array([seed]), _RATES: _as_bytes(rates)}
    if probe:
        state |= {_PROBE: _as_bytes(probe), _PROBED: probe.outputs(module)}
    for name, values in module.state_dict().items():
        if isinstance(values, Tensor):
            state[name] = as_array(values).copy()
            continue
        try:
            state[f"{_EXTRA}/{name}"] = _as_bytes(values)
        except TypeError as error:
            raise SnugfitError(
                f"A model file holds tensors and plain data, and {name} is neither ({error}). "
                "Return a tensor, or numbers, text, lists and dicts, from get_extra_state."
            ) from None
    loose = {name: as_array(getattr(*place)).copy() for name, place in _loose_tensors(module)}
    return state | nested(_LOOSE, loose)


@dataclass(frozen=True, eq=False)
class FittedModule:
    architecture: Architecture
    state: Mapping[str, NDArray[Any]]
    """From `state_of`."""
    recipe: Recipe
    device: torch.device

    def tensors(self) -> Mapping[str, NDArray[Any]]:
        return self.state

    def module(self) -> nn.Module:
        """A new module with these weights and the recipe's dropout, on the CPU and in eval mode."""
        state, seed = self.state, int(self.state.get(_SEED, [0])[0])
        module = self.architecture.build(Sizes(*state[_SIZES].tolist()), seed, self.recipe.model)
        own = {name: torch.tensor(part) for name, part in state.items() if name[0] != "."}
        own |= {
            name: msgspec.json.decode(part.tobytes()) for name, part in under(_EXTRA, state).items()
        }
        try:
            module.load_state_dict(own)
        except RuntimeError as error:
            raise SnugfitError(
                "The model must be the one that the study was fitted with, and the saved weights "
                f"do not fit this one. {' '.join(str(error).split())[:400]}"
            ) from None
        for name, values in under(_LOOSE, state).items():
            path, _, attribute = name.rpartition(".")
            like = getattr(layer := module.get_submodule(path), attribute, None)
            setattr(layer, attribute, torch.tensor(values, dtype=getattr(like, "dtype", None)))
        if _RATES in state:
            set_rates(module, msgspec.json.decode(state[_RATES].tobytes(), type=Rates))
        else:
            set_rates(module, scaled_rates(layer_rates(module), self.recipe.dropout))
        self._check(module.eval())
        return module

    def outputs(self, inputs: Any) -> Floats:
        rows = Rows.of(inputs)
        if not len(rows):
            return np.zeros((0, self.state[_SIZES][1]), np.float32)
        answers = self.answers(rows, None, evaluation_batch_size(self.recipe))
        return np.vstack([task_outputs(raw).float().numpy(force=True) for raw, _ in answers])

    def answers(self, inputs: Any, task: Task | None, at_once: int) -> Iterator[tuple[Any, Batch]]:
        """The raw outputs for each batch of the rows, in order."""
        rows, module = Rows.of(inputs), self.module().to(self.device)
        batches = Reader(rows, task).read(in_order(len(rows), at_once), 0)
        for _ in range(0, len(rows), at_once):
            # Several modules may answer in turn, so the generators are given back after each batch.
            with forked(0, self.device):
                refuse_blanks("the data to predict", batch := next(batches))
                raw = evaluated(module, batch)
            yield raw, batch

    def _check(self, module: nn.Module) -> None:
        if _PROBE not in self.state:
            return
        probe, expected = (
            msgspec.json.decode(self.state[_PROBE].tobytes(), type=Probe),
            self.state[_PROBED].ravel()[:_PROBED_VALUES],
        )
        room = _TOLERANCE * np.abs(np.nan_to_num(expected)).max()
        if not np.allclose(probe.outputs(module), expected, rtol=0, atol=room, equal_nan=True):
            raise SnugfitError(NOT_THE_SAME)


def _loose_tensors(module: nn.Module) -> Iterator[tuple[str, tuple[nn.Module, str]]]:
    """The buffers that are not persistent, and the tensors that are plain attributes."""
    saved = module.state_dict().keys()
    for path, layer in module.named_modules():
        for attribute, value in (*layer.named_buffers(recurse=False), *vars(layer).items()):
            name = f"{path}.{attribute}".removeprefix(".")
            is_plain = type(value) is Tensor and value.layout == torch.strided
            if (
                is_plain
                and name not in saved
                and not value.requires_grad
                and not value.is_complex()
            ):
                yield name, (layer, attribute)


def _as_bytes(value: object) -> NDArray[Any]:
    return np.frombuffer(msgspec.json.encode(value), np.uint8)
