"""The model that a study hands back: raw rows in, predictions out."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from importlib.util import find_spec
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from snugfit.data.features import FeatureMatrix, Features
from snugfit.data.forks import require_polars
from snugfit.data.npz import is_npz, read_array
from snugfit.data.read.cells import free_name
from snugfit.data.read.schema import Dialect, ReadOptions, Target
from snugfit.data.read.table import read_chunks
from snugfit.data.write import check_suffix, write_table
from snugfit.model.arrays import ArrayModel
from snugfit.model.conformal import Conformal
from snugfit.model.ensemble import Ensemble
from snugfit.model.explain import shapley_values
from snugfit.model.module import plain_module, scorer_for
from snugfit.model.plain_rows import PlainRows
from snugfit.records.arrays import Floats, Ints
from snugfit.records.errors import SnugfitError, counted, listing, warn
from snugfit.records.evaluation import Reference
from snugfit.records.storage import check_may_replace, plain_data
from snugfit.records.summary import Label, Notice
from snugfit.tasks import Arrays, Classification, Regression, Task
from snugfit.torch.optional import ModuleInfo, import_named

if TYPE_CHECKING:
    from torch import nn

    from snugfit.model.evaluation.evaluator import Evaluator
    from snugfit.model.evaluation.scoring import Bounds


@dataclass(frozen=True)
class TableReader:
    """Reads the rows that a user hands to `predict` as the training table was read."""

    features: Features
    positional: tuple[str, ...]
    """The training table's columns, which name those of a bare array."""
    typical: tuple[float | None, ...] = ()
    """A typical training row's features, from which explanations start. Format 1 stored none."""
    target: str = ""
    unknown_targets: tuple[float, ...] = ()
    """The codes, such as -999, that meant that a training row had no target."""
    encoding: str = "Windows-1252"
    """The training file's, which later files are likely to share. Formats 1 and 2 knew no other."""

    def inputs(self, rows: Any, tell: Callable[[Notice], None]) -> Iterator[FeatureMatrix]:
        """The features of a chunk of rows at a time. `tell` gets each notice about them."""
        if (features := self._plain_rows.read(rows)) is None:
            yield from (features for features, *_ in self.batches(rows, ReadOptions(), tell))
            return
        if (surprises := self.features.surprises(features)).any():
            for notice in self.features.notices(surprises, len(features)):
                tell(notice)
        yield features

    @cached_property
    def _plain_rows(self) -> PlainRows:
        return PlainRows(self.features, self.positional)

    def batches(
        self, rows: Any, options: ReadOptions, tell: Callable[[Notice], None]
    ) -> Iterator[tuple[FeatureMatrix, pl.DataFrame, Dialect]]:
        """As `inputs`, each with the chunk's columns as they were given, and their dialect."""
        columns = self.features.inputs
        surprises, count = np.zeros((6, len(columns)), np.int64), 0
        for chunk in read_chunks(rows, columns, options, tell, self.positional, self.encoding):
            matrix = self.features.matrix(chunk.typed)
            surprises += self.features.surprises(matrix)
            count += len(matrix)
            yield matrix, chunk.original, chunk.dialect
        for notice in self.features.notices(surprises, count):
            tell(notice)


