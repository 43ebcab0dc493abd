"""Studies whose targets or outputs are more than one class or number for each row."""

from functools import partial
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader, TensorDataset

import snugfit
from snugfit import SnugfitError

pytestmark = pytest.mark.filterwarnings("ignore::snugfit.SnugfitWarning")

DRAWS = torch.Generator().manual_seed(0)
X = torch.randn(260, 6, generator=DRAWS)
IMAGES = torch.randn(260, 1, 4, 5, generator=DRAWS)
MASKS = torch.bucketize(IMAGES[:, 0], torch.tensor([-0.5, 0.5]))
TOKENS = torch.randint(0, 9, (260, 7), generator=DRAWS)
TAGS = (TOKENS % 3).where(torch.rand(260, 7, generator=DRAWS) < 0.8, -100)
TRAIN, TEST = slice(200), slice(200, None)
brief = partial(
    snugfit.fit, set={"epochs": 10, "lr": 0.1}, vary={"l2": [1e-4]}, effort="quick", progress=False
)


def fit(inputs, targets, model, **options):
    test = inputs[TEST], targets[TEST]
    return brief((inputs[TRAIN], targets[TRAIN]), model=model, test=test, **options)


def outputs_of(study, inputs):
    with torch.no_grad():
        return study.model.module(inputs[TEST])


def tagger():
    return nn.Embedding(9, 3)


def by_row(loss, outputs, targets):
    return np.mean([loss(z[None], y[None]).item() for z, y in zip(outputs, targets, strict=True)])


def token_loss(outputs, targets):
    return F.cross_entropy(outputs.movedim(-1, 1), targets)


def binary_loss(outputs, targets):
    return F.binary_cross_entropy_with_logits(outputs, targets.float().view_as(outputs))


KINDS = {
    "several numbers": (X, 1e4 * X[:, :2] + torch.tensor([5e5, 0]), nn.Linear, F.mse_loss),
    "autoencoder": (IMAGES, IMAGES, lambda: nn.Conv2d(1, 1, 1), F.mse_loss),
    "several labels": (X, X[:, :3] > 0, nn.Linear, binary_loss),
    "binary mask": (IMAGES, (MASKS > 1).byte(), lambda: nn.Conv2d(1, 1, 1), binary_loss),
    "pixel classes": (IMAGES, MASKS, lambda: nn.Conv2d(1, 3, 1), F.cross_entropy),
    "token classes": (TOKENS, TAGS, tagger, token_loss),
}


@pytest.mark.parametrize("kind", KINDS)
def test_each_form_is_learned_scored_and_predicted_as_pytorch_would(kind, tmp_path):
    inputs, targets, model, oracle = KINDS[kind]
    study = fit(inputs, targets, model, out=tmp_path)
    loaded = snugfit.load(tmp_path, model=model)
    result, truth = loaded.test(), targets[TEST].numpy()
    expected = by_row(oracle, outputs_of(study, inputs), targets[TEST])
    assert result["loss"] == pytest.approx(expected, rel=1e-3)
    assert result["loss"] < 0.8 * result["constant_loss"]
    assert study.record.beats_constant
    predicted = loaded.model.predict(inputs[TEST])
    assert predicted.shape == truth.shape
    if targets.is_floating_point():
        rmse = np.sqrt(np.mean((predicted - truth) ** 2))
        assert result["metrics"]["rmse"] == pytest.approx(rmse, rel=1e-3)
    else:
        right = np.ma.array(predicted == truth, mask=truth == np.int64(-100)).reshape(60, -1)
        assert result["metrics"]["accuracy"] == pytest.approx(right.mean(axis=1).mean())
    again = loaded.model.evaluate((inputs[TEST], targets[TEST]))
    assert again["loss"] == pytest.approx(result["loss"])
    assert again["constant_loss"] == pytest.approx(result["constant_loss"])


def test_the_constant_guess_knows_each_place_only_where_places_differ():
    chances = torch.tensor([0.1, 0.5, 0.9])
    labels = torch.rand(260, 3, generator=DRAWS) < chances
    expected = binary_loss(labels[TRAIN].float().mean(0).logit().expand(60, 3), labels[TEST])
    assert fit(X, labels, nn.Linear).test()["constant_loss"] == pytest.approx(
        expected.item(), rel=0.03
    )
    noise = torch.randint(0, 60, (260, 7), generator=DRAWS)
    study = fit(TOKENS, noise, lambda: nn.Embedding(9, 60))
    assert study.test()["constant_loss"] == pytest.approx(np.log(60), rel=0.02)
    assert not study.record.beats_constant


