"""Inspects a user's module, data and loss for mistakes that would spoil a sweep in silence."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import Keywords
from snugfit.records.summary import Notice
from snugfit.tasks import Classification, Regression, Task
from snugfit.torch.data import Batch, Reader, Rows, arrays_in, in_order, probe, reads_alike
from snugfit.torch.devices import CPU, Placement, forked, widened
from snugfit.torch.dropout import Rates, scaled_rates, set_rates, used_rates
from snugfit.torch.fitted import state_of
from snugfit.torch.losses import OwnLoss, OwnScorer
from snugfit.torch.module import (
    Architecture,
    accepting,
    call,
    copied,
    fingerprint,
    first_rows,
    forward,
    frozen_layers,
    raw_outputs,
    train_mode,
    weights_of,
)
from snugfit.torch.optional import ModuleInfo
from snugfit.training.protocol import Fold

_CHECKED_ROWS = 13
_LARGE = 10
"""A target above this size is slow to learn unscaled, since untrained outputs stay near 1."""
_NO_DROPOUT = Notice(
    "no-dropout-layers",
    "The module has no dropout layers in use, so dropout is left out. Add nn.Dropout to try it.",
)


def inspect_module(
    factory: Any,
    function: Any,
    fold: Fold,
    judged: Mapping[str, Rows],
    device: torch.device,
    keywords: Keywords = (),
) -> tuple[ModuleInfo, list[Notice]]:
    """Try the user's module and loss function on a fold, before any run.

    `judged` are the validation and test rows, by name. Raises for what must be mended.
    """
    module, sizes = Architecture(factory).start(fold, device, keywords)
    with forked(fold.seed, device):
        identity, rates = fingerprint(module), used_rates(module, first_rows(fold))
    state_of(module, sizes, fold.seed, rates, None)  # What cannot be saved is refused now.
    loss = None if function is None else OwnLoss.of(function, device)
    notices = check_module(module, fold, loss, rates)
    for name, rows in judged.items():
        check_evaluation_rows(name, rows, module)

    with forked(fold.seed, device):
        batch = first_rows(fold)
        shape = tuple(raw_outputs(module, [batch]).shape[1:])
        own = loss and OwnScorer(fold.task, OwnLoss.of(function, CPU), shape)
        is_plain = isinstance(fold.task, Regression) and not fold.task.definition.log_link
        may_standardize = is_plain and (not own or own.wants_the_targets(fold.train.targets))
        final_layer = final_linear_layer(module, batch) if may_standardize else None
    if (
        may_standardize
        and final_layer is None
        and (size := abs(fold.train.targets).mean()) > _LARGE
    ):
        message = (
            f"The module does not end in nn.Linear, so it must learn a target of about {size:,.0f} "
            "unscaled, which can take very long. End it in one nn.Linear, or scale the target."
        )
        notices.append(Notice("unscaled-target", message))
    signature = own.signature() if own else 0.0
    info = ModuleInfo(
        output_shape=shape,
        final_layer=final_layer,
        loss_name=loss.name if loss else None,
        loss_signature=signature,
        has_dropout=bool(rates),
        weights=sum(values.numel() for values in weights_of(module)),
        parameters=sum(values.numel() for values in module.parameters() if values.requires_grad),
        fingerprint=f"{identity} {signature:.5g}",
        own_dropout=max(rates.values(), default=0.0),
        takes_floats=any(part.dtype.kind == "f" for part in arrays_in(batch.inputs)),
    )
    return info, notices


def check_evaluation_rows(name: str, rows: Rows, module: nn.Module) -> None:
    batch = probe(rows, 0)[0]
    with accepting(batch):
        raw_outputs(module, [batch])
    if not reads_alike(rows, 1, 2):
        raise SnugfitError(
            f"Rows that a model is judged on must be the same at every read, and the {name} items "
            "differed between two reads. The usual cause is random augmentation, such as crops or "
            "flips: keep it for training, and pass validation= and test= without it."
        )


def check_module(module: nn.Module, fold: Fold, loss: OwnLoss | None, rates: Rates) -> list[Notice]:
    """Raise for what must be mended, and return what is worth knowing. It alters `module`."""
    rows, frozen = Rows.of(fold.train.inputs), frozen_layers(module)
    notices = [] if rates else [_NO_DROPOUT]
    set_rates(module, scaled_rates(rates, 0.0))
    plan = in_order(len(rows), _CHECKED_ROWS)[:1]
    with forked(fold.seed, Placement.of(module).device), torch.enable_grad():
        batch = next(Reader(rows).read(plan, fold.seed))
        raw = _first_outputs(module, batch)
        _check_shape(raw, len(plan[0]), fold.task)
        _check_steady(module, probe(rows, fold.seed))
        if isinstance(fold.task, Classification):
            _check_logits(raw)
        if loss:
            targets = torch.from_numpy(fold.train.targets[plan[0]]).to(raw.device)
            _check_loss(loss, raw, targets)
            _check_loss_follows_probabilities(loss, raw, targets)
        return notices + _check_training(module, frozen, batch, raw)


def _first_outputs(module: nn.Module, batch: Batch) -> Tensor:
    with accepting(batch):
        raw: object = call(module.eval(), Placement.of(module), batch)
    if not isinstance(raw, Tensor) or not raw.requires_grad:
        found = "one without gradients" if isinstance(raw, Tensor) else f"a {type(raw).__name__}"
        raise SnugfitError(
            f"The module must return one tensor that depends on its parameters, or have it as "
            f"its output's logits; got {found}. Return the logits or the number itself."
        )
    return widened(raw)


def _check_shape(raw: Tensor, rows: int, task: Task) -> None:
    allowed = [(rows, *shape) for shape in task.output_shapes]
    if tuple(raw.shape) not in allowed:
        raise SnugfitError(
            f"For {task.description}, the module's outputs for {rows} rows must have the shape "
            f"{' or '.join(map(str, allowed))}; got {tuple(raw.shape)}. "
            "Change the size of its last layer, or check the labels and the task."
        )


def _check_steady(module: nn.Module, batches: list[Batch]) -> None:
    if _differ(raw_outputs(module, batches), raw_outputs(module, batches)):
        raise SnugfitError(
            "The module must give the same outputs twice in eval mode, and this one is random. "
            "The usual cause is functional dropout, F.dropout(x, p), which stays on in evaluation: "
            "use an nn.Dropout layer instead."
        )


def _check_logits(raw: Tensor) -> None:
    sums_to_one = raw.ndim == 2 and raw.shape[1] > 1 and bool((raw.sum(1) - 1).abs().max() < 1e-4)
    is_squashed = last_operation(raw).name().startswith(("Sigmoid", "Softmax"))
    if is_squashed or (sums_to_one and raw.min() >= 0):
        raise SnugfitError(
            "The module must return logits, and this one returns probabilities, which train badly. "
            "Remove its final softmax or sigmoid; predict_proba gives the probabilities."
        )


def _check_loss(loss: OwnLoss, raw: Tensor, targets: Tensor) -> None:
    rule = "loss(outputs, targets) must return a tensor with a loss for each row, or their mean"
    try:
        given = loss.as_given(raw, targets)
        per_row = loss.per_row(raw, targets)
    except Exception as error:
        raise SnugfitError(
            f"{rule}; for outputs of shape {tuple(raw.shape)} it failed with "
            f"{type(error).__name__}: {error}"
        ) from error
    if not given.requires_grad:
        raise SnugfitError(f"{rule}; this one has no gradient. Compute it with torch operations.")
    if _differ(given.mean(), per_row.mean()):
        raise SnugfitError(
            f"{rule}; it gave {given.mean():.4g} for a batch whose rows average "
            f'{per_row.mean():.4g}. Return the loss of each row, as reduction="none" does.'
        )


def _check_loss_follows_probabilities(loss: OwnLoss, raw: Tensor, targets: Tensor) -> None:
    """Refuse a loss that probabilities do not determine, since a study keeps only those."""
    is_per_class = raw.numel() > len(raw)
    if is_per_class and _differ(*(loss.mean(z, targets) for z in (raw, raw.log_softmax(1)))):
        raise SnugfitError(
            "A loss for classes must depend on the logits through their softmax alone, as "
            "cross-entropy does, and this one changes when they all shift. For NLLLoss, end the "
            "module in log_softmax."
        )


def _check_training(
    module: nn.Module, frozen: list[nn.Module], batch: Batch, evaluated: Tensor
) -> list[Notice]:
    """Try a step in training mode, with dropout at 0."""
    notices = []
    train_mode(module, frozen)
    with accepting(batch):
        # Each call has its own copy, since some layers learn from a call, as spectral norm does.
        first, second = (call(one, Placement.of(one), batch) for one in (copied(module), module))
        if not isinstance(first, Tensor) or first.shape != evaluated.shape:
            found = tuple(first.shape) if isinstance(first, Tensor) else type(first).__name__
            raise SnugfitError(
                f"In training mode the module must return what it does in eval mode, or a tuple "
                f"that starts with that; got {found}. Return the logits first."
            )
        second.sum().backward()
    if _differ(first, second):
        message = (
            "The module is random in training even with dropout at 0, as with F.dropout or added "
            "noise. That stays on in every run, the baseline included."
        )
        notices.append(Notice("own-randomness", message))
    return notices


def _differ(first: Tensor, second: Tensor) -> bool:
    return not torch.allclose(first, second, rtol=1e-4, atol=1e-7, equal_nan=True)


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
