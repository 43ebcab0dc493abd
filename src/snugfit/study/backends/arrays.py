"""The rows of a study whose task is `Arrays`. Their targets stay with their inputs."""

from dataclasses import dataclass, field, replace

import numpy as np

from snugfit.data.encoding import Encoding
from snugfit.data.folds import FoldRows
from snugfit.model.arrays import ArrayModel, with_targets
from snugfit.model.member import Preprocessor
from snugfit.model.model import Model
from snugfit.model.module import UNBOUNDED
from snugfit.records.arrays import Floats, Ints
from snugfit.records.network import Fitted
from snugfit.study.dataset import Dataset
from snugfit.tasks import Arrays, TargetScale
from snugfit.training.protocol import Examples, Fold


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayDataset(Dataset):
    """Unless the data is a table, `targets` hold only a number that stands for each row's."""

    like: ArrayModel
    """The module with any weights. The constant guess takes the shapes of its outputs."""
    _found: dict[tuple[bytes, ...], Floats] = field(default_factory=dict)
    """What has been computed by a pass over some rows."""

    @property
    def features(self) -> None:
        """The findings on a table's columns need predictions, and there are only scores."""

    def constant_guess(self, rows: Ints) -> Floats:
        if (key := (rows.tobytes(),)) not in self._found:
            weights, draws = self.weights[rows], np.random.default_rng(0)
            # Drawing rows by their weights stands in for weighting them.
            some = draws.choice(rows, len(rows), bool(np.ptp(weights)), weights / weights.sum())
            self._found[key] = self.like.best_constant(self.inputs[some], self.targets[some])
        return self._found[key]

    def guesses(self, train: Ints, rows: Ints) -> Floats:
        if (key := (train.tobytes(), rows.tobytes())) not in self._found:
            constant, inputs = self.constant_guess(train), self.inputs[rows]
            self._found[key] = self.like.constant_scores(constant, inputs, self.targets[rows])
        return self._found[key]

    def test_predictions(self, model: Model) -> Floats:
        rows = self.split.test
        return model.judged(self.inputs[rows], self.targets[rows], self.like.function)

    def held_out(self, fitted: Fitted, examples: Examples) -> Floats:
        member = replace(
            self.like.members[0], preprocessor=Preprocessor(None, UNBOUNDED), fitted=fitted
        )
        return replace(self.like, members=[member]).scores(examples.inputs, None)

    def target_scale(self, rows: Ints) -> TargetScale:
        """Scores are in the user's units. The trainer does any standardizing out of sight."""
        return UNBOUNDED

    def prepare(
        self, rows: FoldRows, encoding: Encoding = "plain", number: int = 0
    ) -> tuple[Preprocessor, Fold]:
        preprocessor, fold = super().prepare(rows, encoding, number)
        validation = fold.validation and bringing_targets(fold.validation)
        return preprocessor, replace(
            fold, train=bringing_targets(fold.train), validation=validation
        )


def bringing_targets(examples: Examples) -> Examples:
    return replace(examples, inputs=with_targets(examples.inputs, examples.targets))


def described(dataset: Dataset, task: Arrays) -> Dataset:
    """With a summary of the real targets, and no notice about the numbers that stand for them."""
    how = "your loss judges them" if task.has_own_loss else f"they get the {task.loss_title}"
    summary = replace(
        dataset.summary,
        task="classification" if task.form in ("labels", "classes") else "regression",
        task_reason=f"Each row has {task.description}, and {how}.",
    )
    notices = [notice for notice in dataset.notices if notice.kind != "wild-target"]
    return replace(dataset, summary=summary, notices=notices)