@dataclass(frozen=True)
class ArrayReader:
    """For a module that takes arrays, tensors, a Dataset, a DataLoader or an `.npz` file's `X`."""

    def inputs(self, rows: Any, tell: Callable[[Notice], None]) -> Iterator[Any]:
        from snugfit.torch.data import rows_of

        yield rows_of("The data to predict", read_array(rows, "X") if is_npz(rows) else rows)

    def batches(
        self, rows: Any, options: ReadOptions, tell: Callable[[Notice], None]
    ) -> Iterator[tuple[Any, pl.DataFrame, Dialect]]:
        for inputs in self.inputs(rows, tell):
            yield inputs, pl.DataFrame({"row": np.arange(len(inputs))}), Dialect()


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """`rows` is a file's path, a frame, a dict or a list of them, or an array."""

    reader: TableReader | ArrayReader
    ensemble: Ensemble
    task: Task
    """The ensemble's task, with the rule that decides between classes."""
    reference: Reference | None = field(default=None, kw_only=True)
    """Formats 1 and 2 stored none."""
    module_info: ModuleInfo | None = None
    """`None` for the built-in network."""
    conformal: Conformal | None = None
    known: "Model | None" = None
    """Predicts the rows whose key was seen in training. This model's own networks do the rest."""

    @property
    def module(self) -> "nn.Module":
        """A copy of your trained module: on the CPU, in eval mode, and in your target's units."""
        if self.module_info is None:
            raise SnugfitError("Only a study of your own module, with model=, gives one back.")
        return plain_module(self.ensemble, self.module_info)

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels, in the order of `predict_proba`'s columns; empty for a regression."""
        return self.task.classes if isinstance(self.task, Classification) else ()

    @property
    def flagged(self) -> Label | None:
        """The rarer of two classes. Every row's reasons explain it, so a sign has one meaning."""
        if isinstance(self.task, Classification) and len(self.classes) == 2:
            return self.classes[self.task.rarest(self.ensemble.constant)]
        return None

    def predict(self, rows: Any) -> NDArray[Any]:
        """A label or a number for each row; from your own module, an array like its target."""
        if isinstance(self.task, Arrays):
            return self._array_answers(self.task, rows, as_probabilities=False)
        return self.task.decode(self._for_each(rows, self.predictions))

    def predict_proba(self, rows: Any) -> Floats:
        """`[rows, classes]`; for an array of classes or labels, in the shape of the outputs."""
        if isinstance(task := self.task, Arrays) and task.metric_name == "accuracy":
            return self._array_answers(task, rows, as_probabilities=True)
        if not self.classes:
            raise SnugfitError("Only classes have probabilities; for a regression, use predict.")
        return self._for_each(rows, self.predictions)

    def predict_interval(self, rows: Any, level: float = 0.9) -> Floats:
        """`[rows, 2]`: bounds that hold the target for this share of new rows."""
        self._require_intervals()
        return self._for_each(rows, lambda x: self.interval(x, self.predictions(x), level), width=2)

    def explain(self, rows: Any, label: Label | None = None) -> pl.DataFrame:
        """`base`, the prediction for a typical row, and each column's share of the difference.

        For classes they add up to the probability of `label`, by default the predicted class.
        """
        names = self._explained().features.names
        if label is not None and label not in self.classes:
            kinds = f"one of {listing(self.classes)}" if self.classes else "left out for a number"
            raise SnugfitError(f"label must be {kinds}; got {label!r}.")
        found = self._for_each(rows, lambda x: self._shares(x, label), width=1 + len(names))
        require_polars()
        return pl.DataFrame(found, [free_name("base", names), *names], orient="row")

    def evaluate(self, rows: Any, *, target: str | None = None, loss: Any = None) -> dict[str, Any]:
        """What a test gives, on rows that have the target, and whether the model still holds.

        The rows are taken to be new, since a model keeps none; `study.evaluate` checks that.
        `target` is needed if the column has another name, and `loss` if you fitted with your own.
        """
        evaluator = self.evaluator(target, import_named("loss", loss))
        found = evaluator.evaluate_unchecked(evaluator.read(rows, ReadOptions()))
        warn(found.notices)
        return plain_data(found)

    def export(self, path: str | os.PathLike[str]) -> None:
        """Write one ONNX file that predicts from raw columns, with onnxruntime alone."""
        if self.module_info or not isinstance(self.reader, TableReader):
            raise SnugfitError(
                "export is for the built-in network. For your own, pass model.module to "
                "torch.onnx.export."
            )
        if Path(path).suffix.lower() != ".onnx":  # So that no other file is ever overwritten.
            raise SnugfitError(f"An exported model's name must end in .onnx; got {path}.")
        if find_spec("onnx") is None:
            raise SnugfitError('export needs onnx. Install the extra: pip install "snugfit[onnx]"')
        from snugfit.model.export import export

        known = self.known.ensemble if self.known else None
        export(self.reader.features, self.ensemble, known, self.task, Path(path))

    def predictions(self, inputs: Any) -> Floats:
        """`[rows, classes]` probabilities or `[rows, 1]` numbers, for rows that have been read."""
        if self.known is None:
            return self.ensemble.predictions(inputs)
        return self._routed(inputs, lambda model, rows: model.ensemble.predictions(inputs[rows]))

    def judged(self, inputs: Any, targets: Floats, loss: Any) -> Floats:
        """The predictions to score, for rows that have been read. Only arrays need the rest."""
        if not isinstance(self.task, Arrays):
            return self.predictions(inputs)
        model = ArrayModel(self.task, self.ensemble.members, loss)
        return model.judged(self.ensemble.constant, inputs, targets)

    def interval(self, inputs: Any, predictions: Floats, level: float) -> Floats:
        """`predict_interval` for rows that have been read and predicted."""

        def bounds(model: Model, rows: Ints | slice) -> Floats:
            own = inputs[rows] if isinstance(inputs, FeatureMatrix) else None
            return model._require_intervals().interval(own, predictions[rows], level)

        return self.task.in_units(self._routed(inputs, bounds))

    def _routed(self, inputs: Any, answer: "Callable[[Model, Ints | slice], Floats]") -> Floats:
        """Each row's answer from the model that serves it."""
        if self.known is None:
            return answer(self, slice(None))
        assert isinstance(self.reader, TableReader)
        is_known = self.reader.features.is_known(inputs)
        if is_known.all() or not is_known.any():
            return answer(self.known if is_known.all() else self, slice(None))
        known, new = np.flatnonzero(is_known), np.flatnonzero(~is_known)
        both = np.vstack([answer(self.known, known), answer(self, new)])
        return both[np.argsort(np.concatenate([known, new]))]

    def write_scored(
        self,
        data: Path,
        out: Path,
        options: ReadOptions,
        tell: Callable[[Notice], None],
        level: float | None,
        reasons: int,
    ) -> int:
        """Write a file's rows with their predictions, in its own dialect. Returns their number."""
        check_suffix(out)
        check_may_replace(out)
        first, dialect = next(chunks := self._scored(data, options, tell, level, reasons))
        names = self._explained().features.names if reasons else []
        dialect = dialect.fit_for("".join([*map(str, self.classes), *names]))
        if data.suffix.lower() == ".tsv":  # Its name asked for the tabs, and that of `out` may not.
            dialect = replace(dialect, delimiter=",")
        return write_table(chain([first], (frame for frame, _ in chunks)), out, dialect, tell)

    def _scored(
        self,
        rows: Any,
        options: ReadOptions,
        tell: Callable[[Notice], None],
        level: float | None,
        reasons: int,
    ) -> Iterator[tuple[pl.DataFrame, Dialect]]:
        """The rows' own columns with the predictions beside them, a chunk at a time.

        `level` adds an interval. `reasons` adds that many columns: those with the largest shares.
        """
        if level is not None:
            self._require_intervals()
        for inputs, original, dialect in self.reader.batches(rows, options, tell):
            if isinstance(self.task, Arrays):
                added = ArrayModel(self.task, self.ensemble.members).columns(inputs)
            else:
                added = self.task.columns(predictions := self.predictions(inputs))
            if level is not None:
                added += map(
                    pl.Series, ("lower", "upper"), self.interval(inputs, predictions, level).T
                )
            if reasons:
                added += self._reasons(inputs, reasons)
            taken = [*original.columns, self._target]
            added = [one.alias(free_name(one.name, taken)) for one in added]
            yield original.hstack(added), dialect

    def evaluator(self, target: str | None, loss: Any) -> "Evaluator":
        from snugfit.model.evaluation.evaluator import Evaluator  # It loads SciPy, which is slow.

        table = self.reader if isinstance(self.reader, TableReader) else None
        name = target or (table.target if table else "target")
        return Evaluator(
            features=table.features if table else None,
            positional=table.positional if table else (),
            encoding=table.encoding if table else "",
            target=Target(
                name,
                "classification" if self.classes else "regression",
                "",
                self.classes,
                table.unknown_targets if table else (),
            ),
            predict=partial(self.judged, loss=loss),
            bounds=self.bounds,
            constant=self.ensemble.constant,
            task=self.task,
            scorer=scorer_for(self.task, self.module_info, loss),
            loss_name=self.loss_name,
            reference=self.reference,
        )

    @property
    def loss_name(self) -> str:
        name = (self.module_info and self.module_info.loss_name) or self.task.loss_title
        is_logged = isinstance(self.task, Regression) and self.task.log_target
        return name + " of the logarithm" * is_logged

    @property
    def bounds(self) -> "Bounds | None":
        """`interval`, if there were enough validation rows for the level that tests report."""
        from snugfit.model.evaluation.scoring import LEVEL

        return self.interval if self.conformal and self.conformal.reaches(LEVEL) else None

    @property
    def _target(self) -> str:
        return self.reader.target if isinstance(self.reader, TableReader) else ""

    def _reasons(self, inputs: FeatureMatrix, count: int) -> Iterator[pl.Series]:
        names, shares = (
            pl.Series(self._explained().features.names),
            self._shares(inputs, self.flagged)[:, 1:],
        )
        order = np.argsort(-np.abs(shares), axis=1, kind="stable")[:, :count]
        for rank, columns in enumerate(order.T, start=1):
            share = pl.Series(f"reason_{rank}_share", shares[np.arange(len(shares)), columns])
            yield names.gather(columns).set(share == 0, None).alias(f"reason_{rank}")
            yield share

    def _shares(self, inputs: FeatureMatrix, label: Label | None = None) -> Floats:
        """`[rows, 1 + columns]`: the numbers of `explain`."""
        reader, predictions = self._explained(), self.predictions(inputs)
        outputs = self.task.decisions(predictions)
        if label is not None:
            outputs[:] = self.classes.index(label)

        def predict(variants: FeatureMatrix, rows: Ints) -> Floats:
            found = self.predictions(variants)
            return self.task.in_units(found[np.arange(len(rows)), outputs[rows]])

        shares = shapley_values(predict, reader.features, inputs, np.array(reader.typical, float))
        # float32 rounds differently in another batch, and a row is to add up exactly.
        rows, total = np.arange(len(inputs)), self.task.in_units(predictions)
        shares[rows, np.abs(shares).argmax(axis=1)] += total[rows, outputs] - shares.sum(axis=1)
        return shares

    def _explained(self) -> TableReader:
        if not isinstance(self.reader, TableReader) or isinstance(self.task, Arrays):
            raise SnugfitError("explain is for one class or number from a table's columns.")
        if not self.reader.typical:
            raise SnugfitError(
                "An explanation starts from a typical training row, and this model was saved "
                "without one, by an earlier snugfit. Fit it again, into a new folder."
            )
        return self.reader

    def _require_intervals(self) -> Conformal:
        if not isinstance(self.task, Regression):
            raise SnugfitError("Only numbers have intervals; for classes, use predict_proba.")
        if self.conformal is None:
            raise SnugfitError(
                "Intervals come from the out-of-fold errors, and this model keeps none: it is from "
                "an earlier snugfit, has a loss function of your own, or had under ten validation "
                "rows. Fit it again, into a new folder."
            )
        return self.conformal

    def _array_answers(self, task: Arrays, rows: Any, as_probabilities: bool) -> NDArray[Any]:
        chunks = self.reader.inputs(rows, lambda notice: warn([notice], depth=2))
        answers: NDArray[Any] = ArrayModel(task, self.ensemble.members).answers(
            chunks, as_probabilities
        )
        return answers

    def _for_each(self, rows: Any, answer: Callable[[Any], Floats], width: int = 0) -> Floats:
        """`answer` for each chunk of the rows. What reading them noticed is raised as warnings."""
        notices: list[Notice] = []
        parts = [answer(inputs) for inputs in self.reader.inputs(rows, notices.append)]
        warn(notices, depth=2)
        return np.concatenate(parts or [np.zeros((0, width or self.ensemble.constant.shape[1]))])

    def __repr__(self) -> str:
        return f"<snugfit model: {counted(len(self.ensemble.members), 'network')}>"
