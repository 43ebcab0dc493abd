import copy
import random
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader
from torch_modules.modules import Jittered, fold_of, net, run, trainer_for

from snugfit import Recipe, SnugfitError
from snugfit.torch.checks import inspect_module
from snugfit.torch.data import Batch, rows_of
from snugfit.torch.devices import CPU, find_device
from snugfit.torch.dropout import scaled_rates, set_rates, used_rates
from snugfit.torch.module import Architecture, Sizes, fingerprint, weights_of
from snugfit.torch.trainer import spell_duration
from snugfit.training.protocol import Job

SHORT = Recipe(lr=0.02, batch_size=16, epochs=3)


def with_inputs(fold, train, validation=None):
    validation = fold.validation.inputs if validation is None else validation
    return replace(
        fold,
        train=replace(fold.train, inputs=rows_of("data", train)),
        validation=replace(fold.validation, inputs=rows_of("validation", validation)),
    )


@pytest.mark.parametrize("regularizer", [{"l2": 0.5}, {"weight_decay": 5.0}])
def test_biases_and_norm_layers_are_left_alone(regularizer):
    def model():
        norms = nn.BatchNorm1d(16), nn.Unflatten(1, (4, 4)), nn.LayerNorm((4, 4)), nn.Flatten()
        return net(3, *norms)

    one_step = Recipe(optimizer="sgd", lr=0.1, batch_size=None, epochs=1)
    plain = run(model, one_step, fold_of()).fitted.state
    decayed = run(model, replace(one_step, **regularizer), fold_of()).fitted.state
    changed = {name for name in plain if not np.array_equal(plain[name], decayed[name])}
    assert changed - {".probed"} == {"0.weight", "7.weight"}


@pytest.mark.parametrize("given", ["instance", "factory", "factory that shares"])
def test_every_run_starts_from_the_same_weights_and_the_callers_module_is_untouched(given):
    mine = net(3, nn.BatchNorm1d(16))
    before = copy.deepcopy(mine.state_dict())
    model = {"instance": mine, "factory": net, "factory that shares": lambda: mine}[given]
    first, second = (run(model, replace(SHORT, dropout=0.2), fold_of()) for _ in range(2))
    np.testing.assert_array_equal(first.history.train_loss, second.history.train_loss)
    torch.testing.assert_close(mine.state_dict(), before, rtol=0, atol=0)
    assert mine.training
    assert mine[3].p == 0.5


def test_global_random_state_neither_matters_nor_changes():
    def draws():
        return torch.rand(1).item(), np.random.rand(), random.random()

    def seed(value):
        torch.manual_seed(value), np.random.seed(value), random.seed(value)

    fold, losses = fold_of(), []
    for value in (1, 2):
        seed(value)
        expected = draws()
        seed(value)
        jittered = with_inputs(fold, Jittered(fold.train))
        losses.append(run(net, replace(SHORT, dropout=0.3), jittered).history.train_loss)
        assert draws() == expected
    np.testing.assert_array_equal(*losses)


def test_the_best_epochs_buffers_are_restored_too():
    def model():
        return net(3, nn.BatchNorm1d(16))

    fold, recipe = fold_of(), replace(SHORT, lr=0.1, epochs=30, patience=5)
    stopped = run(model, recipe, fold)
    assert stopped.best_epoch < stopped.history.epochs
    with torch.no_grad():
        logits = stopped.fitted.module()(torch.tensor(fold.validation.inputs))
    loss = functional.cross_entropy(logits, torch.tensor(fold.validation.targets).long())
    assert loss.item() == pytest.approx(stopped.history.validation_loss.min(), rel=1e-5)
    assert stopped.fitted.state["1.num_batches_tracked"] == 5 * stopped.best_epoch


def test_batch_size_plus_one_rows_train_with_batch_norm():
    sizes = []
    model = net(3, nn.BatchNorm1d(16))
    model.register_forward_pre_hook(lambda at, x: sizes.append(len(x[0])) if at.training else None)
    assert not run(model, SHORT, fold_of(rows=17)).diverged
    assert sizes == [2, 17, 17, 17]  # The first call looks for dropout rates.


def test_training_augmentation_is_alike_for_all_runs_and_new_each_epoch():
    fold, served = fold_of(), []
    for dropout in (0.0, 0.5):
        dataset = Jittered(fold.train)
        run(net, replace(SHORT, dropout=dropout), with_inputs(fold, dataset))
        served.append(dataset.served)
    assert served[0] == served[1]
    assert len({noise for row, noise in served[0] if row == 30}) > SHORT.epochs


@pytest.mark.parametrize("persistent", [False, True])
def test_augmentation_in_workers_is_alike_for_all_runs(persistent):
    fold = fold_of()
    loader = DataLoader(Jittered(fold.train), num_workers=1, persistent_workers=persistent)
    first, second = (run(net, replace(SHORT, epochs=2), with_inputs(fold, loader)) for _ in "12")
    np.testing.assert_array_equal(first.history.train_loss, second.history.train_loss)


def test_a_dataset_trains_as_its_arrays_do():
    fold = fold_of()
    pairs = [
        list(zip(part.inputs, part.targets, strict=True)) for part in (fold.train, fold.validation)
    ]
    found, expected = (
        run(net, replace(SHORT, dropout=0.3), each) for each in (with_inputs(fold, *pairs), fold)
    )
    np.testing.assert_array_equal(found.held_out, expected.held_out)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.int64])
