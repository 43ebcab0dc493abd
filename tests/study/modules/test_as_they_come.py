"""Modules as people write them, and the regularizers that matter for those."""

from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from support import quick_fit

import snugfit
from snugfit.tasks import Classification

torch = pytest.importorskip("torch")
nn = torch.nn

X = torch.randn(300, 6, generator=torch.Generator().manual_seed(0))
Y = (X[:, 0] + X[:, 1] > 0).long()
BRIEF = {"set": {"epochs": 15, "lr": 0.06}, "vary": {"weight_decay": [0.01]}}


def fit(model, data=(X, Y), **options):
    return quick_fit(data, None, model=model, **BRIEF | options)


def accuracy(study):
    return study.test()["metrics"]["accuracy"]


class Projected(nn.Module):
    def __init__(self, how):
        super().__init__()
        self.out, matrix = nn.Linear(24, 2), np.random.default_rng().normal(size=(6, 24))
        if how == "buffer":
            self.register_buffer("matrix", torch.tensor(matrix).float(), persistent=False)
        else:
            kinds = {"attribute": torch.tensor(matrix).float(), "unseeded list": matrix.tolist()}
            self.matrix = kinds.get(how, torch.randn(6, 24).tolist())

    def forward(self, x):
        return self.out(x @ torch.as_tensor(self.matrix))


@pytest.mark.parametrize("how", ["buffer", "attribute", "seeded list"])
def test_what_is_random_outside_the_state_dict_is_kept(how, tmp_path):
    study = fit(lambda: Projected(how), out=tmp_path)
    assert accuracy(study) > 0.85
    again = snugfit.load(tmp_path, model=lambda: Projected(how)).model
    np.testing.assert_allclose(again.predict_proba(X), study.model.predict_proba(X))


def test_a_module_that_cannot_be_built_again_is_refused_before_the_test_and_on_loading(tmp_path):
    with pytest.raises(snugfit.SnugfitError, match="the one that was judged"):
        fit(lambda: Projected("unseeded list"))
    fit(lambda: nn.Sequential(nn.Linear(6, 8), nn.ReLU(), nn.Linear(8, 2)), out=tmp_path)
    with pytest.raises(snugfit.SnugfitError, match="code has changed"):
        snugfit.load(
            tmp_path, model=lambda: nn.Sequential(nn.Linear(6, 8), nn.Tanh(), nn.Linear(8, 2))
        )


def two_rates(width=16, inputs=6):
    return nn.Sequential(
        nn.Dropout(0.1), nn.Linear(inputs, width), nn.Dropout(0.5), nn.Linear(width, 2)
    )


def test_the_module_runs_as_given_and_its_rates_move_in_proportion():
    from torch_modules.modules import fold_of, run

    study = fit(two_rates)
    runs = {run.name: run.recipe for run in study.record.runs}
    assert runs["as given"].dropout == runs["weight_decay=0.01"].dropout == 0.5
    assert study.record.as_given.against == "as given"
    module = run(
        two_rates(inputs=5), snugfit.Recipe(epochs=1, dropout=0.25), fold_of(2)
    ).fitted.module()
    assert (module[0].p, module[2].p) == pytest.approx((0.05, 0.25))
    assert "hidden" not in study.summary()["chosen"]["recipe"]


@pytest.mark.parametrize("in_eval_mode", [True, False])
def test_what_is_frozen_stays_frozen(in_eval_mode):
    trunk = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16)).requires_grad_(False)
    module = fit(nn.Sequential(trunk.train(not in_eval_mode), nn.Linear(16, 2))).model.module
    torch.testing.assert_close(module[0].state_dict(), trunk.state_dict())


def test_a_pretrained_part_in_eval_mode_still_trains_as_usual():
    trunk = nn.Sequential(nn.Linear(6, 16), nn.BatchNorm1d(16)).eval()
    assert fit(nn.Sequential(trunk, nn.Linear(16, 2))).model.module[0][1].num_batches_tracked > 0


class Named(nn.Module):
    def __init__(self):
        super().__init__()
        self.out = nn.Linear(6, 2)

    def forward(self, values=None, mask=None, labels=None):
        assert labels is None
        return SimpleNamespace(logits=self.out(values * mask))


class Auxiliary(nn.Linear):
    def forward(self, x):
        return (super().forward(x), x) if self.training else super().forward(x)


class Stateful(nn.Linear):
    def get_extra_state(self):
        return {"version": 3}

    def set_extra_state(self, state):
        assert state == {"version": 3}


