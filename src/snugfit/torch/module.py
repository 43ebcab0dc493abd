"""The user's module: building a copy, running it, and finding its layers."""

import copy
import hashlib
import inspect
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from snugfit.records.errors import SnugfitError, suggestion
from snugfit.records.recipe import Keywords, Recipe
from snugfit.tasks import Arrays, Task
from snugfit.torch.data import LABELS, Batch, Reader, Rows, arrays_in, as_array, content, in_order
from snugfit.torch.devices import Placement, forked, mapped, tensors_in, widened
from snugfit.torch.optional import signature_of
from snugfit.training.protocol import Fold

_WHOLE_BATCH = ("batch", "data", "item", "sample", "example")
"""A `forward` whose one argument has such a name gets a dict even if that has one entry."""


class Mismatch(SnugfitError):
    """The module, data and loss do not fit together when they are called in this way."""


class Sizes(NamedTuple):
    """The arguments for a factory that takes the numbers of inputs and outputs."""

    inputs: int
    """The number of values in a row."""
    outputs: int


@dataclass(frozen=True)
class Architecture:
    """Builds the user's module from a factory or an instance. Each caller gets its own copy."""

    source: nn.Module | Callable[..., nn.Module]

    def __post_init__(self) -> None:
        if not callable(self.source):
            raise SnugfitError(
                "model must be an nn.Module, or a function that returns one; "
                f"got a {type(self.source).__name__}."
            )

    def defaults(self, settings: Sequence[str], varied: Collection[str]) -> dict[str, Any]:
        """Checks that the factory takes these `model.NAME`. Returns the varied ones' defaults."""
        if settings and isinstance(self.source, nn.Module):
            raise SnugfitError(
                f"{settings[0]} is handed to the function that makes your module, and model is a "
                "module itself. Pass a function with that keyword."
            )
        known = signature_of(self.source).parameters if settings else {}
        takes_any = any(one.kind is one.VAR_KEYWORD for one in known.values())
        defaults = {}
        for setting in settings:
            if (name := setting.partition(".")[2]) not in known and not takes_any:
                remedy = suggestion(name, known) if known else "Give it one."
                raise SnugfitError(f"The model factory has no keyword {name!r}. {remedy}")
            if name in known and isinstance(known[name].default, int | float | str | None):
                defaults[setting] = known[name].default
        return {name: value for name, value in defaults.items() if name in varied}

    def build(self, sizes: Sizes, seed: int = 0, keywords: Keywords = ()) -> nn.Module:
        made, named = self.source, dict(keywords)
        with forked(seed):
            if not isinstance(made, nn.Module):
                made = made(*_arguments(made, sizes, named), **named)
        if not isinstance(made, nn.Module):
            raise SnugfitError(
                f"The model factory must return an nn.Module; it returned {type(made).__name__}."
            )
        if not _trains(made):
            raise SnugfitError(
                f"The module must have parameters to train; {type(made).__name__} has none. "
                "Unfreeze some with requires_grad_(True)."
            )
        for part in made.modules():
            if isinstance(part, torch.jit.ScriptModule) and _trains(part):
                raise SnugfitError(
                    "A scripted or traced module hides the layers that regularizers act on. Pass "
                    "it as it was before torch.jit, and script study.model.module afterwards."
                )
        # A factory may hand out parts that the caller also holds, such as a pretrained trunk.
        return copied(made).cpu()

    def start(
        self, fold: Fold, device: torch.device, keywords: Keywords = ()
    ) -> tuple[nn.Module, Sizes]:
        """The module that every run on this fold starts from, each layer in its own mode."""
        with forked(fold.seed, device), torch.no_grad():
            batch = first_rows(fold)
            first = next(arrays_in(batch.inputs))
            sizes = Sizes(math.prod(first.shape[1:]), fold.task.outputs)
            module = self.build(sizes, fold.seed, keywords).to(device)
            modes = {layer: layer.training for layer in module.modules()}
            with accepting(batch):  # This is also when lazy layers draw their weights.
                call(module.eval(), Placement.of(module), batch)
        for layer, mode in modes.items():
            layer.training = mode
        return module, sizes


