import json
import shlex

import numpy as np
import polars as pl
import pytest
from sklearn import metrics
from support import SMALL, command, loans, notices, quick_fit, same_model

import snugfit
from snugfit import Recipe, SnugfitError
from snugfit.records.recipe import REGULARIZERS


def runs(study):
    return {run.name: run for run in study.record.runs}


def test_a_sweep_adds_the_baseline_and_the_unregularized_run():
    study = quick_fit(
        loans(), set=SMALL | {"dropout": 0.2}, vary={"l2": [1e-3], "patience": [None, 3]}
    )
    found = {name: run.recipe.regularizers for name, run in runs(study).items()}
    assert found == {
        "patience=3": ("dropout", "patience"),
        "baseline": ("dropout",),
        "unregularized": (),
        "l2=0.001": ("l2", "dropout"),
        "l2=0.001 patience=3": ("l2", "dropout", "patience"),
    }
    best = min(study.record.runs, key=lambda run: run.validation_loss)
    assert [(m.run, m.share) for m in study.record.chosen.members] == [(best.name, 1)]
    assert study.record.chosen.networks == 5


def test_a_run_is_the_same_in_any_sweep_on_any_threads():
    alone = quick_fit(loans(), vary={"dropout": [0.3]}, jobs=1)
    among = quick_fit(loans(), vary={"dropout": [0.1, 0.3], "patience": [None, 2]}, jobs=3)
    assert runs(alone)["dropout=0.3"] == runs(among)["dropout=0.3"]


def test_the_repeating_command_gives_the_same_study_in_another_process(tmp_path):
    loans().write_csv(tmp_path / "my loans.csv")
    options = {"ignore": "loss", "seed": 7, "folds": 2, "balance": True, "set": {}}
    first = quick_fit(tmp_path / "my loans.csv", base=Recipe(epochs=3, dropout=0.1), **options)
    second = json.loads(
        command(*shlex.split(first.record.command)[1:], "--json", cwd=tmp_path).stdout
    )
    assert [second[key] for key in ("runs", "chosen")] == [
        first.summary()[key] for key in ("runs", "chosen")
    ]
    namespace = {}
    exec(first.record.python, namespace)
    assert same_model(namespace["study"].model, first.model)


@pytest.mark.parametrize("vary", [{"l2": [1e-3, 1e-1]}, None], ids=["sweep", "search"])
def test_the_test_rows_change_no_choice_and_no_weight(vary):
    others = loans(80, seed=2).with_columns(pl.col("income") * 100, home=pl.lit("boat"))
    one, other = (
        quick_fit(loans(), test=test, vary=vary, effort="quick") for test in (loans(80, 1), others)
    )
    assert same_model(one.model, other.model)
    assert (one.record.chosen, one.record.runs) == (other.record.chosen, other.record.runs)
    assert one.test()["loss"] < other.test()["loss"]


def test_the_test_result_matches_scikit_learn_with_weights():
    data, test = (
        part.with_columns(w=pl.col("income") ** 2) for part in (loans(), loans(200, seed=1))
    )
    study = quick_fit(data, test=test, weight="w")
    result, truth, weighted = study.test(), test["default"], {"sample_weight": test["w"]}
    probabilities, labels = study.model.predict_proba(test), study.model.predict(test)
    about = weighted | {"pos_label": result["positive"]}
    at = study.model.classes.index(result["positive"])
    assert result["metrics"] == pytest.approx(
        {
            "log_loss": metrics.log_loss(truth, probabilities, **weighted),
            "accuracy": metrics.accuracy_score(truth, labels, **weighted),
            "auc": metrics.roc_auc_score(truth, probabilities[:, 1], **weighted),
            "average_precision": metrics.average_precision_score(
                truth, probabilities[:, at], **about
            ),
            "precision": metrics.precision_score(truth, labels, **about),
            "recall": metrics.recall_score(truth, labels, **about),
        }
    )
    recalls = metrics.recall_score(truth, labels, average=None, **weighted)
    assert [one["recall"] for one in result["classes"]] == pytest.approx(recalls)
    share = np.average(data["default"] == "yes", weights=data["w"])
    assert result["constant_loss"] == pytest.approx(
        metrics.log_loss(truth, [share] * 200, **weighted)
    )
    assert (
        result["interval"]["low"]
        < result["loss"]
        < result["interval"]["high"]
        < result["constant_loss"]
    )