COLUMNS = {"values": X, "mask": torch.ones_like(X), "number": torch.arange(300)}
ITEMS = [{"image": row, "label": label} for row, label in zip(X, Y, strict=True)]


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (Named, COLUMNS | {"labels": Y}),
        (Named, (COLUMNS, Y)),
        (lambda: nn.Linear(6, 2), ITEMS),
        (lambda: nn.Linear(6, 2), torch.utils.data.DataLoader(ITEMS, 32)),
        (lambda: Auxiliary(6, 2), (X, Y)),
        (lambda: Stateful(6, 2), (X, Y)),
        (nn.Sequential(nn.LazyLinear(8), nn.LazyBatchNorm1d(), nn.LazyLinear(2)), (X, Y)),
        (
            lambda: nn.Sequential(nn.Embedding(2, 4, sparse=True), nn.Flatten(), nn.Linear(4, 2)),
            (Y[:, None], Y),
        ),
    ],
    ids=["dict", "dict and y", "items", "loader", "tuple", "extra state", "lazy", "sparse"],
)
def test_each_kind_trains_and_loads(model, data, tmp_path):
    assert accuracy(fit(model, data, out=tmp_path)) > 0.85
    inputs = data[0] if isinstance(data, tuple) else data
    assert np.mean(snugfit.load(tmp_path, model=model).model.predict(inputs) == Y.numpy()) > 0.85


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_module_is_refused_with_the_remedy():
    with pytest.raises(snugfit.SnugfitError, match="before torch.jit"):
        fit(torch.jit.script(nn.Linear(6, 2)))


def test_a_keyword_of_the_factory_gets_a_fair_experiment(tmp_path):
    def make(inputs, outputs, columns=6):
        layer = nn.Linear(inputs, outputs)
        layer.register_forward_pre_hook(lambda _, x: x[0] * (torch.arange(6) < columns))
        return layer

    study = fit(make, vary={"model.columns": [1]}, out=tmp_path)
    assert [run.name for run in study.record.runs[:2]] == ["baseline", "model.columns=1"]
    found = [one.finding for one in study.record.effects if one.name == "model.columns"]
    assert found == ["hurt"] * 2
    assert snugfit.load(tmp_path, model=make).record.base.model == (("columns", 6),)
    with pytest.raises(snugfit.SnugfitError, match="Did you mean 'columns'"):
        fit(make, vary={"model.colums": [1]})
    with pytest.raises(snugfit.SnugfitError, match="built-in network cannot"):
        fit(None, vary={"mixup": [0.2]})


def test_the_default_search_picks_a_rate_and_tries_the_other_regularizers():
    def sensitive():
        """Its inputs are so large that the usual rate throws it about."""
        layer = nn.Linear(6, 2)
        layer.weight.data *= 1e-3
        layer.register_forward_pre_hook(lambda _, x: x[0] * 1e3)
        return layer

    noisy = torch.where(torch.arange(300) % 5 == 0, 1 - Y, Y)
    record = fit(sensitive, (X, noisy), vary=None, set={"epochs": 10}).record
    assert record.base.lr < 1e-3
    expected = {"label smoothing", "mixup", "weight averaging", "L2 toward the start"}
    assert expected <= {effect.name for effect in record.effects}


def by_hand(start, step, epochs):
    """Full-batch gradient descent on the loss that `step` gives."""
    module = nn.Linear(6, 2)
    module.load_state_dict(start.state_dict())
    optimizer = torch.optim.SGD(module.parameters(), lr=0.5)
    for epoch in range(1, epochs + 1):
        optimizer.zero_grad()
        step(module, epoch).backward()
        optimizer.step()
    return module


@pytest.mark.parametrize("name", ["label_smoothing", "mixup", "l2_toward"])
def test_each_regularizer_takes_the_steps_of_its_formula(name):
    from snugfit.torch.devices import CPU
    from snugfit.torch.module import Architecture
    from snugfit.torch.trainer import ModuleTrainer
    from snugfit.training.protocol import Examples, Fold, Job

    start, soft = nn.Linear(6, 2), torch.eye(2)[Y]

    def step(module, epoch):
        inputs, labels, penalty = X, soft, 0
        if name == "label_smoothing":
            labels = 0.7 * soft + 0.3 / 2
        elif name == "mixup":
            draws = np.random.default_rng([0, epoch])
            share, others = draws.beta(0.3, 0.3), draws.permutation(300)
            inputs, labels = (share * part + (1 - share) * part[others] for part in (X, soft))
        else:
            penalty = 0.3 * (module.weight - start.weight.detach()).square().sum()
        return -(labels * module(inputs).log_softmax(1)).sum(1).mean() + penalty

    own = {"l2": 0.3, "l2_toward": "start"} if name == "l2_toward" else {name: 0.3}
    recipe = snugfit.Recipe(optimizer="sgd", lr=0.5, batch_size=None, epochs=5, **own)
    job = Job(
        (recipe,),
        Fold(
            Classification((0, 1)), Examples.weighted(X.numpy(), Y.numpy(), np.ones(300)), None, 0
        ),
    )
    trainer = ModuleTrainer(
        architecture=Architecture(start), loss=None, device=CPU, typical=job, trainings=1
    )
    (run,) = trainer.train(job, lambda _: False)
    expected = by_hand(start, step, 5)
    torch.testing.assert_close(run.fitted.module().state_dict(), expected.state_dict())
    plain = nn.functional.cross_entropy(expected(X), Y).item()
    assert run.history.train_loss[-1] == pytest.approx(plain, rel=1e-5)