def copied(module: nn.Module) -> nn.Module:
    """A deep copy, with stand-ins for the two kinds of tensor that cannot copy themselves."""
    buffers = module.buffers()
    stand_ins: dict[int, Any] = {
        id(one): type(one)() for one in buffers if isinstance(one, nn.UninitializedBuffer)
    }
    # Pruning and `weight_norm` compute a layer's weight anew before each call.
    for value in (value for layer in module.modules() for value in vars(layer).values()):
        if isinstance(value, Tensor) and not value.is_leaf:
            stand_ins[id(value)] = value.detach().clone()
    return copy.deepcopy(module, stand_ins)


def first_rows(fold: Fold, count: int = 2) -> Batch:
    rows = Rows.of(fold.train.inputs)
    return next(Reader(rows, fold.task).read(in_order(len(rows), count)[:1], fold.seed))


def fingerprint(module: nn.Module) -> str:
    """A hash of the module's layers, its weights and the code of each `forward`."""
    digest = hashlib.sha256()
    for values in module.state_dict().values():
        digest.update(content(as_array(values)) if isinstance(values, Tensor) else b"")
    for layer in module.modules():
        settings = re.sub("0x[0-9a-fA-F]+", "", layer.extra_repr())  # Addresses differ by process.
        digest.update(f"{type(layer).__name__}({settings})".encode())
    for kind in dict.fromkeys(type(layer) for layer in module.modules()):
        with suppress(OSError, TypeError):  # Code typed at a prompt has no source to read.
            is_own = not kind.__module__.startswith("torch.")
            digest.update(inspect.getsource(kind.forward).encode() if is_own else b"")
    return digest.hexdigest()


def _arguments(factory: Callable[..., Any], sizes: Sizes, named: dict[str, Any]) -> tuple[int, ...]:
    signature = signature_of(factory)
    for arguments in ((), sizes):
        with suppress(TypeError):
            signature.bind(*arguments, **named)
            return arguments
    raise SnugfitError(
        "The model factory must take no arguments, or the numbers of inputs and outputs; "
        f"this one takes {signature}. Wrap it in a function that supplies the rest."
    )


_MOST_ROWS_AT_ONCE = 4096


def evaluation_batch_size(recipe: Recipe, task: Task | None = None) -> int:
    """The rows to evaluate at once. Without gradients, several batches fit where one did."""
    if isinstance(task, Arrays):
        return task.rows_to_judge
    return min(4 * (recipe.batch_size or _MOST_ROWS_AT_ONCE), _MOST_ROWS_AT_ONCE)


@contextmanager
def accepting(batch: Batch) -> Iterator[None]:
    """Turn a module's failure on this batch into a message that says what it was given."""
    try:
        yield
    except SnugfitError:
        raise
    except Exception as error:
        shapes = " and ".join(f"{part.shape} of {part.dtype}" for part in arrays_in(batch.inputs))
        raise Mismatch(
            f"The module must accept the data, and it failed on a batch {shapes} with "
            f"{type(error).__name__}: {error}"
        ) from error


def call(module: nn.Module, place: Placement, batch: Batch) -> Any:
    """The module's output, or its `logits`. A dict goes in as keywords, if `forward` takes them."""
    inputs, named = list(map(place, batch.inputs)), {}
    if batch.shows_labels and batch.labels is not None:
        name = next((name for name in LABELS if name in _parameters(module)[0]), LABELS[0])
        named = {name: targets_of(batch, place.device)}
    if len(inputs) == 1 and isinstance(inputs[0], Mapping):
        (names, required, takes_any), given = _parameters(module), {**inputs[0], **named}
        if set(required) <= given.keys() and (
            inputs[0].keys() & names or (takes_any and not names)
        ):
            inputs, named = [], {name: given[name] for name in given if takes_any or name in names}
        elif batch.is_dict and len(inputs[0]) == 1 and names[:1] and names[0] not in _WHOLE_BATCH:
            inputs = list(inputs[0].values())
        elif named:
            inputs, named = [given], {}
    raw = module(*inputs, **named)
    if batch.keeps_whole_output:
        return raw
    # Auxiliary outputs, which come in training alone, are not trained.
    return raw[0] if module.training and isinstance(raw, tuple) else logits_of(raw, or_first=False)


