"""Inspects a user's module, data and loss for mistakes that would spoil a sweep in silence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import Keywords, Recipe
from snugfit.records.summary import Notice
from snugfit.tasks import Arrays, Classification, Regression, Task
from snugfit.torch.arrays.loss import ArrayLoss
from snugfit.torch.data import Batch, Reader, Rows, arrays_in, as_array, in_order, reads_alike
from snugfit.torch.devices import CPU, Placement, forked, tensors_in
from snugfit.torch.dropout import Rates, scaled_rates, set_rates, used_rates
from snugfit.torch.fitted import FittedModule, state_of
from snugfit.torch.losses import OwnLoss, OwnScorer, TorchLoss
from snugfit.torch.module import (
    Architecture,
    Mismatch,
    accepting,
    call,
    copied,
    evaluated,
    fingerprint,
    first_rows,
    forward,
    frozen_layers,
    logits_of,
    targets_of,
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
) -> tuple[ModuleInfo, list[Notice], FittedModule]:
    """Try the user's module and loss function on a fold, before any run.

    `judged` are the validation and test rows, by name. Raises for what must be mended. The last
    result is the untrained module.
    """
    module, sizes = Architecture(factory).start(fold, device, keywords)
    with forked(fold.seed, device):
        identity, rates = fingerprint(module), used_rates(module, first_rows(fold))
    state = state_of(module, sizes, fold.seed, rates, None)  # What cannot be saved is refused now.
    loss = None if function is None else OwnLoss.of(function, device)
    notices = check_module(module, fold, loss, rates)
    for name, rows in judged.items():
        check_evaluation_rows(name, rows, module, fold.task, loss)

    task, arrays = fold.task, fold.task if isinstance(fold.task, Arrays) else None
    with forked(fold.seed, device):
        batch = first_rows(fold)
        shape = tuple(logits_of(raw := evaluated(module, batch)).shape[1:])
        own = OwnScorer(task, OwnLoss.of(function, CPU), shape) if loss and not arrays else None
        is_direct = _gives_targets(task) and (not own or own.wants_the_targets(fold.train.targets))
        scales = is_direct and may_standardize(task, module)
        final_layer = final_linear_layer(module, batch) if scales else None
    targets = as_array(batch.labels) if arrays and is_direct else fold.train.targets
    if is_direct and final_layer is None and (size := np.nanmean(abs(targets))) > _LARGE:
        message = (
            f"The module must learn a target of about {size:,.0f} unscaled, which can take very "
            "long. Scale the target. snugfit does that only for a module that ends in a plain "
            "nn.Linear and does not compute the loss itself, and for arrays only in float32."
        )
        notices.append(Notice("unscaled-target", message))
    signature = own.signature() if own else 0.0
    if loss and arrays:
        signature = ArrayLoss(arrays, loss).mean(raw, targets_of(batch, device)).item()
    info = ModuleInfo(
        output_shape=shape,
        final_layer=None if arrays else final_layer,
        loss_name=loss.name if loss else None,
        loss_signature=signature,
        has_dropout=bool(rates),
        weights=sum(values.numel() for values in weights_of(module)),
        parameters=sum(values.numel() for values in module.parameters() if values.requires_grad),
        fingerprint=f"{identity} {signature:.5g}",
        own_dropout=max(rates.values(), default=0.0),
        rate_names=tuple(sorted({name.rpartition(".")[2] for name in rates})),
        takes_floats=any(part.dtype.kind == "f" for part in arrays_in(batch.inputs)),
        arrays=arrays,
    )
    untrained = FittedModule(Architecture(factory), state, Recipe(model=keywords), device)
    return info, notices, untrained


def may_standardize(task: Task, module: nn.Module) -> bool:
    # Half precision could not hold the weights once they are scaled back.
    is_half = Placement.of(module).floats in (torch.bfloat16, torch.float16)
    is_fixed = isinstance(task, Arrays) and (task.whole_output or is_half)
    return _gives_targets(task) and not is_fixed


def _gives_targets(task: Task) -> bool:
    """Whether the module's outputs are the very numbers that it is to predict."""
    if isinstance(task, Arrays):
        return task.has_metrics and _gives_targets(task.element)
    return isinstance(task, Regression) and not task.definition.log_link


def check_evaluation_rows(
    name: str, rows: Rows, module: nn.Module, task: Task | None = None, loss: OwnLoss | None = None
) -> None:
    with forked(0):
        batch = next(Reader(rows, task).read(in_order(len(rows), _CHECKED_ROWS)[:1], 0))
        raw = evaluated(module, batch)
        if isinstance(task, Arrays):
            ArrayLoss(task, loss).scores(raw, batch)
    if not reads_alike(rows, 1, 2):
        raise SnugfitError(
            f"Rows that a model is judged on must be the same at every read, and the {name} items "
            "differed between two reads. The usual cause is random augmentation, such as crops or "
            "flips: keep it for training, and pass validation= and test= without it."
        )


