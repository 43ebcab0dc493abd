"""Which of a module's layers and parameters each regularizer acts on."""

from torch import nn

_NORMS = (nn.LayerNorm, nn.RMSNorm)
"""The norm layers whose parameters can have several dimensions."""


def weights_of(module: nn.Module) -> list[nn.Parameter]:
    """The trainable matrices, kernels and embeddings: not biases, and not norm layers."""
    return [
        values
        for name, values in module.named_parameters()
        if values.requires_grad
        and values.ndim > 1
        and "bias" not in name.rpartition(".")[2]
        and not isinstance(module.get_submodule(name.rpartition(".")[0]), _NORMS)
    ]


def dropout_rates(module: nn.Module) -> list[tuple[nn.Module, str]]:
    """Each layer that can drop units, with the attribute that holds its rate."""
    rates: list[tuple[nn.Module, str]] = []
    for layer in module.modules():
        is_stacked = isinstance(layer, nn.RNNBase) and layer.num_layers > 1
        if isinstance(layer, nn.modules.dropout._DropoutNd):
            rates.append((layer, "p"))
        elif is_stacked or isinstance(layer, nn.MultiheadAttention):
            rates.append((layer, "dropout"))
    return rates


def set_dropout(module: nn.Module, rate: float) -> None:
    for layer, attribute in dropout_rates(module):
        setattr(layer, attribute, rate)


def has_batch_norm(module: nn.Module) -> bool:
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in module.modules())
