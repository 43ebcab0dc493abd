"""The default search as scikit-learn estimators. They use every row, and keep no test rows."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags, check_array, check_consistent_length, check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from snugfit.data.read.cells import free_name
from snugfit.data.read.frames import open_memory
from snugfit.records.arrays import Floats
from snugfit.records.errors import SnugfitError
from snugfit.records.recipe import TaskName
from snugfit.report.progress import Progress
from snugfit.study.fit import fit
from snugfit.study.options import Effort


class _SnugEstimator(BaseEstimator):  # type: ignore[misc]
    def __init__(
        self,
        *,
        effort: Effort = "normal",
        time_limit: float | None = None,
        folds: int | None = None,
        time: str | None = None,
        ignore: str | Sequence[str] = (),
        independent: bool = False,
        set: dict[str, Any] | None = None,
        vary: dict[str, list[Any]] | None = None,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.effort = effort
        self.time_limit = time_limit
        self.folds = folds
        self.time = time
        self.ignore = ignore
        self.independent = independent
        self.set = set
        self.vary = vary
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags

    def _fit(
        self, X: Any, y: NDArray[Any], task: TaskName, sample_weight: Any, groups: Any
    ) -> Self:
        frame, categorical = _table(self._checked(X, fitting=True))
        if isinstance(sample_weight, Real):
            sample_weight = np.full(len(y), sample_weight)
        check_consistent_length(frame, y, sample_weight, groups)
        self._columns = frame.columns
        added: dict[str, str] = {}
        for role, values in (("weight", sample_weight), ("group", groups)):
            if values is not None:
                added[role] = free_name(role, frame.columns)
                frame = frame.with_columns(pl.Series(added[role], column_or_1d(values).tolist()))
        seed = self.random_state
        ignored = [self.ignore] if isinstance(self.ignore, str) else list(self.ignore or ())
        self.study_ = fit(
            (frame, y),
            task=task,
            ignore=ignored,
            categorical=[name for name in categorical if name not in (*ignored, self.time)],
            weight=added.get("weight"),
            group=added.get("group"),
            time=self.time,
            independent=self.independent,
            test_fraction=0,
            folds=self.folds,
            seed=seed if isinstance(seed, int) else check_random_state(seed).randint(2**31),
            set=self.set,
            vary=self.vary,
            effort=self.effort,
            time_limit=self.time_limit,
            jobs=1 if self.n_jobs is None else self.n_jobs,
            progress=Progress(shown=False, tell=lambda _: None),
        )
        self.study_.forget_rows()
        # scikit-learn asks that a row's prediction be the same in any batch, to seven digits.
        model = self.study_.model
        self.study_.model = replace(model, ensemble=replace(model.ensemble, precise=True))
        return self

    def _rows(self, X: Any) -> Any:
        """The rows to predict, under the training names. scikit-learn matches columns by order."""
        check_is_fitted(self)
        X = self._checked(X, fitting=False)
        if isinstance(X, np.ndarray):  # The model predicts from a dict without polars.
            return dict(zip(self._columns, X.T, strict=True))
        frame, _ = _table(X)
        frame.columns = self._columns
        return frame

    def _checked(self, X: Any, fitting: bool) -> Any:
        """`X` after scikit-learn's checks of its shape and names. A frame is left as it is."""
        if not nw.dependencies.is_into_dataframe(X):
            X = check_array(
                # A list that mixes text and numbers would become an array of text.
                np.array(X, object) if isinstance(X, list) else X,
                accept_sparse=True,
                dtype=None,
                ensure_all_finite=False,
                ensure_min_samples=2 if fitting else 1,
                estimator=self,
            )
        validate_data(self, X, reset=fitting, skip_check_array=True)
        return X

    def _targets(self, y: Any, dtype: type | None) -> NDArray[Any]:
        if y is None:
            raise SnugfitError("fit requires y to be passed, but the target y is None.")
        column = column_or_1d(y, warn=True)
        return np.asarray(check_array(column, dtype=dtype, ensure_2d=False, input_name="y"))


def _table(X: Any) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """The rows as a frame, and the columns that came marked as categories."""
    cells = open_memory(X)
    return pl.concat(block.frame for block in cells.blocks()), tuple(cells.categorical)


class SnugClassifier(ClassifierMixin, _SnugEstimator):  # type: ignore[misc]
    """Searches regularized networks and averages the best. Takes raw frames, with text and blanks.

    The parameters are `snugfit.fit`'s, with `random_state` for `seed` and `n_jobs` for `jobs`.
    After `fit`, `study_` holds the study: its evidence, and what it noticed in the data.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        labels = self._targets(y, dtype=None)
        check_classification_targets(labels)
        self.classes_ = np.unique(labels)
        if not all(str(label).strip() for label in self.classes_):
            raise SnugfitError("Every row needs a label, and y holds empty text. Drop those rows.")
        return self._fit(X, labels, "classification", sample_weight, groups)

    def predict_proba(self, X: Any) -> Floats:
        rows, model = self._rows(X), self.study_.model
        return model.predict_proba(rows)[:, [model.classes.index(one) for one in self.classes_]]

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])


class SnugRegressor(RegressorMixin, _SnugEstimator):  # type: ignore[misc]
    """Predicts a number. It takes the same parameters and data as `SnugClassifier`."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        return self._fit(X, self._targets(y, dtype=float), "regression", sample_weight, groups)

    def predict(self, X: Any) -> Floats:
        rows = self._rows(X)
        return self.study_.model.predict(rows)
