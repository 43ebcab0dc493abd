import sys

import pytest
import torch
from torch import nn
from torch.nn import functional
from torch_modules.modules import Jittered, fold_of, net

from snugfit import SnugfitError
from snugfit.torch.checks import check_evaluation_rows, check_module, final_linear_layer
from snugfit.torch.data import rows_of
from snugfit.torch.devices import CPU
from snugfit.torch.dropout import used_rates
from snugfit.torch.losses import OwnLoss
from snugfit.torch.module import Architecture, first_rows
from snugfit.torch.optional import require_torch


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, values):
        return self.function(values, self.training)


def ending_in(function, outputs=3):
    return nn.Sequential(net(outputs), Applying(lambda values, _: function(values)))


def noticed(model, classes=3, loss=None):
    fold = fold_of(classes)
    module, _ = Architecture(model).start(fold, CPU)
    own, rates = loss and OwnLoss.of(loss, CPU), used_rates(module, first_rows(fold))
    return [notice.kind for notice in check_module(module, fold, own, rates)]


def test_functional_dropout_that_stays_on_is_named():
    with pytest.raises(SnugfitError, match=r"eval mode.*random.*F\.dropout"):
        noticed(net(3, Applying(lambda values, _: functional.dropout(values, 0.05))))


def test_functional_dropout_in_training_alone_is_noticed():
    dropping = Applying(lambda values, training: functional.dropout(values, 0.5, training))
    assert noticed(net(3, dropping)) == ["own-randomness"]


@pytest.mark.parametrize(
    ("classes", "outputs", "function"),
    [
        (3, 3, lambda z: z.softmax(1)),
        (3, 3, lambda z: z.exp() / z.exp().sum(1, keepdim=True)),
        (3, 3, torch.sigmoid),
        (2, 1, lambda z: z.sigmoid().squeeze(1)),
    ],
)
def test_probabilities_in_place_of_logits_are_named(classes, outputs, function):
    with pytest.raises(SnugfitError, match="logits, and this one returns probabilities"):
        noticed(ending_in(function, outputs), classes)


@pytest.mark.parametrize(
    ("classes", "outputs", "function"),
    [(3, 3, lambda z: z.log_softmax(1)), (2, 1, lambda z: 0.5 + z / 100), (0, 1, torch.sigmoid)],
)
def test_lookalikes_of_probabilities_pass(classes, outputs, function):
    assert noticed(ending_in(function, outputs), classes) == []


def test_evaluation_items_that_differ_between_reads_are_named():
    source = fold_of().validation
    check_evaluation_rows("validation", rows_of("data", source.inputs), net())
    with pytest.raises(SnugfitError, match=r"validation items differed.*augmentation"):
        check_evaluation_rows("validation", rows_of("data", Jittered(source)), net())


def test_a_module_without_dropout_layers_is_noticed():
    assert noticed(nn.Linear) == ["no-dropout-layers"]


@pytest.mark.parametrize(
    ("model", "classes", "cause"),
    [
        (net(4), 3, r"shape \(13, 3\); got \(13, 4\)"),
        (net(2), 0, r"a regression.*got \(13, 2\)"),
        (nn.Linear(9, 3), 3, r"failed on a batch \(2, 5\) of float32 with RuntimeError"),
        (ending_in(lambda z: (z, z)), 3, "got a tuple"),
        (ending_in(torch.Tensor.detach), 3, "without gradients"),
        (nn.Identity(), 3, "parameters to train"),
        (lambda: None, 3, "returned NoneType"),
        (lambda width: net(), 3, r"takes \(width\)"),
        (3, 3, "got a int"),
    ],
)
def test_a_wrong_model_is_explained(model, classes, cause):
    with pytest.raises(SnugfitError, match=cause):
        noticed(model, classes)


@pytest.mark.parametrize(
    ("loss", "cause"),
    [
        (lambda z, y: functional.mse_loss(z, y).sqrt(), "whose rows average"),
        (lambda z, y: functional.mse_loss(z, y, reduction="sum"), "whose rows average"),
        (lambda z, y: functional.mse_loss(z, y).item(), "must return a tensor"),
        (lambda z, y: (z - y).detach(), "no gradient"),
    ],
)
def test_a_wrong_loss_is_explained(loss, cause):
    with pytest.raises(SnugfitError, match=cause):
        noticed(net(1), 0, loss)


def test_a_loss_that_ignores_the_softmax_is_refused():
    assert noticed(ending_in(lambda z: z.log_softmax(1)), 3, nn.NLLLoss()) == []
    with pytest.raises(SnugfitError, match="softmax alone"):
        noticed(net(3), 3, nn.NLLLoss())


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        (net(1), "3"),
        (ending_in(torch.flatten, 1), "0.3"),
        (ending_in(functional.softplus, 1), None),
        (nn.Sequential(net(1), nn.ReLU(inplace=True)), None),
        (nn.Linear(5, 1, bias=False), None),
    ],
)
def test_the_final_linear_layer_is_found(model, expected):
    assert final_linear_layer(model, first_rows(fold_of(0))) == expected


def test_without_torch_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(SnugfitError, match=r"snugfit\[torch\]"):
        require_torch("model=")
