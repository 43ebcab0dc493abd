"""Finds how a module, its targets and its loss fit together, when no single label a row does."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import LossName, Recipe, TaskName
from snugfit.tasks import Arrays
from snugfit.tasks.arrays import IGNORED, Shape, Values, read_form
from snugfit.torch.arrays.constant import by_row
from snugfit.torch.arrays.loss import ArrayLoss
from snugfit.torch.checks import check_loss, first_outputs
from snugfit.torch.data import Batch, Reader, Rows, arrays_in, in_order
from snugfit.torch.devices import CPU, Placement, forked, mapped, tensors_in
from snugfit.torch.labels import hot_places
from snugfit.torch.losses import OwnLoss
from snugfit.torch.module import Mismatch, evaluated, first_rows, logits_of, targets_of
from snugfit.training.protocol import Fold

_TRIED_ROWS = 5
_VALUES_AT_ONCE = 2**24
_LARGEST_CONSTANT = 2**18
"""With more outputs than this in a row, the constant guess is the same at every place."""
_UNEVEN_ROWS = 0.5
"""A batch's loss may be this share off its rows' mean, as it is if they differ in length."""
_SURE = 3.0
"""A logit that is clearly right, and that even label smoothing prefers to 0."""


def array_task(
    start: Callable[[Fold], nn.Module],
    fold: Fold,
    every: Iterable[Rows],
    function: Any,
    asked: TaskName | None,
    recipe: Recipe,
    evaluated_rows: int,
) -> Arrays:
    """The task, from the first way of calling the module that works, the plainest first.

    `start` builds the module for a fold, and `every` are all the study's rows. `function` is the
    user's loss, and at most `evaluated_rows` are to be evaluated at once.
    """
    ignored = getattr(function, "ignore_index", IGNORED)
    values, first = _values(every, ignored), tensors_in(targets_of(first_rows(fold), CPU))[0]
    has_ids = values.are_whole and not values.are_floats and values.high > 1
    size = int(values.high) + 1 if has_ids and asked != "regression" else first[0].numel()
    shape, has_own_loss = tuple(first.shape[1:]), function is not None
    plain = Arrays(size=size, shape=shape, ignored=ignored, has_own_loss=has_own_loss)
    # A module that averages a batch's loss itself cannot weight its rows.
    may_show = (False, True) if (fold.train.weights == 1).all() else (False,)
    failures = []
    for shows, whole in product(may_show, (False, True) if function else (False,)):
        task = replace(plain, shows_targets=shows, whole_output=whole)
        try:
            with forked(fold.seed), torch.enable_grad():
                module = start(tried := replace(fold, task=task))
                own = function and OwnLoss.of(function, Placement.of(module).device)
                task = _matched(module, tried, values, own, asked, evaluated_rows).under(recipe)
        except Mismatch as failure:
            failures.append(failure)
        else:
            task.element.targets(np.array([values.low]), "target")  # It refuses what cannot be.
            return task
    # Where a loss failed, that says more than that the module did not return one tensor.
    raise next((one for one in failures if str(one).startswith("loss(")), failures[0])


def _matched(
    module: nn.Module,
    fold: Fold,
    values: Values,
    own: OwnLoss | None,
    asked: TaskName | None,
    most_rows: int,
) -> Arrays:
    task, device, rows = fold.task, Placement.of(module).device, Rows.of(fold.train.inputs)
    assert isinstance(task, Arrays)
    plan = [np.arange(min(_TRIED_ROWS, len(rows))), *in_order(len(rows), 1)[: 2 * _TRIED_ROWS]]
    batch, *singles = Reader(rows, task).read(plan, fold.seed)
    raw, targets = first_outputs(module, batch), targets_of(batch, device)
    if own:
        check_loss(ArrayLoss(task, own), raw, targets, _UNEVEN_ROWS)
    if logits_of(raw) is None:
        raise SnugfitError(
            "The module must return its outputs for each row, and this one returns a loss alone. "
            "Return them too, as `logits` or in a tuple."
        )
    if own:
        logits = logits_of(raw)
        logits_alone = mapped(lambda part: part if part is logits else part.detach(), raw)
        is_inner = not ArrayLoss(task, own).mean(logits_alone, targets).requires_grad
        task = replace(task, has_inner_loss=is_inner)
    # Rows that are read alone show which axes vary in length, as those of padded tokens do.
    outputs = [raw, *(evaluated(module, one) for one in singles)]
    shapes = [[tuple(part.shape[1:]) for part in by_row(one, task)] for one in outputs]
    try:
        if not isinstance(targets, Tensor):
            raise SnugfitError(
                f"Without a loss of your own, a batch's targets must be one tensor; got a "
                f"{type(targets).__name__}. Make each item's target a tensor, or pass loss=."
            )
        wanted = (tuple(targets_of(one, CPU).shape[1:]) for one in (batch, *singles))
        pairs = [(own_shapes[0], shape) for own_shapes, shape in zip(shapes, wanted, strict=True)]
        form, axis = read_form(
            replace(values, are_floats=values.are_floats or bool(own)), pairs, asked
        )
    except SnugfitError:
        if own is None or task.has_inner_loss:  # The constant guess then needs the usual loss.
            raise
    else:
        count = logits_of(raw).shape[axis] if form == "classes" else 2
        loss: LossName = "mse" if form == "numbers" else "cross-entropy"
        task = replace(task, form=form, class_axis=axis, class_count=count, loss=loss)
        task = replace(task, has_metrics=own is None or _means_the_usual(task, own, raw, targets))
    if own is None:
        _check_is_no_copy(module, batch, ArrayLoss(task).mean(raw, targets))
    row_size = sum(part[0].numel() for part in by_row(raw, task))
    at_once = int(np.clip(_VALUES_AT_ONCE // row_size, 1, most_rows))
    return replace(
        task,
        rows_at_once=at_once,
        rows_to_judge=at_once if all(part.ndim for part in tensors_in(raw)) else 1,
        constant_shapes=tuple(_constant_shape(each, task) for each in zip(*shapes, strict=True)),
    )


def _values(every: Iterable[Rows], ignored: int) -> Values:
    found = []
    batches = (one for rows in every for one in Reader(rows).read(in_order(len(rows), 64), 0))
    with forked(0):
        for batch in batches:
            part = next(arrays_in(batch.labels), np.array(None))
            if part.dtype.kind not in "biuf":
                raise SnugfitError(
                    "This module's outputs are not one class or number for each row, so its loss "
                    "gets the targets as they are, and they must be numbers. Number the classes."
                )
            kept = np.asarray(part[(part == part) & (part != np.int64(ignored))], float)
            ends = kept.min(initial=np.inf), kept.max(initial=-np.inf)
            kinds = (kept % 1 == 0).all(), part.dtype.kind == "f"
            found.append((*ends, *kinds, hot_places(batch.labels) is not None))
    lows, highs, whole, floats, hot = zip(*found, strict=True)
    return Values(min(lows), max(highs), all(whole), any(floats), all(hot))


@torch.no_grad()
def _means_the_usual(task: Arrays, own: OwnLoss, raw: Any, targets: Tensor) -> bool:
    """Whether the user's loss favours the outputs that the usual one does, so metrics make sense.

    It does not if the outputs are logarithms, say, or predict the token after each target, or if
    it ignores places that the metrics would count.
    """
    theirs, usual = ArrayLoss(task, own), ArrayLoss(task)
    outputs, wanted, counted = usual.elements(raw, targets)
    if task.whole_output:
        sizes = counted.reshape(len(counted), -1).sum(dim=1)
        pooled = (usual.per_row(raw, targets) * sizes).sum() / sizes.sum()
        return bool(theirs.mean(raw, targets).isclose(pooled, rtol=1e-4))
    if task.form == "classes":
        with torch.enable_grad():
            even = torch.full_like(raw, 1 / task.class_count, requires_grad=True)
            (slopes,) = torch.autograd.grad(theirs.mean(even, targets), even)
        if not usual.elements(slopes, targets)[0][counted.flatten()].any(dim=1).all():
            return False
        places = torch.zeros_like(outputs).scatter_(1, wanted.long()[:, None], _SURE)
        ideal = places.view(raw.movedim(task.class_axis, -1).shape).movedim(-1, task.class_axis)
    else:
        ideal = wanted.to(raw).view(raw.shape)
        ideal = ideal if task.form == "numbers" else _SURE * (2 * ideal - 1)
    ideal, worse = ideal.contiguous(), [torch.zeros(ideal.shape).to(ideal)]
    if task.form == "numbers":
        worse = [ideal + step * ideal.std() for step in (-0.1, 0.1)]
    with suppress(RuntimeError, ValueError):  # A loss of probabilities rejects logits.
        return all(theirs.mean(ideal, targets) < theirs.mean(one, targets) for one in worse)
    return False


def _check_is_no_copy(module: nn.Module, batch: Batch, usual: Tensor) -> None:
    """A language model is given its own tokens as labels, and shifts them inside its loss."""
    labels = next(arrays_in(batch.labels))
    counted = labels != np.int64(IGNORED)
    inputs = (part for part in arrays_in(batch.inputs) if part.shape == labels.shape)
    if not any((part == labels)[counted].all() for part in inputs):
        return
    try:
        raw = evaluated(module, replace(batch, shows_labels=True, keeps_whole_output=True))
    except Mismatch:
        return
    inner = raw.get("loss") if isinstance(raw, dict) else getattr(raw, "loss", None)
    if inner is not None and not inner.isclose(usual.to(inner), rtol=1e-4).all():
        raise SnugfitError(
            "The targets are the inputs themselves, and the module has a loss of its own that "
            "differs from the usual one, as a language model's does. To use it, pass "
            "loss=lambda outputs, targets: outputs.loss. Or pass the loss that you mean."
        )


def _constant_shape(seen: Iterable[Shape], task: Arrays) -> Shape:
    """With 1 for the axes that vary in length, or for all but one if a row is very large."""
    shape = [sizes[0] if len(set(sizes)) == 1 else 1 for sizes in zip(*seen, strict=False)]
    if np.prod(shape) <= _LARGEST_CONSTANT:
        return tuple(shape)
    kept = min(task.class_axis, 0) % len(shape) if task.form == "classes" else np.argmin(shape)
    return tuple(size if axis == kept else 1 for axis, size in enumerate(shape))
