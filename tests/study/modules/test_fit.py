"""Studies of a user's module, through `snugfit.fit`."""

from functools import partial

import numpy as np
import polars as pl
import pytest
import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset
from torch_modules.modules import Jittered, examples, net

import snugfit
from snugfit import Recipe, SnugfitError, SnugfitWarning
from snugfit.evidence.intervals import with_seeds

pytestmark = pytest.mark.filterwarnings("ignore::snugfit.SnugfitWarning")

SHORT = Recipe(lr=0.02, epochs=8)
fit = partial(snugfit.fit, base=SHORT, vary={"l2": [1e-3]}, progress=False)


def pair(classes=3, rows=300, seed=0):
    made = examples(rows, classes, seed)
    return made.inputs, made.targets.astype(int) if classes else made.targets.astype(float)


def plain_outputs(module, inputs):
    with torch.no_grad():
        return module(torch.tensor(inputs))


def test_the_default_study_cures_a_module_that_overfits():
    def wide():
        layers = nn.Flatten(), nn.Linear(40, 128), nn.ReLU(), nn.Dropout(), nn.Linear(128, 2)
        return nn.Sequential(*layers)

    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(500, 2, 20))
    labels = np.where(inputs[:, 0, 0] + 0.6 * rng.normal(size=500) > 0, "yes", "no")
    study = snugfit.fit(
        (inputs, labels), model=wide, set={"epochs": 30, "lr": 0.01}, progress=False
    )
    summary = study.summary()
    assert (summary["verdict"], summary["beats_constant"]) == ("overfitting", True)
    assert summary["chosen"]["networks"] == 1
    assert all(len(summary["sweeps"][name]) >= 5 for name in ("l2", "weight_decay", "dropout"))
    assert len(summary["split"]["train_rows"]) == 1
    baseline = summary["runs"][0]["validation_loss"]
    assert summary["chosen"]["validation_loss"]["estimate"] < 0.7 * baseline
    assert study.test()["metrics"]["accuracy"] > 0.7
    assert set(study.model.predict(inputs)) == {"yes", "no"}


def test_the_plain_module_and_its_weights_file_give_the_models_predictions(tmp_path):
    def model():
        return net(3, nn.BatchNorm1d(16))

    inputs, labels = pair()
    study = fit((inputs, labels), model=model, out=tmp_path)
    mine = model().eval()
    mine.load_state_dict(load_file(tmp_path / "weights.safetensors"))
    assert type(study.model.module) is nn.Sequential
    assert not study.model.module.training
    for module in (study.model.module, mine):
        found = plain_outputs(module, inputs).softmax(1)
        np.testing.assert_allclose(found, study.model.predict_proba(inputs), atol=1e-6)


def test_a_regression_is_learned_at_any_scale_and_the_module_answers_in_its_units():
    inputs, targets = pair(0)
    small, large = (fit((inputs, y), model=lambda: net(1)) for y in (targets, 1e6 * targets + 1e9))
    assert small.test()["metrics"]["r2"] > 0.3
    assert large.test()["metrics"]["r2"] == pytest.approx(small.test()["metrics"]["r2"], abs=1e-4)
    found = plain_outputs(large.model.module, inputs)[:, 0]
    np.testing.assert_allclose(found, large.model.predict(inputs), rtol=1e-6)


def test_a_module_that_shapes_its_own_output_learns_in_the_users_units():
    inputs, targets = pair(0)
    study = fit(
        (inputs, targets + 5),
        model=lambda: nn.Sequential(net(1), nn.Softplus()),
        set={"epochs": 40},
    )
    assert study.test()["metrics"]["r2"] > 0.2
    found = plain_outputs(study.model.module, inputs)[:, 0]
    np.testing.assert_allclose(found, study.model.predict(inputs), rtol=1e-5)


def pinball(outputs, targets, quantile=0.9):
    errors = targets - outputs
    return torch.maximum(quantile * errors, (quantile - 1) * errors).mean()