def test_the_whole_search_advises_on_an_array_target(tmp_path):
    inputs = torch.randn(150, 30, generator=DRAWS)
    targets = inputs[:, :4] + 0.7 * torch.randn(150, 4, generator=DRAWS)

    def wide():
        return nn.Sequential(nn.Linear(30, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 4))

    options = {"set": {"epochs": 20, "lr": 0.03}, "progress": False, "out": tmp_path}
    study = snugfit.fit((inputs, targets), model=wide, **options)
    summary = study.summary()
    assert summary["verdict"] == "overfitting"
    assert summary["recommendation"]["change"]["estimate"] < 0
    assert {"l2", "weight_decay", "dropout"} <= summary["sweeps"].keys()
    assert study.test()["against_constant"]["estimate"] < 0
    assert "RMSE" in (tmp_path / "report.html").read_text()
    assert study.refit(progress=False).predict(inputs).shape == (150, 4)


def test_one_hot_rows_are_classes():
    targets = torch.eye(3)[X[:, :3].argmax(1)]
    study, plain = (fit(X, y, nn.Linear) for y in (targets, targets.argmax(1)))
    assert study.test() == plain.test()
    np.testing.assert_array_equal(study.model.predict(X), np.eye(3)[plain.model.predict(X)])
    assert study.model.evaluate((X[TEST], targets[TEST]))["loss"] == plain.test()["loss"]


def test_padded_batches_of_dicts_give_each_row_the_loss_that_it_has_alone():
    items = [(TOKENS[at, : 2 + at % 6], TOKENS[at, : 2 + at % 6] % 3) for at in range(260)]

    def padded(some):
        tokens, tags = zip(*some, strict=True)
        return {"input": pad_sequence(tokens, True), "labels": pad_sequence(tags, True, -100)}

    train, test = (DataLoader(items[part], 8, collate_fn=padded) for part in (TRAIN, TEST))
    for loss in (None, token_loss):
        study = brief(train, test=test, model=tagger, loss=loss, set={"epochs": 2, "lr": 0.05})
        module = study.model.module
        alone = [F.cross_entropy(module(x), y).item() for x, y in items[TEST]]
        assert study.test()["loss"] == pytest.approx(np.mean(alone), rel=1e-5)
        assert study.test()["metrics"]["accuracy"] > 0.5
    assert study.model.predict(test).shape == (60, 7, 3)


def test_targets_are_augmented_along_with_their_inputs():
    class Flipped(TensorDataset):
        def __getitem__(self, row):
            image, mask = super().__getitem__(row)
            return (image.flip(-1), mask.flip(-1)) if torch.rand(1) < 0.5 else (image, mask)

    held = {"validation": (IMAGES[200:230], MASKS[200:230]), "test": (IMAGES[230:], MASKS[230:])}
    study = brief(Flipped(IMAGES[TRAIN], MASKS[TRAIN]), model=KINDS["pixel classes"][2], **held)
    assert study.test()["metrics"]["accuracy"] > 0.8


class MeanAndVariance(nn.Linear):
    def forward(self, rows):
        mean, spread = super().forward(rows).unbind(1)
        return mean, F.softplus(spread)


def gaussian(outputs, targets):
    return F.gaussian_nll_loss(outputs[0], targets, outputs[1], reduction="none")


@pytest.mark.parametrize("as_table", [False, True])
def test_a_mean_and_a_variance_under_gaussian_likelihood(as_table):
    targets = 3 + X[:, 0] + 0.3 * torch.randn(260, generator=DRAWS)
    inputs = pl.DataFrame(X.numpy()) if as_table else X
    study = fit(inputs, targets.numpy(), lambda n, _: MeanAndVariance(n, 2), loss=gaussian)
    mean, variance = map(torch.tensor, study.model.predict(inputs[TEST]))
    result, truth = study.test(), targets[TEST]
    assert result["loss"] == pytest.approx(
        gaussian((mean, variance), truth).mean().item(), rel=1e-4
    )
    best = [one.expand(60) for one in (targets[TRAIN].mean(), targets[TRAIN].var())]
    assert result["constant_loss"] == pytest.approx(gaussian(best, truth).mean().item(), abs=0.05)
    assert result["metrics"] == {"loss": pytest.approx(result["loss"])}


class LanguageModel(nn.Embedding):
    """Shifts its labels and computes its own loss, as those of Hugging Face do."""

    def forward(self, input_ids=None, labels=None, **kwargs):
        logits = super().forward(input_ids)
        loss = None if labels is None else token_loss(logits[:, :-1], labels[:, 1:])
        return SimpleNamespace(loss=loss, logits=logits)