def test_integer_tokens(dtype):
    def model():
        return nn.Sequential(nn.Embedding(3, 4), nn.Flatten(), nn.LazyLinear(3))

    fold = fold_of()
    tokens = [
        np.tile(part.targets, (2, 1)).T.astype(dtype) for part in (fold.train, fold.validation)
    ]
    found = run(model, replace(SHORT, lr=0.1), with_inputs(fold, *tokens))
    np.testing.assert_array_equal(found.predict(tokens[1]).argmax(1), fold.validation.targets)


def test_two_logits_become_one_output():
    fold = fold_of(2)
    found = run(lambda: net(2), SHORT, fold)
    expected = found.fitted.module()(torch.tensor(fold.validation.inputs)).softmax(1)[:, 1]
    assert found.held_out.shape == (45, 1)
    np.testing.assert_allclose(found.predict(fold.validation.inputs), expected.detach(), atol=1e-6)


def test_a_module_that_squeezes_survives_a_batch_of_one_row():
    class Squeezing(nn.Linear):
        def forward(self, inputs):
            return super().forward(inputs).squeeze()

    fold = fold_of(0, rows=17)
    found, expected = (run(kind, SHORT, fold) for kind in (Squeezing, nn.Linear))
    np.testing.assert_allclose(found.held_out, expected.held_out, rtol=1e-6)


def branching_loss(outputs, targets):
    return functional.mse_loss(outputs, targets) if outputs.isfinite().all() else outputs.sum()


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    ("classes", "outputs", "loss"),
    [
        (2, 2, functional.cross_entropy),
        (2, 1, functional.binary_cross_entropy_with_logits),
        (3, 3, nn.CrossEntropyLoss(reduction="sum")),
        (0, 1, lambda outputs, targets: (outputs - targets) ** 2),
        (0, 1, branching_loss),
    ],
)
def test_a_users_loss_sees_what_pytorchs_own_expect(classes, outputs, loss, weighted):
    fold = fold_of(classes, weighted=weighted)
    found, expected = (run(lambda: net(outputs), SHORT, fold, each) for each in (loss, None))
    for curve, values in vars(expected.history).items():
        np.testing.assert_allclose(getattr(found.history, curve), values, rtol=1e-4)


def test_a_users_loss_is_trained_on_and_recorded():
    def pinball(outputs, targets):
        return torch.maximum(0.9 * (targets - outputs), 0.1 * (outputs - targets)).mean()

    fold = fold_of(0)
    found = run(nn.Linear, replace(SHORT, lr=0.05, epochs=25), fold, pinball)
    predicted = found.predict(fold.train.inputs)
    assert (fold.train.targets < predicted).mean() == pytest.approx(0.9, abs=0.06)
    expected = pinball(torch.tensor(predicted), torch.tensor(fold.train.targets))
    assert found.history.train_loss[-1] == pytest.approx(expected.item(), rel=1e-5)


def test_dropout_and_decay_reach_inside_attention_and_recurrent_layers():
    block, memory = nn.TransformerEncoderLayer(4, 1, 4), nn.GRU(4, 4, 2, dropout=0.1)
    both = nn.Sequential(block, memory)
    set_rates(both, scaled_rates(used_rates(both, Batch([torch.ones(2, 3, 4)])), 0.25))
    assert block.dropout1.p == block.self_attn.dropout == memory.dropout == 0.25
    assert (len(weights_of(block)), len(weights_of(memory))) == (4, 4)


def test_dropout_is_offered_only_with_dropout_layers():
    def has_dropout(model):
        return inspect_module(model, None, fold_of(), {}, CPU)[0].has_dropout

    assert (has_dropout(net), has_dropout(nn.Linear)) == (True, False)


def test_saved_tensors_restore_only_into_the_same_architecture():
    fold = fold_of()
    job, found = Job((SHORT,), fold), run(nn.Linear, SHORT, fold)
    restored = trainer_for(nn.Linear, job).restore(found.fitted.tensors(), SHORT)
    np.testing.assert_array_equal(restored.outputs(fold.validation.inputs), found.held_out)
    with pytest.raises(SnugfitError, match="the one that the study was fitted with"):
        trainer_for(net, job).restore(found.fitted.tensors(), SHORT).module()


def test_the_fingerprint_follows_the_layers_and_the_weights():
    def of(model, seed=0):
        return fingerprint(Architecture(model).build(Sizes(5, 3), seed))

    assert of(net) == of(lambda: net())
    assert len({of(net), of(net, seed=1), of(lambda: net(3, nn.Tanh()))}) == 3


def test_the_time_is_estimated_before_the_first_run():
    said = []
    trainer_for(net, Job((SHORT,), fold_of())).prepare(said.append)
    assert said[0].startswith("Up to 4 trainings of 3 epochs on cpu, one after another: about ")
    assert [*map(spell_duration, (50, 200, 9000))] == ["50 seconds", "3 minutes", "2 hours"]


@pytest.mark.parametrize(
    ("name", "cause"), [("cuda:99", "no device 'cuda:99'"), ("gpu", "such as")]
)
def test_an_absent_device_is_named(name, cause):
    with pytest.raises(SnugfitError, match=cause):
        find_device(name)
