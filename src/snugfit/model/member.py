"""One network of an ensemble, with what its fold learned about the inputs and the target."""

from dataclasses import dataclass
from typing import Any

from snugfit.data.encoding import Encoder
from snugfit.data.target_encoding import TargetEncoder, with_effects
from snugfit.records.arrays import Floats
from snugfit.records.inputs import with_sparse
from snugfit.records.network import Fitted
from snugfit.records.recipe import Recipe
from snugfit.tasks import TargetScale


@dataclass(frozen=True, eq=False)
class Preprocessor:
    """What was learned from one fold's training rows before any network saw them."""

    encoder: Encoder | None
    """`None` when the networks take the inputs as they are."""
    target_scale: TargetScale
    effects: TargetEncoder | None = None
    has_lookups: bool = False
    """Whether each value and n-gram that `effects` knows is also an input of its own."""

    def encode(self, inputs: Any, own_effects: Floats | None = None) -> Any:
        """A `FeatureMatrix` as a network's inputs.

        Training rows pass `own_effects`, which were fitted without their own targets.
        """
        if self.encoder is None:
            return inputs
        if self.effects is None:
            return self.encoder.encode(inputs.values)
        added = self.effects.columns(inputs) if own_effects is None else own_effects
        encoded = self.encoder.encode(with_effects(inputs, added))
        return with_sparse(encoded, self.effects.blocks(inputs)) if self.has_lookups else encoded


@dataclass(frozen=True, eq=False)
class EnsembleMember:
    preprocessor: Preprocessor
    recipe: Recipe
    fitted: Fitted
    share: float