def test_a_users_loss_judges_runs_constant_and_test_in_the_users_units(tmp_path):
    (inputs, targets), (fresh, truth) = pair(0), pair(0, seed=1)
    targets, truth = 3 * targets, 3 * truth
    study = fit((inputs, targets), model=nn.Linear, loss=pinball, test=(fresh, truth), out=tmp_path)
    with pytest.raises(SnugfitError, match=r"loss function \(pinball\)"):
        snugfit.load(tmp_path, model=nn.Linear).test()
    with pytest.raises(SnugfitError, match="gives other values"):
        snugfit.load(tmp_path, model=nn.Linear, loss=partial(pinball, quantile=0.8)).test()
    result = snugfit.load(tmp_path, model=nn.Linear, loss=pinball).test()
    found = pinball(plain_outputs(study.model.module, fresh)[:, 0], torch.tensor(truth))
    assert result["loss"] == pytest.approx(found.item(), rel=1e-5)
    best_constant = pinball(torch.tensor(np.quantile(targets, 0.9)), torch.tensor(truth))
    assert result["constant_loss"] == pytest.approx(best_constant.item(), rel=0.01)
    baseline = study.record.runs[0]
    assert baseline.validation_loss == pytest.approx(baseline.curves.validation_loss[-1], rel=1e-5)
    assert study.record.loss_name == "pinball"


def test_a_class_weighted_loss_on_two_logits():
    weights, (fresh, truth) = torch.tensor([1.0, 4.0]), pair(2, seed=1)
    study = fit(
        pair(2), model=lambda: net(2), loss=nn.CrossEntropyLoss(weights), test=(fresh, truth)
    )
    logits = plain_outputs(study.model.module, fresh)
    expected = functional.cross_entropy(logits, torch.tensor(truth), weights, reduction="none")
    assert study.test()["loss"] == pytest.approx(expected.mean().item(), rel=1e-5)


def test_loaders_of_padded_tokens_for_training_validation_and_test():
    def loader(rows, seed):
        rng = np.random.default_rng(seed)
        texts = [torch.tensor(rng.integers(1, 30, rng.integers(6, 12))) for _ in range(rows)]
        items = [(text, int((text == 1).any())) for text in texts]
        return DataLoader(items, batch_size=20, shuffle=True, collate_fn=padded)

    def padded(items):
        return pad_sequence([x for x, _ in items], batch_first=True), [y for _, y in items]

    def model():
        return nn.Sequential(nn.EmbeddingBag(30, 8, mode="max", padding_idx=0), nn.Linear(8, 2))

    train, validation, test = loader(200, 0), loader(60, 1), loader(50, 2)
    settings = {"epochs": 15, "lr": 0.1}
    study = fit(train, model=model, validation=validation, test=test, base=None, set=settings)
    assert (study.record.base.batch_size, study.record.split.validation_rows) == (20, [60])
    assert study.test()["metrics"]["accuracy"] > 0.9
    labels = [label for _, label in test.dataset]
    assert (study.refit(progress=False).predict(test) == labels).mean() > 0.9


def test_augmented_rows_may_train_but_not_judge():
    dataset = Jittered(examples(100, 3, seed=0))
    with pytest.raises(SnugfitError, match="validation items differed"):
        fit(dataset, model=net)
    with pytest.raises(SnugfitError, match="test items differed"):
        fit(dataset, model=net, validation=pair(seed=1))
    assert fit(dataset, model=net, validation=pair(seed=1), test=pair(seed=2)).test()["rows"] == 300


def test_a_table_tells_the_factory_its_sizes(tmp_path):
    told, (inputs, labels) = set(), pair(2)

    def model(inputs, outputs):
        told.add((inputs, outputs))
        return nn.Linear(inputs, outputs)

    table = pl.DataFrame({"a": inputs[:, 0], "kind": ["p", "q", "r"] * 100, "y": labels == 1})
    study = fit(table, "y", model=model, out=tmp_path)
    assert told == {(4, 1)}
    assert study.record.importance[0].column == "a"
    loaded = snugfit.load(tmp_path, model=model)
    np.testing.assert_array_equal(loaded.model.predict(table), study.model.predict(table))
    assert loaded.test() == study.test()
    assert loaded.refit(progress=False).predict(table).dtype == bool


def test_without_dropout_layers_dropout_is_left_out():
    with pytest.warns(SnugfitWarning, match="no dropout layers"):
        searched = fit(pair(), model=nn.Linear, vary=None)
    swept = fit(pair(), model=nn.Linear, vary={"dropout": [0.1, 0.3], "l2": [0.01]})
    assert {run.recipe.dropout for run in searched.record.runs + swept.record.runs} == {0}
    with pytest.raises(SnugfitError, match="nothing for dropout"):
        fit(pair(), model=nn.Linear, vary={"dropout": [0.1]})


