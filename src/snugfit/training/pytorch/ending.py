"""How a module ends, read off the graph behind its outputs."""

from typing import Any

import torch
from torch import Tensor, nn

from snugfit.training.pytorch.devices import Placement
from snugfit.training.pytorch.evaluation import forward
from snugfit.training.pytorch.rows import Batch

_RESHAPES = ("View", "UnsafeView", "Squeeze", "Unsqueeze", "Reshape", "Clone", "ToCopy")


def last_operation(raw: Tensor) -> Any:
    """The last step of the graph that changed any value, or `None` without a graph."""
    node = raw.grad_fn
    while node is not None and node.name().startswith(_RESHAPES):
        node = node.next_functions[0][0]
    return node


@torch.enable_grad()
def final_linear_layer(module: nn.Module, batch: Batch) -> str | None:
    """The name of the `nn.Linear` whose one output is the module's, if there is such a layer.

    Scaling and shifting its parameters then scales and shifts the module's output, and no more.
    """
    operations: list[tuple[nn.Module, Any]] = []
    names: dict[nn.Module, str] = {
        layer: name for name, layer in module.named_modules() if type(layer) is nn.Linear
    }
    hooks = [
        layer.register_forward_hook(lambda at, _, out: operations.append((at, last_operation(out))))
        for layer in names
    ]
    last = last_operation(forward(module.eval(), Placement.of(module), batch))
    for hook in hooks:
        hook.remove()
    for layer, operation in operations:
        is_used_once = sum(layer is other for other, _ in operations) == 1
        is_plain = {name for name, _ in layer.named_parameters()} == {"weight", "bias"}
        if operation is last and last is not None and is_used_once and is_plain:
            return names[layer]
    return None
