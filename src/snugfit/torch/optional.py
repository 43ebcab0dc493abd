"""What can be known of a user's module without PyTorch, and importing `--model nets.py:NAME`.

This is the one module of the package that loads without PyTorch. A name only ever comes from the
caller: nothing that a study's folder says is imported.
"""

import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from snugfit.records.errors import SnugfitError, suggestion
from snugfit.tasks import Arrays, Classification, Task

NOT_THE_SAME = (
    "The module that is tested and returned must be the one that was judged, and built again with "
    "its saved weights, this one gives other outputs. Either its code has changed, or it holds "
    "something random or learned that is not a tensor: keep that in a buffer, with register_buffer."
)


@dataclass(frozen=True, kw_only=True)
class ModuleInfo:
    """What a study learned about the user's module and loss before training. It is stored."""

    output_shape: tuple[int, ...]
    """The shape of the module's output for one row."""
    final_layer: str | None
    """For a regression that learned a standardized target, the linear layer that can undo that."""
    loss_name: str | None
    """The name of the user's own loss function, if there is one."""
    loss_signature: float
    """That function's loss on made-up rows, by which it is recognized when given again."""
    has_dropout: bool
    weights: int
    """How many values the penalties act on. With `penalize_bias` they act on all `parameters`."""
    parameters: int
    fingerprint: str
    """A hash of the untrained module, followed by the loss's signature."""
    own_dropout: float = 0.0
    """The highest dropout rate in the module as the user wrote it."""
    rate_names: tuple[str, ...] = ()
    """The names of the attributes that its layers keep their dropout rates in."""
    takes_floats: bool = True
    arrays: Arrays | None = None
    """The task, if targets or outputs are more than one class or number for each row."""
    is_one_hot: bool = False

    @property
    def can_mix(self) -> bool:
        return self.takes_floats and not (self.arrays and self.arrays.shows_targets)

    def task(self, of_labels: Task) -> Task:
        """The study's task, given the one that its table of labels has."""
        if isinstance(of_labels, Classification):
            of_labels = replace(of_labels, is_one_hot=self.is_one_hot)
        return self.arrays or of_labels


def require_torch(purpose: str) -> None:
    if find_spec("torch") is None:
        raise SnugfitError(
            f"{purpose} needs PyTorch, which is not installed. "
            'Install the extra: pip install "snugfit[torch]"'
        )


def is_dataset(data: object) -> bool:
    """Whether this is one of PyTorch's Datasets or DataLoaders."""
    return any(kind.__module__.startswith("torch.utils") for kind in type(data).__mro__)


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    """The function's signature. Its annotations may name what only a type checker imports."""
    if sys.version_info >= (3, 14):  # From here on, `signature` evaluates them unless told not to.
        from annotationlib import Format

        return inspect.signature(function, annotation_format=Format.STRING)
    return inspect.signature(function)


def import_named(option: str, given: Any) -> Any:
    """What `FILE.py:NAME` or `PACKAGE:NAME` stands for. Any other value stands for itself."""
    if given is not None:
        require_torch(f"Your own {option}")
    if not isinstance(given, str):
        return given
    place, _, name = given.rpartition(":")
    if not place or not name.isidentifier():
        raise SnugfitError(
            f"--{option} takes FILE.py:NAME, such as nets.py:make_net; got {given!r}."
        )
    if place.endswith(".py") and not Path(place).is_file():
        raise SnugfitError(f"There is no file {place} for --{option}. Check the name and folder.")
    try:
        module = _run_file(Path(place)) if place.endswith(".py") else import_module(place)
    except Exception as error:
        raise SnugfitError(
            f"Importing {place} for --{option} failed with {type(error).__name__}: {error}"
        ) from error
    if not hasattr(module, name):
        known = [own for own, value in vars(module).items() if callable(value)]
        raise SnugfitError(f"{place} defines no {name!r}. {suggestion(name, known)}")
    return getattr(module, name)


def _run_file(path: Path) -> ModuleType:
    """Import a file. It may import the files beside it, and its `__main__` block does not run."""
    spec = spec_from_file_location(f"snugfit_user_{path.stem}", path)
    assert spec and spec.loader
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)
    module = sys.modules[spec.name] = module_from_spec(spec)
    spec.loader.exec_module(module)
    import_module("cloudpickle").register_pickle_by_value(module)  # Workers cannot import it.
    return module
