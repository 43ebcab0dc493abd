"""The model file: everything that predicting needs, and no training rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from snugfit.data.encoding import Encoder
from snugfit.model.answers import Answers
from snugfit.model.ensemble import Committee, Ensemble, TargetScale, Voter
from snugfit.model.predictor import Model
from snugfit.model.readers import TableReader
from snugfit.records.network import Network
from snugfit.records.objective import Objective
from snugfit.records.recipe import Recipe
from snugfit.records.tensor_file import nested, read_tensors, reading, under, write_tensors


@dataclass(frozen=True)
class _CommitteeHeader:
    target_scale: TargetScale
    voters: list[tuple[Recipe, float]]


@dataclass(frozen=True)
class _Header:
    reader: TableReader
    answers: Answers
    objective: Objective
    constant: list[float]
    committees: list[_CommitteeHeader]


def save_model(model: Model, path: Path) -> None:
    ensemble, tensors, committees = model.ensemble, {}, []
    for at, committee in enumerate(ensemble.committees):
        if committee.encoder:
            tensors |= nested(f"{at}/encoder", vars(committee.encoder))
        for place, voter in enumerate(committee.voters):
            tensors |= nested(f"{at}/{place}", voter.fitted.tensors())
        voters = [(voter.recipe, voter.share) for voter in committee.voters]
        committees.append(_CommitteeHeader(committee.target_scale, voters))
    constant = ensemble.constant[0].tolist()
    header = _Header(model.reader, model.answers, ensemble.objective, constant, committees)
    write_tensors(path, header, tensors)


def load_model(path: Path) -> Model:
    header, tensors = read_tensors(path, _Header)
    committees = []
    with reading(path):
        for at, committee in enumerate(header.committees):
            own = under(str(at), tensors)
            encoder = under("encoder", own)
            voters = [
                Voter(
                    recipe, Network.from_tensors(under(str(place), own), recipe.activation), share
                )
                for place, (recipe, share) in enumerate(committee.voters)
            ]
            committees.append(
                Committee(Encoder(**encoder) if encoder else None, committee.target_scale, voters)
            )
    ensemble = Ensemble(header.objective, committees, np.array([header.constant]))
    return Model(header.reader, ensemble, header.answers)
