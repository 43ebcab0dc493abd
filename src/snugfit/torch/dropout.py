"""Finds a module's dropout rates, wherever it keeps them, and sets them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from snugfit.torch.data import Batch
from snugfit.torch.devices import Placement
from snugfit.torch.module import accepting, call, copied, frozen_layers, train_mode

Rates = dict[str, float]
"""By the attribute that holds each, as in `encoder.attention.dropout`."""

_TAKES_A_RATE = re.compile("dropout|attention|lstm|gru|rnn")
"""Matches the names of PyTorch's functions that drop units."""
_NOT_ZERO = 1e-3


class _Traced(float):
    """A number that knows the attribute it came from."""

    name: str


class _Tracer(TorchFunctionMode):
    def __init__(self) -> None:
        self.seen: set[str] = set()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = kwargs or {}
        if _TAKES_A_RATE.search(func.__name__):
            given = (*args, *(value for name, value in named.items() if name != "scale"))
            self.seen |= {value.name for value in given if isinstance(value, _Traced)}
        return func(*args, **named)


@torch.no_grad()
def used_rates(module: nn.Module, batch: Batch) -> Rates:
    """The numbers in layers that are not frozen which reach a dropout function in training.

    Names and types do not tell: many models keep a rate in a plain float, some read the `p` of a
    layer that they never call, and some have layers that they never use.
    """
    trial, rates = copied(module), {}
    frozen = frozen_layers(trial)
    for path, layer in trial.named_modules():
        for attribute, value in _possible_rates(layer) if layer not in frozen else ():
            traced = _Traced(value or _NOT_ZERO)  # A module may skip its dropout at 0.
            traced.name = f"{path}.{attribute}"
            setattr(layer, attribute, traced)
            rates[traced.name] = float(value)
    with accepting(batch), _Tracer() as tracer:
        call(train_mode(trial, frozen), Placement.of(trial), batch)
    return {name: rate for name, rate in rates.items() if name in tracer.seen}


def _possible_rates(layer: nn.Module) -> Iterator[tuple[str, float]]:
    if isinstance(layer, nn.RNNBase) and layer.num_layers == 1:  # It drops between its layers.
        return
    for attribute, value in list(vars(layer).items()):
        is_named = attribute == "p" or "drop" in attribute
        if (isinstance(value, float) or (is_named and type(value) is int)) and 0 <= value < 1:
            yield attribute, value


def scaled_rates(rates: Rates, highest: float) -> Rates:
    """The highest rate becomes `highest`, and the others keep their proportion to it."""
    before = max(rates.values(), default=0)
    if before == highest:
        return rates
    return {name: highest * (rate / before if before else 1) for name, rate in rates.items()}


def set_rates(module: nn.Module, rates: Mapping[str, float]) -> None:
    for name, rate in rates.items():
        path, _, attribute = name.rpartition(".")
        setattr(module.get_submodule(path), attribute, rate)


def layer_rates(module: nn.Module) -> Rates:
    """The rates of PyTorch's own layers, which are all that formats 1 and 2 set."""
    kinds, frozen = (
        (nn.modules.dropout._DropoutNd, nn.RNNBase, nn.MultiheadAttention),
        frozen_layers(module),
    )
    return {
        f"{path}.{attribute}": value
        for path, layer in module.named_modules()
        if isinstance(layer, kinds) and layer not in frozen
        for attribute, value in _possible_rates(layer)
    }
