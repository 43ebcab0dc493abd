"""The rows of a study, ready to train on, whatever kind of data they came from."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from snugfit.data.encoding import Encoder, Encoding
from snugfit.data.splitting import clusterings
from snugfit.evidence.intervals import Sample
from snugfit.model.ensemble import TargetScale
from snugfit.model.module import ModuleForm
from snugfit.model.readers import Reader
from snugfit.records.arrays import Floats, Ints
from snugfit.records.objective import Objective
from snugfit.study.modules.own import OwnModule, Yardstick
from snugfit.study.split import Split
from snugfit.training.protocol import Examples, Fold


@dataclass(frozen=True, eq=False)
class Prepared:
    """What was learned from some training rows, and those rows as a trainer takes them."""

    encoder: Encoder | None
    target_scale: TargetScale
    fold: Fold


@dataclass(frozen=True, eq=False)
class Problem:
    inputs: Any
    """Every row; `inputs[rows]` takes some."""
    targets: Floats
    """Class indices or numbers; with `log_target`, their logarithms."""
    weights: Floats
    objective: Objective
    split: Split
    reader: Reader
    learn_encoder: Callable[[Ints, Encoding], Encoder | None]
    module: OwnModule | None = None
    """`None` for the built-in network."""
    sealed: Floats | None = None
    """In a module's study that was opened again, the model's predictions for the test rows."""

    @property
    def form(self) -> ModuleForm | None:
        return self.module.form if self.module else None

    @cached_property
    def _yardstick(self) -> Yardstick:
        return self.module.yardstick(self.objective) if self.module else self.objective

    def constant_guess(self, rows: Ints) -> Floats:
        return self._yardstick.constant_guess(self.targets[rows], self.weights[rows])

    def target_scale(self, rows: Ints) -> TargetScale:
        learned = TargetScale.learn(self.objective, self.targets[rows], self.weights[rows])
        return self.module.target_scale(learned) if self.module else learned

    def row_losses(self, predictions: Floats, rows: Ints) -> Floats:
        """`predictions` has one for each of `rows`, or one for them all."""
        each = np.broadcast_to(predictions, (len(rows), predictions.shape[1]))
        return self._yardstick.row_losses(each, self.targets[rows])

    def sample(self, rows: Ints) -> Sample:
        return Sample(self.weights[rows], clusterings(self.split.structure, rows))

    def prepare_fold(self, fold: int, encoding: Encoding) -> Prepared:
        rows = self.split.folds[fold]
        return self.prepare(rows.train, encoding, fold, rows.validation, rows.panels)

    def prepare(
        self,
        train: Ints,
        encoding: Encoding,
        number: int = 0,
        validation: Ints | None = None,
        panels: Ints | None = None,
    ) -> Prepared:
        """Each `number` has its own seed, so that averaged networks differ."""
        encoder, scale = self.learn_encoder(train, encoding), self.target_scale(train)

        def examples(rows: Ints) -> Examples:
            inputs = encoder.encode(self.inputs[rows]) if encoder else self.inputs[rows]
            return Examples.weighted(inputs, scale.apply(self.targets[rows]), self.weights[rows])

        validating = None if validation is None else examples(validation)
        fold = Fold(
            classes=self.objective.classes,
            train=examples(train),
            validation=validating,
            seed=self.seed(number),
            panels=panels,
            units=(scale.centre, scale.scale),
        )
        return Prepared(encoder, scale, fold)

    def seed(self, number: int) -> int:
        return int(np.random.SeedSequence([self.split.summary.seed, number]).generate_state(1)[0])