def test_a_modules_own_loss_is_used_when_asked_for_and_never_missed():
    counting = (TOKENS[:, :1] + torch.arange(7)) % 9
    counting = counting.where(torch.rand(260, 7, generator=DRAWS) < 0.9, TOKENS)
    train, test = ({"input_ids": counting[at], "labels": counting[at]} for at in (TRAIN, TEST))
    study = partial(brief, train, test=test, model=LanguageModel(9, 9), independent=True)
    with pytest.raises(SnugfitError, match=r"outputs\.loss"):
        study()
    own = study(loss=lambda outputs, _: outputs.loss, set={"epochs": 4, "lr": 0.3})
    assert own.test()["loss"] == pytest.approx(own.model.module(**test).loss.item(), rel=1e-5)
    assert own.test()["constant_loss"] == pytest.approx(np.log(9), rel=0.03)
    assert "accuracy" not in own.test()["metrics"]


class Autoencoder(nn.Linear):
    """Gives terms for the whole batch, without being shown any target."""

    def forward(self, rows):
        rebuilt = super().forward(rows)
        return {"rebuilt": rebuilt, "size": rebuilt.abs().mean(), "loss": F.mse_loss(rebuilt, rows)}


@pytest.mark.parametrize(
    "loss", [lambda out, _: out["loss"], lambda out, y: F.mse_loss(out["rebuilt"], y) + out["size"]]
)
def test_a_term_for_the_whole_batch_still_gives_each_row_its_own_loss(loss, tmp_path):
    study = fit(X, X, Autoencoder, loss=loss, set={"epochs": 1, "lr": 0.1}, out=tmp_path)
    held_out = pl.read_parquet(tmp_path / "out_of_fold.parquet")
    module, rows = study.model.module, X[held_out["row"].to_list()]
    alone = [loss(module(row[None]), row[None]).item() for row in rows]
    np.testing.assert_allclose(held_out["row_loss"], alone, rtol=1e-4)
    assert study.test()["constant_loss"] == pytest.approx(X[TEST].square().mean().item(), rel=0.05)


def test_a_decoder_that_needs_the_targets_gets_them():
    class Decoder(nn.Embedding):
        def forward(self, tokens, labels):
            return super().forward(tokens) + 0 * labels[..., None]

    assert fit(TOKENS, TAGS, Decoder(9, 3)).test()["metrics"]["accuracy"] > 0.9


def test_large_outputs_are_made_a_few_rows_at_a_time_and_not_kept(tmp_path, monkeypatch):
    words, judged = 2_000, []
    monkeypatch.setattr("snugfit.torch.matching._VALUES_AT_ONCE", 16 * 7 * words)
    model = nn.Sequential(nn.Embedding(9, 1), nn.Linear(1, words, bias=False))
    model.register_forward_hook(lambda at, _, out: judged.append(len(out) * (not at.training)))
    options = {"set": {"epochs": 1, "lr": 0.1}, "out": tmp_path}
    study = brief((TOKENS, TOKENS * 200), model=model, **options)
    study.test()
    study.model.predict(TOKENS)
    assert max(judged) == 16
    kept = [*tmp_path.glob("runs/*.safetensors"), tmp_path / "sealed.safetensors"]
    assert max(path.stat().st_size for path in kept) < 4 * 7 * words


def test_the_settings_for_one_label_act_on_each_element():
    smooth = snugfit.Recipe(label_smoothing=0.6, lr=0.2, epochs=15)
    runs = fit(TOKENS, TAGS, tagger, base=smooth, set=None).record.runs
    assert runs[0].validation_loss == pytest.approx(-np.log(0.4 + 0.6 / 3), abs=0.05)
    counts = torch.poisson(X[:, :2].exp(), generator=DRAWS)
    rates = {"loss": "poisson", "epochs": 15, "lr": 0.1}
    predicted = fit(X, counts, nn.Linear, set=rates).model.predict(X)
    assert predicted.mean() == pytest.approx(counts.mean().item(), rel=0.1)
    with pytest.raises(SnugfitError, match="0 or more"):
        fit(X, X[:, :2], nn.Linear, set=rates)


def test_folds_average_their_modules_outputs():
    study = fit(X, X[:, :2], nn.Linear, folds=2)
    error = np.mean((study.model.predict(X[TEST]) - X[TEST, :2].numpy()) ** 2)
    assert study.test()["loss"] == pytest.approx(error, rel=1e-4)