def check_module(module: nn.Module, fold: Fold, loss: OwnLoss | None, rates: Rates) -> list[Notice]:
    """Raise for what must be mended, and return what is worth knowing. It alters `module`."""
    frozen = frozen_layers(module)
    notices = [] if rates else [_NO_DROPOUT]
    set_rates(module, scaled_rates(rates, 0.0))
    task = fold.task
    with forked(fold.seed, Placement.of(module).device), torch.enable_grad():
        count = max(2, task.rows_at_once) if isinstance(task, Arrays) else _CHECKED_ROWS
        batch = first_rows(fold, count := min(count, _CHECKED_ROWS, len(fold.train)))
        raw = first_outputs(module, batch)
        if not isinstance(task, Arrays):
            _check_shape(raw, count, task)
        _check_steady(module, batch)
        element = task.element if isinstance(task, Arrays) and not loss else task
        if isinstance(element, Classification):
            _check_logits(raw)
        if loss and not isinstance(task, Arrays):
            targets = torch.from_numpy(fold.train.targets[:count]).to(raw.device)
            check_loss(loss, raw, targets)
            _check_loss_follows_probabilities(loss, raw, targets)
        return notices + _check_training(module, frozen, batch, raw)


def first_outputs(module: nn.Module, batch: Batch) -> Any:
    with accepting(batch):
        raw = forward(module.eval(), Placement.of(module), batch)
    if not batch.keeps_whole_output and not (isinstance(raw, Tensor) and raw.requires_grad):
        found = "one without gradients" if isinstance(raw, Tensor) else f"a {type(raw).__name__}"
        raise Mismatch(
            f"The module must return one tensor that depends on its parameters, or have it as "
            f"its output's logits; got {found}. Return the logits themselves, or pass loss=."
        )
    return raw


def _check_shape(raw: Tensor, rows: int, task: Task) -> None:
    allowed = [(rows, *shape) for shape in task.output_shapes]
    if tuple(raw.shape) not in allowed:
        raise Mismatch(
            f"For {task.description}, the module's outputs for {rows} rows must have the shape "
            f"{' or '.join(map(str, allowed))}; got {tuple(raw.shape)}. "
            "Change the size of its last layer, or check the labels and the task."
        )


def _check_steady(module: nn.Module, batch: Batch) -> None:
    if _differ(evaluated(module, batch), evaluated(module, batch)):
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


def check_loss(loss: TorchLoss, raw: Any, targets: Any, tolerance: float = 1e-4) -> None:
    """`tolerance` is the share by which a batch's loss may differ from the mean of its rows'."""
    rule = "loss(outputs, targets) must return a tensor with a loss for each row, or their mean"
    try:
        given, per_row = loss.mean(raw, targets), loss.per_row(raw, targets)
    except Exception as error:
        shapes = " and ".join(str(tuple(one.shape)) for one in tensors_in(raw))
        raise Mismatch(
            f"{rule}; for outputs of shape {shapes} it failed with {type(error).__name__}: {error}"
        ) from error
    if not given.requires_grad:
        raise SnugfitError(f"{rule}; this one has no gradient. Compute it with torch operations.")
    if _differ(given, per_row.mean(), tolerance):
        raise SnugfitError(
            f"{rule}; it gave {given:.4g} for a batch whose rows average "
            f'{per_row.mean():.4g}. Return the loss of each row, as reduction="none" does.'
        )


def _check_loss_follows_probabilities(loss: OwnLoss, raw: Tensor, targets: Tensor) -> None:
    """Refuse a loss that probabilities do not determine, since a study keeps only those."""
    is_per_class = raw.numel() > len(raw)
    if is_per_class and _differ(loss.mean(raw, targets), loss.mean(raw.log_softmax(1), targets)):
        raise SnugfitError(
            "A loss for classes must depend on the logits through their softmax alone, as "
            "cross-entropy does, and this one changes when they all shift. For NLLLoss, end the "
            "module in log_softmax."
        )


def _check_training(
    module: nn.Module, frozen: list[nn.Module], batch: Batch, in_eval_mode: Any
) -> list[Notice]:
    """Try a step in training mode, with dropout at 0."""
    notices = []
    train_mode(module, frozen)
    with accepting(batch):
        # Each call has its own copy, since some layers learn from a call, as spectral norm does.
        first, second = (call(one, Placement.of(one), batch) for one in (copied(module), module))
        if (
            type(first) is not type(in_eval_mode)
            or logits_of(first).shape != logits_of(in_eval_mode).shape
        ):
            found = tuple(first.shape) if isinstance(first, Tensor) else type(first).__name__
            raise SnugfitError(
                f"In training mode the module must return what it does in eval mode, or a tuple "
                f"that starts with that; got {found}. Return the logits first."
            )
        sum(one.sum() for one in tensors_in(second) if one.requires_grad).backward()  # type: ignore[union-attr]
    if _differ(first, second):
        message = (
            "The module is random in training even with dropout at 0, as with F.dropout or added "
            "noise. That stays on in every run, the baseline included."
        )
        notices.append(Notice("own-randomness", message))
    return notices


def _differ(first: Any, second: Any, by: float = 1e-4) -> bool:
    pairs = zip(tensors_in(first), tensors_in(second), strict=True)
    return not all(torch.allclose(*pair, rtol=by, atol=1e-7, equal_nan=True) for pair in pairs)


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
    every = [values for _, values in module.named_parameters(remove_duplicate=False)]
    for layer, operation in operations:
        is_used_once = sum(layer is other for other, _ in operations) == 1
        is_plain = {name for name, _ in layer.named_parameters()} == {"weight", "bias"}
        is_plain &= sum(one is layer.weight for one in every) == 1  # It is tied to no other layer.
        if operation is last and last is not None and is_used_once and is_plain:
            return names[layer]
    return None
