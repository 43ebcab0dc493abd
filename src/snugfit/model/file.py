"""The model file: everything that predicting needs, and no training rows."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from snugfit.data.effects import Effects
from snugfit.data.encoding import Encoder
from snugfit.model.ensemble import Ensemble, EnsembleMember, Preprocessor, TargetScale
from snugfit.model.model import ArrayReader, Decoder, Model, TableReader
from snugfit.model.module import restore_module
from snugfit.records.errors import SnugfitError
from snugfit.records.network import Fitted, Network
from snugfit.records.objective import Objective
from snugfit.records.recipe import Recipe
from snugfit.records.storage import Tensors, nested, read_tensors, reading, under, write_tensors
from snugfit.torch.optional import ModuleInfo


class GroupHeader(msgspec.Struct):
    """The networks that share a preprocessor, each as its recipe and share."""

    target_scale: TargetScale
    members: list[tuple[Recipe, float]] = msgspec.field(name="voters")
    has_lookups: bool = False


class ModelHeader(msgspec.Struct, kw_only=True):
    """The stored format of a model file. Group `G` has `G/encoder/*`, `G/effects/*` and `G/N/*`."""

    reader: TableReader | None
    """`None` for a module that takes its inputs as they are."""
    decoder: Decoder = msgspec.field(name="answers")
    objective: Objective
    constant: list[float]
    groups: list[GroupHeader] = msgspec.field(name="committees")
    module_info: ModuleInfo | None = msgspec.field(name="form", default=None)


def save_model(model: Model, path: Path) -> None:
    groups = []
    tensors: dict[str, Any] = {}
    for at, (preprocessor, members) in enumerate(model.ensemble.by_preprocessor().items()):
        if preprocessor.encoder:
            tensors |= nested(f"{at}/encoder", vars(preprocessor.encoder))
        if preprocessor.effects:
            tensors |= nested(f"{at}/effects", vars(preprocessor.effects))
        for place, member in enumerate(members):
            tensors |= nested(f"{at}/{place}", member.fitted.tensors())
        parts = [(member.recipe, member.share) for member in members]
        groups.append(GroupHeader(preprocessor.target_scale, parts, preprocessor.has_lookups))
    header = ModelHeader(
        reader=model.reader if isinstance(model.reader, TableReader) else None,
        decoder=model.decoder,
        objective=model.ensemble.objective,
        constant=model.ensemble.constant[0].tolist(),
        groups=groups,
        module_info=model.module_info,
    )
    write_tensors(path, header, tensors)


def load_model(path: Path, factory: Any = None) -> Model:
    """`factory` makes the user's module, if the model is one."""
    header, tensors = read_tensors(path, ModelHeader)
    if factory is not None and header.module_info is None:
        raise SnugfitError(
            f"{path} holds the built-in network, which needs no model. Leave it out."
        )

    def restored(weights: Tensors, recipe: Recipe) -> Fitted:
        if header.module_info:
            return restore_module(weights, recipe, factory)
        return Network.from_tensors(weights, recipe.activation)

    members = []
    with reading(path):
        for at, group in enumerate(header.groups):
            own = under(str(at), tensors)
            encoder, effects = under("encoder", own), under("effects", own)
            preprocessor = Preprocessor(
                Encoder(**encoder) if encoder else None,
                group.target_scale,
                Effects(**effects) if effects else None,
                group.has_lookups,
            )
            members += [
                EnsembleMember(
                    preprocessor, recipe, restored(under(str(place), own), recipe), share
                )
                for place, (recipe, share) in enumerate(group.members)
            ]
    ensemble = Ensemble(header.objective, members, np.array([header.constant]))
    return Model(header.reader or ArrayReader(), ensemble, header.decoder, header.module_info)
