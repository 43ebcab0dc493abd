"""A study must not change what a user's module does, nor miss what it has."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import prune
from torch_modules.modules import fold_of, net, run

from snugfit import Recipe
from snugfit.torch.checks import inspect_module
from snugfit.torch.data import Batch
from snugfit.torch.devices import CPU, Placement
from snugfit.torch.dropout import used_rates
from snugfit.torch.module import call
from snugfit.torch.optional import signature_of

SHORT = Recipe(lr=0.02, batch_size=16, epochs=3)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("extra", [{}, {"weight_decay": 8.0}, {"l2": 1.0, "ema": 5.0}])
def test_small_steps_in_half_precision_add_up_as_they_do_in_float32(dtype, extra):
    start = nn.Linear(5, 3).to(dtype)
    start.weight.data = torch.linspace(0.26, 0.4, 15).view(3, 5).to(dtype)
    recipe = Recipe(lr=1e-4, batch_size=16, epochs=40, **extra)
    found = run(start, recipe, fold_of()).fitted.module()
    expected = run(start.float(), recipe, fold_of()).fitted.module()
    assert found.weight.dtype == dtype
    assert (expected.weight - start.weight).abs().max() > 0.01
    torch.testing.assert_close(found.weight.float(), expected.weight, rtol=0, atol=0.002)


def test_tiny_gradients_survive_float16():
    def faint(outputs, targets):
        return 1e-7 * functional.cross_entropy(outputs, targets)

    recipe, start = Recipe(optimizer="sgd", lr=1e6, epochs=5), nn.Linear(5, 3).half()
    found = run(start, recipe, fold_of(), faint).fitted.module()
    expected = run(start.float(), recipe, fold_of(), faint).fitted.module()
    torch.testing.assert_close(found.weight.float(), expected.weight, rtol=0, atol=0.003)


class Wrapper(nn.Linear):
    def forward(self, *args, **kwargs):
        return torch.tensor(len(kwargs))


class Adapter(nn.Linear):
    def forward(self, input_ids=None, **kwargs):
        return torch.tensor(1 + len(kwargs))


@pytest.mark.parametrize("kind", [Wrapper, Adapter])
def test_a_forward_with_kwargs_gets_every_entry(kind):
    entries = dict.fromkeys(["input_ids", "attention_mask", "token_type_ids"], torch.ones(2))
    module = kind(1, 1)
    assert call(module, Placement.of(module), Batch([entries], is_dict=True)) == 3


class FloatRates(nn.Module):
    """Keeps its rates as Hugging Face's models do, beside numbers that only look like rates."""

    def __init__(self):
        super().__init__()
        self.body, self.read_only, self.unused = net(3)[0], nn.Dropout(0.1), nn.Dropout(0.9)
        self.head, self.rate, self.off, self.scaling = nn.Linear(16, 3), 0.2, 0.0, 0.25
        self.dropout_budget = 0.5

    def forward(self, rows):
        tokens = self.body(rows).view(-1, 4, 4)
        rate = self.read_only.p if self.training else 0.0
        tokens = functional.scaled_dot_product_attention(
            tokens, tokens, tokens, dropout_p=rate, scale=self.scaling
        )
        tokens = functional.dropout(tokens, self.off, self.training) if self.off else tokens
        return self.head(functional.dropout(tokens, self.rate, self.training).flatten(1))


def test_the_rates_that_act_are_found_and_set_and_no_others():
    rates = used_rates(FloatRates(), Batch([torch.ones(2, 5)]))
    assert rates == {".rate": 0.2, ".off": 0.0, "read_only.p": 0.1}
    info, notices, _ = inspect_module(FloatRates, None, fold_of(), {}, CPU)
    assert (info.own_dropout, info.rate_names, notices) == (0.2, ("off", "p", "rate"), [])
    module = run(FloatRates, replace(SHORT, dropout=0.5), fold_of()).fitted.module()
    assert (module.rate, module.read_only.p, module.unused.p) == (0.5, 0.25, 0.9)


def test_a_dropout_layer_that_is_never_called_is_not_offered():
    layer = nn.Linear(5, 3)
    layer.forgotten = nn.Dropout()
    assert not inspect_module(layer, None, fold_of(), {}, CPU)[0].has_dropout


@pytest.mark.filterwarnings("ignore:.*weight_norm.* is deprecated")
@pytest.mark.parametrize("as_instance", [True, False])
@pytest.mark.parametrize(
    "change",
    [
        nn.utils.weight_norm,
        nn.utils.spectral_norm,
        nn.utils.parametrizations.spectral_norm,
        lambda layer: prune.l1_unstructured(layer, "weight", 0.5),
    ],
)
def test_layers_that_compute_their_weights_train_and_come_back(change, as_instance):
    def make():
        module = net()
        change(module[0])
        return module

    model, fold = make() if as_instance else make, fold_of()
    assert inspect_module(model, None, fold, {}, CPU)[1] == []
    found = run(model, SHORT, fold)
    assert found.history.train_loss[-1] < found.history.train_loss[0]
    outputs = found.fitted.outputs(fold.validation.inputs)
    np.testing.assert_allclose(outputs, found.held_out, atol=1e-6)


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Annotations are lazy from Python 3.14.")
def test_annotations_for_type_checkers_alone_are_not_evaluated():
    def forward(values: OnlyImportedForTypeChecking): ...  # noqa: F821

    assert list(signature_of(forward).parameters) == ["values"]