@pytest.mark.parametrize(
    ("targets", "model", "options", "choices"),
    [
        (TOKENS, lambda: nn.Embedding(9, 1), {}, 'task="regression".*classes.*loss='),
        (TOKENS % 7, lambda: nn.Embedding(9, 7), {}, "either end.*CrossEntropyLoss"),
        (TOKENS, tagger, {}, "classes run from 0 to 2; found 0 to 8"),
        (X, tagger, {}, "same shape.*one more axis.*loss="),
        (TAGS, tagger, {"balance": True}, "balance.*one class or number"),
    ],
)
def test_what_is_ambiguous_or_cannot_fit_is_refused_with_the_choices(
    targets, model, options, choices
):
    with pytest.raises(SnugfitError, match=choices):
        fit(TOKENS, targets, model, **options)


@pytest.mark.parametrize("source", ["module", "npz", "built-in"])
def test_groups_and_times_are_given_for_each_row(source, tmp_path):
    groups, days = np.arange(260) % 26, np.datetime64("2024-01-01") + np.arange(260)[::-1]
    for role, values in (("group", groups), ("time", days)):
        data, options = (X.numpy(), X[:, 0].numpy()), {role: values}
        if source == "npz":
            np.savez(tmp_path / "data.npz", X=X, y=X[:, :2], **options)
            data, options = tmp_path / "data.npz", {}
        model = None if source == "built-in" else nn.Linear
        study = brief(data, model=model, folds=1, out=tmp_path / role, **options)
        validation = pl.read_parquet(tmp_path / role / "out_of_fold.parquet")["row"].to_numpy()
        if role == "group":
            assert len(validation) == 10 * len(set(groups[validation]))
        else:
            assert validation.max() < 260 - study.record.split.train_rows[0]
        assert len(study.model.predict(X.numpy())) == 260
    with pytest.raises(SnugfitError, match="each of the data's 260 rows; got 9"):
        brief((X, X[:, :2]), model=nn.Linear, group=groups[:9])


@pytest.mark.parametrize("ignored", [0, 255])
def test_what_the_loss_ignores_counts_in_no_figure(ignored):
    masks = (MASKS + 1).where(IMAGES[:, 0].flip(0) > 0, ignored)
    function = partial(F.cross_entropy, ignore_index=ignored)
    for loss in (nn.CrossEntropyLoss(ignore_index=ignored), function):
        study = fit(IMAGES, masks, lambda: nn.Conv2d(1, 4, 1), loss=loss)
        result, outputs = study.test(), outputs_of(study, IMAGES)
        assert result["loss"] == pytest.approx(by_row(function, outputs, masks[TEST]), rel=1e-3)
        right = by_row(
            lambda z, y: (z.argmax(1) == y)[y != ignored].float().mean(), outputs, masks[TEST]
        )
        # A function does not say what it ignores, so it gets no accuracy.
        expected = None if loss is function else pytest.approx(right)
        assert result["metrics"].get("accuracy") == expected


def test_a_target_in_small_units_is_learned_beside_one_in_large():
    targets = X[:, :3] * torch.tensor([1000, 0.1, 0])
    errors = (outputs_of(fit(X, targets, nn.Linear), X) - targets[TEST]).square().mean(0)
    assert (errors[:2] < 0.1 * targets.var(0)[:2]).all()


def test_numbers_that_cannot_be_standardized_are_named():
    study = fit(X, 30 + 10 * X[:, :2], lambda: nn.Linear(6, 2).bfloat16())
    assert "unscaled-target" in [notice.kind for notice in study.record.notices]


def test_held_out_targets_of_another_kind_are_refused():
    labels = X[:, :3] > 0
    study = fit(X, labels, nn.Linear)
    with pytest.raises(SnugfitError, match="from 0 to 1; found 2"):
        study.model.evaluate((X, 2 * labels))
    with pytest.raises(SnugfitError, match=r"failed on the shape \(2,\)"):
        brief((X[TRAIN], labels[TRAIN]), test=(X[TEST], labels[TEST, :2]), model=nn.Linear)


def test_labels_of_minus_100_are_ignored_under_a_loss_of_ones_own():
    labels = (X[:, :3] > 0).float().where(X[:, 3:] < 1, -100)
    own, usual = (fit(X, labels, nn.Linear, loss=one) for one in (nn.BCEWithLogitsLoss(), None))
    assert own.test()["loss"] == pytest.approx(usual.test()["loss"], rel=1e-3)


def test_the_constant_guess_for_a_thinly_seen_vocabulary_is_no_worse_than_an_even_one():
    words = torch.randint(0, 1000, (260, 2), generator=torch.Generator().manual_seed(0))
    study = fit(X.view(260, 2, 3), words, lambda: nn.Linear(3, 1000), set={"epochs": 1})
    assert study.test()["constant_loss"] == pytest.approx(np.log(1000), abs=0.02)
