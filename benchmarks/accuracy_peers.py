"""Each contestant of `accuracy.py`, with its defaults, on one thread.

A contestant takes training rows, their targets and test rows. It returns probabilities in the
order of the sorted classes, or numbers.
"""

from functools import partial

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from snugfit import SnugClassifier, SnugRegressor, fit


def predictions(model, X, y, X_test, has_classes):
    model.fit(X, y)
    return model.predict_proba(X_test) if has_classes else model.predict(X_test)


def text_columns(X):
    return list(X.select_dtypes(exclude="number"))


def without_blank_text(X):
    return X.assign(
        **{name: X[name].astype(str).fillna("").astype(object) for name in text_columns(X)}
    )


def with_date_parts(X):
    """For peers that take no dates: a trend, and the parts of the date `when`, if there is one."""
    if "when" not in X:
        return X
    parts = ("dayofyear", "month", "day", "weekday", "hour")
    numbers = {f"when_{part}": getattr(X["when"].dt, part) for part in parts}
    return X.assign(**numbers, when=X["when"].astype("int64"))


def snugfit_sealed(X, y, X_test, has_classes):
    """`fit`, which seals a fifth of its rows. The estimators learn from them all."""
    model = fit(X, y, jobs=1, progress=False).model
    return model.predict_proba(X_test) if has_classes else model.predict(X_test)


def snugfit(X, y, X_test, has_classes, effort="normal"):
    model = (SnugClassifier if has_classes else SnugRegressor)(effort=effort, n_jobs=1)
    return predictions(model, X, y, X_test, has_classes)


def snugfit_single(X, y, X_test, has_classes):
    task = "classification" if has_classes else "regression"
    model = fit(X, y, task=task, single=True, test_fraction=0, jobs=1, progress=False).model
    return model.predict_proba(X_test) if has_classes else model.predict(X_test)


def catboost(X, y, X_test, has_classes):
    from catboost import CatBoostClassifier, CatBoostRegressor

    model = (CatBoostClassifier if has_classes else CatBoostRegressor)(
        cat_features=text_columns(X), thread_count=1, verbose=0, allow_writing_files=False
    )
    return predictions(model, without_blank_text(X), y, without_blank_text(X_test), has_classes)


def lightgbm(X, y, X_test, has_classes):
    """The mean of five folds, each stopped after 40 rounds without gain."""
    from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping

    kinds = {name: X[name].astype("category").dtype for name in text_columns(X)}
    X, X_test = (part.astype(kinds).set_axis(range(X.shape[1]), axis=1) for part in (X, X_test))
    settings = {"n_estimators": 5_000, "learning_rate": 0.05, "n_jobs": 1, "verbose": -1}
    settings |= {"colsample_bytree": 0.7, "subsample": 0.8, "subsample_freq": 1}
    folds = (StratifiedKFold if has_classes else KFold)(5, shuffle=True, random_state=0)
    found = []
    for train, validation in folds.split(X, y):
        model = (LGBMClassifier if has_classes else LGBMRegressor)(**settings).fit(
            X.iloc[train],
            y[train],
            eval_set=[(X.iloc[validation], y[validation])],
            callbacks=[early_stopping(40, verbose=False)],
        )
        found.append(model.predict_proba(X_test) if has_classes else model.predict(X_test))
    return np.mean(found, axis=0)


def realmlp(X, y, X_test, has_classes, threads=1):
    """RealMLP-TD. To suit log loss, it stops on cross-entropy and does not smooth labels."""
    from pytabkit import RealMLP_TD_Classifier, RealMLP_TD_Regressor

    shared = {"device": "cpu", "n_threads": threads, "random_state": 0, "verbosity": 0}
    if has_classes:
        model = RealMLP_TD_Classifier(val_metric_name="cross_entropy", use_ls=False, **shared)
    else:
        model = RealMLP_TD_Regressor(**shared)
    medians = X.median(numeric_only=True)
    X, X_test = (without_blank_text(part).fillna(medians) for part in (X, X_test))
    return predictions(model, X, np.asarray(y), X_test, has_classes)


def linear(X, y, X_test, has_classes):
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), text_columns(X)),
        remainder=make_pipeline(SimpleImputer(strategy="median"), StandardScaler()),
    )
    last = RidgeCV(np.logspace(-3, 3, 13))
    if has_classes:
        last = LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    X, X_test = without_blank_text(X), without_blank_text(X_test)
    return predictions(make_pipeline(columns, last), X, y, X_test, has_classes)


CONTESTANTS = {
    "snugfit": snugfit,
    "snugfit-quick": partial(snugfit, effort="quick"),
    "snugfit-sealed": snugfit_sealed,
    "snugfit-single": snugfit_single,
    "catboost": catboost,
    "lightgbm-5fold": lightgbm,
    "realmlp": realmlp,
    "linear": linear,
}