@pytest.mark.parametrize("log_target", [False, True])
def test_a_regression_is_scored_in_the_users_units(log_target):
    test = loans(100, seed=1)
    study = quick_fit(loans(), "loss", test=test, log_target=log_target)
    predicted = study.model.predict(test)
    assert study.test()["metrics"] == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(test["loss"], predicted),
            "mae": metrics.mean_absolute_error(test["loss"], predicted),
            "r2": metrics.r2_score(test["loss"], predicted),
            "total_ratio": predicted.sum() / test["loss"].sum(),
        }
    )
    assert study.test()["metrics"]["r2"] > 0.9


def test_a_supplied_validation_files_loss_is_its_weighted_mean_from_predictions():
    data, validation = (part.with_columns(w=pl.col("income")) for part in (loans(), loans(90, 1)))
    study = quick_fit(data, "loss", validation=validation, weight="w", test_fraction=0)
    run = runs(study)[study.record.chosen.name]
    for rows, loss in ((validation, run.validation_loss), (data, run.train_loss)):
        errors = study.model.predict(rows) - rows["loss"].to_numpy()
        assert loss == pytest.approx(np.average(errors**2, weights=rows["w"]), rel=1e-4)


def test_a_diverged_run_is_labelled_and_never_wins():
    sgd = {"set": {"hidden": (16,), "epochs": 12, "optimizer": "sgd"}}
    study = quick_fit(loans(), "loss", vary={"lr": [1e6, 0.02]}, **sgd)
    assert [run.verdict == "diverged" for run in study.record.runs] == [True, False] * 2
    assert same_model(study.model, quick_fit(loans(), "loss", vary={"lr": [0.02]}, **sgd).model)
    json.dumps(study.summary(), allow_nan=False)
    with pytest.raises(SnugfitError, match="Every run diverged"):
        quick_fit(loans(), "loss", vary={"lr": [1e6, 1e7]}, **sgd)


def test_noise_labels_yield_no_claim_of_skill():
    generator = np.random.default_rng(0)
    for seed in range(4):
        X, y = generator.normal(size=(200, 8)), generator.integers(0, 2, 200)
        study = quick_fit((X, y), None, vary=None, effort="quick", seed=seed)
        assert not study.record.beats_constant
    assert quick_fit(loans(), vary=None, effort="quick").record.beats_constant


def test_the_best_of_many_equal_runs_is_judged_on_rows_that_did_not_pick_it():
    generator, flattery = np.random.default_rng(0), []
    for _ in range(3):
        data = generator.normal(size=(60, 5)), generator.integers(0, 2, 60)
        record = quick_fit(
            data,
            None,
            set={"epochs": 4, "lr": 0.2},
            folds=1,
            test_fraction=0,
            vary={"hidden": [(width,) for width in range(8, 30)]},
        ).record
        lowest = min(run.validation_loss for run in record.runs)
        flattery.append(record.chosen.validation_loss.estimate - lowest)
    assert np.mean(flattery) > 0.01


def test_each_regularizer_is_set_against_the_baseline_and_early_stopping():
    vary = {"l2": [0, 0.03], "patience": [None, 5]}
    study = quick_fit(loans(500), set={"epochs": 80, "lr": 0.03}, vary=vary)
    found = {(effect.name, effect.against): effect.finding for effect in study.record.effects}
    assert study.record.verdict == "overfitting"
    assert next(iter(found)) == ("L2", "early stopping")
    assert [found[name, "baseline"] for name in ("L2", "early stopping")] == ["helped"] * 2
    crushing = quick_fit(loans(), vary={"l2": [10]}).record.effects
    assert [effect.finding for effect in crushing if effect.name == "L2"] == ["hurt"] * 2


def test_the_columns_that_matter_come_first():
    importance = quick_fit(loans(600)).record.importance
    assert [one.column for one in importance[:2]] == ["income", "home"]
    X = np.random.default_rng(0).normal(size=(600, 150))
    assert quick_fit((X, X[:, 77]), None).record.importance[0].column == "x77"


def test_balance_moves_the_cutoff_and_leaves_the_probabilities():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(3000, 2))
    y = X[:, 0] + generator.logistic(size=3000) > 3.4
    plain, balanced = (quick_fit((X, y), None, balance=balance) for balance in (False, True))
    rare = [study.test()["classes"][1] for study in (plain, balanced)]
    assert rare[0]["constant_recall"] == 0
    assert rare[0]["recall"] < 0.1 < 0.5 < rare[1]["recall"]
    probabilities = balanced.model.predict_proba(X)[:, 1]
    np.testing.assert_array_equal(probabilities, plain.model.predict_proba(X)[:, 1])
    np.testing.assert_array_equal(
        balanced.model.predict(X), probabilities > balanced.record.chosen.cutoff
    )
    assert probabilities.mean() == pytest.approx(y.mean(), abs=0.01)