def test_runs_side_by_side_are_those_made_one_by_one(monkeypatch):
    monkeypatch.setattr("snugfit.torch.trainer._SECONDS_FOR_PROCESSES", 0)
    layers = [nn.Linear(6, 16), nn.Dropout(0.3), nn.Linear(16, 2)]
    alone, together = (fit(nn.Sequential(*layers), jobs=jobs) for jobs in (1, 2))
    assert alone.record.runs == together.record.runs


def test_a_regression_is_judged_as_its_module_predicts_and_an_unscaled_target_is_named():
    def net():
        return nn.Sequential(nn.Linear(6, 1), nn.PReLU())

    study = fit(net, data=(X, 1000 + 50 * X[:, 0]))
    own = study.model.module(torch.as_tensor(X)).detach().flatten()
    np.testing.assert_allclose(study.model.predict(X), own, atol=1e-4)
    assert "unscaled-target" in [notice.kind for notice in study.record.notices]


class Convolved(nn.Module):
    def __init__(self, flatten):
        super().__init__()
        self.layers, self.flatten = nn.Sequential(nn.Conv2d(1, 3, 2), nn.Conv2d(3, 4, 1)), flatten
        self.head = nn.Linear(8, 2)

    def forward(self, rows):
        features = self.layers(rows.view(-1, 1, 2, 3)).tanh()
        return self.head(getattr(features, self.flatten)(len(rows), -1))


def test_a_convolution_trains_alike_whether_or_not_it_can_take_the_faster_layout():
    fast, plain = (
        fit(make).model for make in (lambda: Convolved("reshape"), lambda: Convolved("view"))
    )
    np.testing.assert_allclose(fast.predict_proba(X), plain.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_in_time_order_a_large_module_keeps_the_weights_of_its_choice(seed, monkeypatch):
    y = np.random.default_rng(seed).normal(size=200).cumsum()
    data = pl.DataFrame({"date": np.datetime64("2024-01-01") + np.arange(200), "y": y})
    options = {"time": "date", "vary": None, "effort": "quick", "set": {"epochs": 10, "lr": 0.05}}

    def net(inputs, outputs):
        return nn.Sequential(nn.Linear(inputs, 16), nn.ReLU(), nn.Linear(16, outputs))

    small = quick_fit(data, "y", model=net, **options)
    monkeypatch.setattr("snugfit.study.store.runs._LARGE_FILE", 0)
    assert quick_fit(data, "y", model=net, **options).record.chosen == small.record.chosen


@pytest.mark.parametrize(
    ("dtype", "centre", "scale", "widened"),
    [(torch.bfloat16, 1000, 3, True), (torch.float16, 0, 5e4, True), (torch.bfloat16, 3, 1, False)],
)
def test_a_module_in_half_precision_answers_as_it_was_judged(dtype, centre, scale, widened):
    study = fit(lambda: nn.Linear(6, 1).to(dtype), data=(X, centre + scale * X[:, 0]))
    own = study.model.module(X.to(dtype)).detach().flatten()
    assert own.dtype == (torch.float32 if widened else dtype)
    np.testing.assert_allclose(study.model.predict(X), own.float(), atol=0.05 * scale)


def test_a_module_that_does_better_without_its_dropout_did_not_overfit():
    def net():
        return nn.Sequential(nn.Linear(6, 32), nn.ReLU(), nn.Dropout(0.8), nn.Linear(32, 2))

    summary = fit(net, set={"epochs": 4, "lr": 0.01}).summary()
    advice = summary["recommendation"]
    assert (advice["finding"], advice["recipe"]["dropout"]) == ("helped", 0)
    assert summary["verdict"] != "overfitting"
