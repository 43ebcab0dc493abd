"""The model file: everything that predicting needs, and no training rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from snugfit.data.encoding import Encoder
from snugfit.data.target_encoding import TargetEncoder
from snugfit.model.conformal import Conformal, ErrorQuantiles
from snugfit.model.ensemble import Ensemble
from snugfit.model.member import EnsembleMember, Preprocessor
from snugfit.model.model import ArrayReader, Model, TableReader
from snugfit.model.module import restore_module
from snugfit.records.errors import SnugfitError
from snugfit.records.evaluation import Reference
from snugfit.records.network import Fitted, Network
from snugfit.records.recipe import LossName, Recipe
from snugfit.records.storage import Tensors, nested, read_tensors, reading, under, write_tensors
from snugfit.records.summary import Label
from snugfit.tasks import Classification, Regression, TargetScale, Task
from snugfit.torch.optional import ModuleInfo


class LossHeader(msgspec.Struct):
    loss: LossName
    quantile: float = 0.5


class TaskHeader(msgspec.Struct):
    """The fields of any `Task` but its loss. A regression has no classes."""

    classes: tuple[Label, ...] = ()
    log_target: bool = False
    factors: tuple[float, ...] | None = None
    are_costs: bool = False

    def task(self) -> Task:
        if self.classes:
            return Classification(self.classes, self.factors, self.are_costs)
        return Regression(self.log_target)


class GroupHeader(msgspec.Struct):
    """The networks that share a preprocessor, each as its recipe and share."""

    target_scale: TargetScale
    members: list[tuple[Recipe, float]] = msgspec.field(name="voters")
    has_lookups: bool = False


class EnsembleHeader(msgspec.Struct, kw_only=True):
    """Group `G` has the arrays `G/encoder/*`, `G/effects/*` and `G/N/*`."""

    loss: LossHeader = msgspec.field(name="objective")
    constant: list[float]
    groups: list[GroupHeader] = msgspec.field(name="committees")


class BlendHeader(EnsembleHeader, kw_only=True):
    conformal: tuple[EnsembleHeader, ErrorQuantiles] | None = None
    """That ensemble's arrays are under `difficulty/`."""


class ModelHeader(BlendHeader, kw_only=True):
    """The stored format of a model file."""

    reader: TableReader | None
    """`None` for a module that takes its inputs as they are."""
    reference: Reference | None = None
    task: TaskHeader = msgspec.field(name="answers")
    module_info: ModuleInfo | None = msgspec.field(name="form", default=None)
    known: BlendHeader | None = None
    """Its arrays are under `known/`."""


def save_model(model: Model, path: Path) -> None:
    (blend, tensors), known = _stored_blend(model), None
    if model.known:
        known, more = _stored_blend(model.known)
        tensors |= nested("known", more)
    header = ModelHeader(
        **msgspec.structs.asdict(blend),
        reader=model.reader if isinstance(model.reader, TableReader) else None,
        reference=model.reference,
        task=msgspec.convert(model.task, TaskHeader, from_attributes=True),
        module_info=model.module_info,
        known=known,
    )
    write_tensors(path, header, tensors)


def load_model(path: Path, factory: Any = None) -> Model:
    """`factory` makes the user's module, if the model is one."""
    stored, tensors = read_tensors(path, dict[str, Any])
    with reading(path):
        if stored["reader"]:
            features = stored["reader"]["features"]
            features["inputs"] = list(map(_migrated, features["inputs"]))
        header = msgspec.convert(stored, ModelHeader)
    if factory is not None and header.module_info is None:
        raise SnugfitError(
            f"{path} holds the built-in network, which needs no model. Leave it out."
        )
    task = header.module_info.task(header.task.task()) if header.module_info else header.task.task()
    fitted = partial(restore_module, factory=factory) if header.module_info else _network

    def restored(blend: BlendHeader, arrays: Tensors) -> Model:
        ensemble, conformal = _restored(blend, task, arrays, fitted), None
        if blend.conformal:
            sizes, errors = blend.conformal
            difficulty = _restored(sizes, Regression(), under("difficulty", arrays), _network)
            conformal = Conformal(difficulty, errors)
        reader = header.reader or ArrayReader()
        return Model(reader, ensemble, ensemble.task, header.module_info, conformal)

    with reading(path):
        known = restored(header.known, under("known", tensors)) if header.known else None
        return replace(restored(header, tensors), known=known, reference=header.reference)


def _migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """Formats 1 and 2 had one record for every kind of column, with a second one inside it."""
    if "column" not in stored:
        return stored
    kind = stored["column"]["kind"]
    if kind == "number" and stored["categories"]:
        kind = "code"
    kind = "sparse" if stored.get("sparse_width") else "text" if stored.get("ngrams") else kind
    return {**stored, **stored["column"], "type": kind}


def _stored_blend(model: Model) -> tuple[BlendHeader, dict[str, Any]]:
    (ensemble, tensors), conformal = _stored(model.ensemble), None
    if model.conformal:
        difficulty, more = _stored(model.conformal.difficulty)
        conformal = difficulty, model.conformal.errors
        tensors |= nested("difficulty", more)
    return BlendHeader(**msgspec.structs.asdict(ensemble), conformal=conformal), tensors


def _stored(ensemble: Ensemble) -> tuple[EnsembleHeader, dict[str, Any]]:
    groups = []
    tensors: dict[str, Any] = {}
    for at, (preprocessor, members) in enumerate(ensemble.by_preprocessor().items()):
        if preprocessor.encoder:
            tensors |= nested(f"{at}/encoder", vars(preprocessor.encoder))
        if preprocessor.effects:
            tensors |= nested(f"{at}/effects", vars(preprocessor.effects))
        for place, member in enumerate(members):
            tensors |= nested(f"{at}/{place}", member.fitted.tensors())
        parts = [(member.recipe, member.share) for member in members]
        groups.append(GroupHeader(preprocessor.target_scale, parts, preprocessor.has_lookups))
    loss = LossHeader(ensemble.task.loss, ensemble.task.quantile)
    constant = ensemble.constant[0].tolist()
    return EnsembleHeader(loss=loss, constant=constant, groups=groups), tensors


def _restored(
    header: EnsembleHeader,
    task: Task,
    tensors: Tensors,
    fitted: Callable[[Tensors, Recipe], Fitted],
) -> Ensemble:
    members = []
    for at, group in enumerate(header.groups):
        own = under(str(at), tensors)
        encoder, effects = under("encoder", own), under("effects", own)
        preprocessor = Preprocessor(
            Encoder(**encoder) if encoder else None,
            group.target_scale,
            TargetEncoder(**effects) if effects else None,
            group.has_lookups,
        )
        members += [
            EnsembleMember(preprocessor, recipe, fitted(under(str(place), own), recipe), share)
            for place, (recipe, share) in enumerate(group.members)
        ]
    task = replace(task, loss=header.loss.loss, quantile=header.loss.quantile)
    return Ensemble(task, members, np.array([header.constant]))


def _network(tensors: Tensors, recipe: Recipe) -> Network:
    return Network.from_tensors(tensors, recipe.activation)