def test_single_and_refit_follow_the_schedule_to_the_epoch_that_the_folds_chose():
    options = {"set": {"hidden": (16,), "epochs": 60, "lr": 0.05}, "vary": {"patience": [9]}}
    study = quick_fit(loans(), single=True, **options)
    assert study.record.chosen.networks == 1
    assert study.record.chosen.epochs < 20
    with pytest.raises(SnugfitError, match="still sealed"):
        study.refit(progress=False)
    result, tested, fresh = study.test(), study.model, loans(2000, seed=5)
    refitted = study.refit(progress=False)
    assert (study.tested_model, study.model, study.test()) == (tested, refitted, result)
    assert not same_model(tested, refitted)
    for model in (tested, refitted):
        loss = metrics.log_loss(fresh["default"], model.predict_proba(fresh))
        assert loss < 0.6 < runs(study)["baseline"].validation_loss


def test_a_time_limit_returns_the_best_so_far():
    study = quick_fit(loans(), set={"epochs": 10**6}, time_limit=0.5)
    assert "time-limit" in notices(study)
    assert study.record.runs[0].stopped_epoch < 10**6
    assert np.isfinite(study.model.predict_proba(loans())).all()


def test_notices_are_raised_as_warnings():
    with pytest.warns(snugfit.SnugfitWarning, match="too few to tell"):
        snugfit.fit(loans(50), "default", ignore="loss", set=SMALL, vary={"l2": [1]})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "incom"}, "Did you mean 'income'"),
        ({"test_fraction": 1}, "test_fraction must be at least 0 and below 1; got 1"),
        ({"folds": 0}, "folds must be a whole number from 1"),
        ({"effort": "hard"}, "one of 'quick', 'normal', 'thorough'"),
        ({"base": {"l2": 1}}, "base must be a snugfit.Recipe, or none"),
        ({"jobs": 0}, "jobs must be a number of threads"),
        ({"vary": {"l2": 0.1}}, "a list of values for l2"),
        ({"vary": {"lr": [0.1]}}, "both --set and --vary"),
        ({"vary": {"loss": ["mse"]}}, "loss cannot be varied"),
        ({"set": {"hidden": ()}, "vary": {"dropout": [0.1]}}, "nothing for dropout to act on"),
        ({"set": {"hidden": (10**5, 10**5)}}, "at most 100,000,000 weights"),
        ({"vary": {"momentum": [0.5]}}, "momentum acts on sgd alone"),
        ({"log_target": True}, "--log-target is for a regression"),
        ({"target": "loss", "balance": True}, "--balance is for classes"),
    ],
)
def test_a_mistake_gets_a_clear_message_and_writes_nothing(options, message, tmp_path):
    with pytest.raises(SnugfitError, match=message):
        quick_fit(loans(), out=tmp_path / "study", **options)
    assert not (tmp_path / "study").exists()


def test_under_absolute_error_naming_the_commoner_class_is_no_skill():
    generator = np.random.default_rng(0)
    data = generator.normal(size=(400, 3)), generator.random(400) < 0.25
    record = quick_fit(data, None, set=SMALL | {"loss": "mae"}).record
    assert record.constant.validation_loss == pytest.approx(data[1].mean(), abs=0.01)
    assert not record.beats_constant


def test_early_stopping_is_judged_alike_when_a_fold_validates_on_one_moment():
    data = loans(600).with_columns(year=2010 + pl.int_range(600) % 12)
    options = {"time": "year", "set": {"epochs": 60}, "vary": {"patience": [3]}}
    together, apart = (quick_fit(data, time_limit=limit, **options) for limit in (None, 1e4))
    assert together.record.runs == apart.record.runs
    assert together.record.effects[0].finding == "helped"


def test_the_penalty_on_input_scales_can_be_varied():
    found = runs(quick_fit(loans(), vary={"input_l1": [0, 0.1]}))
    assert found["input_l1=0.1"].weight_norm < found["baseline"].weight_norm / 2


@pytest.mark.parametrize("name", [name for name in REGULARIZERS if name != "mixup"])
def test_every_varied_regularizer_gets_a_control_and_an_effect(name):
    values = [2, 4] if name == "patience" else [0.01, 0.1]
    record = quick_fit(loans(), vary={name: values}, folds=2).record
    names = ["baseline", *(f"{name}={v}" for v in values)]
    stopped = [f"{one}, stopped at its best epoch" for one in names if name != "patience"]
    assert [run.name for run in record.runs] == names + stopped
    assert record.runs[0].recipe.regularizers == ()
    assert record.effects[0].name == REGULARIZERS[name].title