def test_many_numbered_classes_are_not_a_regression():
    labels = np.arange(300) % 15
    assert len(fit((pair()[0], labels), model=lambda: net(15)).model.classes) == 15


def test_rows_without_a_label_are_left_out_with_their_inputs():
    inputs, _ = pair(0)
    targets = np.where(np.arange(300) % 7, inputs[:, 0], np.nan)
    assert (
        fit((inputs, targets), model=lambda: net(1), set={"epochs": 30}).test()["metrics"]["r2"]
        > 0.9
    )


def test_copies_of_a_row_stay_together_or_are_named():
    inputs, labels = pair()
    doubled = fit((np.vstack([inputs, inputs]), np.hstack([labels, labels])), model=net)
    leaking = fit((inputs, labels), model=net, validation=(inputs[:50], labels[:50]))
    for study in (doubled, leaking):
        assert [notice.kind for notice in study.record.notices].count("duplicate-rows") == 1
    assert "duplicate-rows" not in str(fit((inputs, labels), model=net).record.notices)


def test_data_is_fingerprinted_and_not_copied(tmp_path):
    inputs, labels = torch.rand(100, 5, 2000), torch.arange(100) % 3
    model = nn.Sequential(nn.AdaptiveAvgPool1d(1), nn.Flatten(), net())
    study = fit(TensorDataset(inputs, labels), model=model, out=tmp_path)
    kept = [file for file in tmp_path.rglob("*") if file.name != "report.html"]
    assert sum(file.stat().st_size for file in kept) < inputs.nbytes / 20
    loaded = snugfit.load(tmp_path, model=model)
    assert loaded.test() == study.test()
    with pytest.raises(SnugfitError, match="same call"):
        loaded.refit(progress=False)
    fit(TensorDataset(inputs, labels), model=model, out=tmp_path).refit(progress=False)
    assert (tmp_path / "weights-refit.safetensors").exists()
    assert not (tmp_path / "earlier").exists()


@pytest.mark.parametrize(
    "change",
    [
        {"model": lambda: net(1, nn.Tanh())},
        {"loss": partial(pinball, quantile=0.8)},
        {"data": (pair(0)[0] * 2, pair(0)[1])},
    ],
)
def test_a_changed_module_loss_or_input_makes_another_study(tmp_path, change):
    given = {"data": pair(0), "model": lambda: net(1), "loss": partial(pinball, quantile=0.9)}
    fit(**given, out=tmp_path)
    fit(**given | change, out=tmp_path)
    assert (tmp_path / "earlier" / "1" / "weights.safetensors").exists()


def test_folds_average_modules_and_single_gives_one():
    with pytest.raises(SnugfitError, match="averages 2 modules"):
        _ = fit(pair(), model=net, folds=2).model.module
    assert isinstance(fit(pair(), model=net, folds=2, single=True).model.module, nn.Sequential)


def test_the_built_in_network_on_a_device_matches_the_compiled_engine(tmp_path, any_size_gains):
    inputs, labels = pair()
    compiled = fit((inputs, labels), folds=2)
    fit((inputs, labels), folds=2, device="cpu:0", out=tmp_path)
    found = snugfit.load(tmp_path).model.predict_proba(inputs)
    np.testing.assert_allclose(found, compiled.model.predict_proba(inputs), atol=0.01)
    assert any_size_gains


def test_only_networks_that_gain_go_to_the_device(monkeypatch, any_size_gains, capsys):
    monkeypatch.setattr("snugfit.training.offload._LEAST_STEP", 64 * 1_000)
    fit(pair(), folds=1, device="cpu:0", vary={"hidden": [(8,), (200,)]}, progress=True)
    assert {job.recipe.hidden for job in any_size_gains} == {(200,)}
    assert "The others stay on the CPU" in " ".join(capsys.readouterr().err.split())


