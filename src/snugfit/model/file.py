"""The model file: everything that predicting needs, and no training rows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from snugfit.data.encoding import Encoder
from snugfit.model.answers import Answers
from snugfit.model.ensemble import Committee, Ensemble, TargetScale, Voter
from snugfit.model.module import ModuleForm, restore_module
from snugfit.model.predictor import Model
from snugfit.model.readers import ArrayReader, TableReader
from snugfit.records.errors import SnugfitError
from snugfit.records.network import Fitted, Network
from snugfit.records.objective import Objective
from snugfit.records.recipe import Recipe
from snugfit.records.tensor_file import Tensors, nested, read_tensors, reading, under, write_tensors


@dataclass(frozen=True)
class _CommitteeHeader:
    target_scale: TargetScale
    voters: list[tuple[Recipe, float]]


@dataclass(frozen=True)
class _Header:
    reader: TableReader | None
    """`None` for a module that takes its inputs as they are."""
    answers: Answers
    objective: Objective
    constant: list[float]
    committees: list[_CommitteeHeader]
    form: ModuleForm | None = None


def save_model(model: Model, path: Path) -> None:
    ensemble, committees = model.ensemble, []
    tensors: dict[str, Any] = {}
    for at, committee in enumerate(ensemble.committees):
        if committee.encoder:
            tensors |= nested(f"{at}/encoder", vars(committee.encoder))
        for place, voter in enumerate(committee.voters):
            tensors |= nested(f"{at}/{place}", voter.fitted.tensors())
        voters = [(voter.recipe, voter.share) for voter in committee.voters]
        committees.append(_CommitteeHeader(committee.target_scale, voters))
    constant = ensemble.constant[0].tolist()
    reader = model.reader if isinstance(model.reader, TableReader) else None
    header = _Header(reader, model.answers, ensemble.objective, constant, committees, model.form)
    write_tensors(path, header, tensors)


def load_model(path: Path, factory: Any = None) -> Model:
    """`factory` makes the user's module, if the model is one."""
    header, tensors = read_tensors(path, _Header)
    if factory is not None and header.form is None:
        raise SnugfitError(
            f"{path} holds the built-in network, which needs no model. Leave it out."
        )

    def restored(weights: Tensors, recipe: Recipe) -> Fitted:
        if header.form:
            return restore_module(weights, recipe, factory)
        return Network.from_tensors(weights, recipe.activation)

    committees = []
    with reading(path):
        for at, committee in enumerate(header.committees):
            own = under(str(at), tensors)
            encoder = under("encoder", own)
            voters = [
                Voter(recipe, restored(under(str(place), own), recipe), share)
                for place, (recipe, share) in enumerate(committee.voters)
            ]
            committees.append(
                Committee(Encoder(**encoder) if encoder else None, committee.target_scale, voters)
            )
    ensemble = Ensemble(header.objective, committees, np.array([header.constant]))
    return Model(header.reader or ArrayReader(), ensemble, header.answers, header.form)