def logits_of(raw: Any, or_first: bool = True) -> Any:
    """The `logits` in an output. Without any, its first tensor with rows, or else all of it."""
    found = raw.get("logits", raw) if isinstance(raw, Mapping) else getattr(raw, "logits", raw)
    return next((one for one in tensors_in(found) if one.ndim), None) if or_first else found


def targets_of(batch: Batch, device: torch.device) -> Any:
    """The batch's own targets as losses take them: wide integers, or else floats."""

    def placed(values: Tensor) -> Tensor:
        is_whole = not values.is_floating_point() and values.dtype != torch.bool
        return values.to(device, torch.int64 if is_whole else torch.float32)

    return mapped(placed, batch.labels if tensors_in(batch.labels) else torch.tensor(batch.labels))


def _parameters(module: nn.Module) -> tuple[list[str], list[str], bool]:
    return _names_of(getattr(module.forward, "__func__", module.forward))


@cache
def _names_of(forward: Callable[..., Any]) -> tuple[list[str], list[str], bool]:
    """The function's parameters, those that have no default, and whether it takes `**kwargs`."""
    every = signature_of(forward).parameters.values()
    own = [p for p in every if p.name != "self" and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    required = [one.name for one in own if one.default is one.empty]
    return [one.name for one in own], required, any(one.kind is one.VAR_KEYWORD for one in every)


def forward(module: nn.Module, place: Placement, batch: Batch) -> Any:
    """As `call`, in at least float32, so that no loss is computed in half precision."""
    raw, first = mapped(widened, call(module, place, batch)), batch.inputs[0]
    # A module that ends in `squeeze()` loses the dimension of the rows when there is one row.
    is_one_row = isinstance(first, Tensor) and len(first) == 1
    if is_one_row and all(part.shape[:1] != (1,) for part in tensors_in(raw)):
        return mapped(lambda part: part[None], raw)
    return raw


@torch.no_grad()
def evaluated(module: nn.Module, batch: Batch) -> Any:
    """`forward` in eval mode, with a clear message if the module fails."""
    with accepting(batch):
        return forward(module.eval(), Placement.of(module), batch)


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


def frozen_layers(module: nn.Module) -> list[nn.Module]:
    """The layers that stay in eval mode while the rest train. Call this before changing any mode.

    A layer is frozen if the user put it in eval mode and it is in no part that has weights to
    train and is in eval mode as a whole. So are the norm layers of a part with nothing to train.
    """
    resting = [layer for layer in module.modules() if not layer.training]
    # A pretrained model comes in eval mode, which says nothing while it has weights to train.
    to_train = {
        inner for part in resting if _trains(part, least_dimensions=2) for inner in part.modules()
    }
    found = [layer for layer in resting if layer not in to_train]
    for part in module.modules():
        if next(part.parameters(), None) is not None and not _trains(part):
            found += [one for one in part.modules() if not one.training or _has_statistics(one)]
    return list(dict.fromkeys(found))


def train_mode(module: nn.Module, frozen: Iterable[nn.Module]) -> nn.Module:
    module.train()
    for layer in frozen:
        layer.training = False
    return module


def has_batch_norm(module: nn.Module) -> bool:
    return any(isinstance(layer, nn.modules.batchnorm._BatchNorm) for layer in module.modules())


def _trains(module: nn.Module, least_dimensions: int = 0) -> bool:
    trained = (values for values in module.parameters() if values.requires_grad)
    return any(nn.parameter.is_lazy(one) or one.ndim >= least_dimensions for one in trained)


def _has_statistics(layer: nn.Module) -> bool:
    return getattr(layer, "running_mean", None) is not None