def test_a_cpu_by_another_name_gets_the_compiled_engine():
    assert fit(pair(), device="cpu:0").record.runs == fit(pair()).record.runs


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"model": net, "device": "cuda:99"}, "no device"),
        ({"device": "cuda:99"}, "no device"),
        ({"model": net, "set": {"hidden": (8,)}}, "describes the built-in network"),
        ({"model": net, "set": {"optimizer": "muon"}}, "Use adam or sgd"),
        ({"model": net, "group": "customer"}, "table's columns"),
        ({"model": net, "test": (np.ones((9, 4)), np.arange(9) % 3)}, r"batch \(9, 4\)"),
        ({"model": net, "cluster": "tcp://127.0.0.1:1"}, "built-in network on CPUs"),
        ({"model": nn.Sequential(net(), nn.Softmax(1))}, "probabilities"),
        ({"loss": pinball}, "none was given"),
    ],
)
def test_mistakes_are_refused_before_the_folder_is_made(tmp_path, options, cause):
    with pytest.raises(SnugfitError, match=cause):
        fit(pair(), out=tmp_path / "study", **options)
    assert not (tmp_path / "study").exists()


@pytest.mark.parametrize("options", [{"model": "nets.py:make_net"}, {"device": "cuda"}])
def test_without_torch_the_message_names_the_extra(monkeypatch, options):
    monkeypatch.setattr("snugfit.torch.optional.find_spec", lambda _: None)
    with pytest.raises(SnugfitError, match=r"snugfit\[torch\]"):
        fit(pair(), **options)


@pytest.mark.parametrize("loss", [nn.MSELoss(), nn.L1Loss()])
def test_a_users_loss_learns_a_target_in_large_units(loss):
    inputs = np.random.default_rng(0).normal(size=(400, 3)).astype(np.float32)
    prices = 2e5 + 5e4 * inputs[:, 0]
    study = fit((inputs, prices), model=nn.Linear, loss=loss, base=Recipe(lr=0.05, epochs=20))
    assert study.test()["metrics"]["r2"] > 0.95
    assert plain_outputs(study.model.module, inputs)[:, 0] == pytest.approx(prices, abs=2e4)


def test_images_that_share_only_their_margins_are_no_copies():
    generator = np.random.default_rng(0)
    labels, images = np.arange(200) % 2, generator.normal(size=(200, 16, 4)).astype(np.float32)
    styles = generator.normal(size=(40, 4, 4))[np.arange(200) % 40]
    images[:, :4] = images[:, -4:] = styles

    def net():
        return nn.Sequential(nn.Flatten(), nn.Linear(64, 2))

    assert "duplicate-rows" not in str(fit((images, labels), model=net).record.notices)


def test_a_claim_rests_on_three_seeds_of_the_control_and_the_advised_run(monkeypatch):
    seen = []
    monkeypatch.setattr(
        "snugfit.study.findings.recommendation.with_seeds",
        lambda change, by_seed: seen.append(by_seed) or with_seeds(change, by_seed),
    )
    found = fit(pair(rows=100), model=net, base=Recipe(lr=0.05, epochs=25)).record.recommendation
    assert found.repeats == 2
    assert len(set(seen[-1])) == 3
    assert found.stopping.change.estimate == pytest.approx(np.mean(seen[-1]))
    assert found.stopping.change.high - found.stopping.change.estimate > np.std(seen[-1])


def test_trainings_race_where_the_baseline_soon_overfits():
    def wide():
        return nn.Sequential(nn.Linear(40, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 2))

    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(600, 40))
    labels = inputs[:, 0] + 0.3 * rng.normal(size=600) > 0
    record = fit((inputs, labels), model=wide, base=None, vary=None, effort="quick").record
    runs = {run.name: run for run in record.runs if not run.recipe.patience}
    whole = max(run.recipe.epochs for run in runs.values())
    assert record.verdict == "overfitting"
    assert record.base.epochs < 0.7 * whole
    assert len({run.recipe.lr for run in runs.values()}) < 5
    cut = [run for run in runs.values() if run.stopped_epoch < run.recipe.epochs]
    assert cut
    assert not {"baseline", "as given", record.chosen.name} & {run.name for run in cut}
    for run in cut:  # Left to finish, it would have lost too.
        options = {"set": {"dropout": run.recipe.dropout}, "vary": {"patience": [None]}}
        alone = fit((inputs, labels), model=wide, base=run.recipe, effort="quick", **options)
        finished = next(one for one in alone.record.runs if one.recipe == run.recipe)
        assert finished.validation_loss > record.chosen.validation_loss.estimate
