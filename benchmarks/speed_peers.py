"""The peers of `speed.py`. Each trains a run per decay, and returns the first run's training
accuracy, which shows that it did the work. Only "JAX, same work" records curves.
"""

import warnings
from functools import cache, partial

import joblib
import numpy as np
from generated import DROPOUT, LEARNING_RATE

from snugfit.training.protocol import TRAIN_CURVE_ROWS

CORES = joblib.cpu_count()


def on_all_cores(function, workload, parts):
    """joblib keeps its processes between calls, and gives each of them one BLAS thread."""
    data = workload.data()[0]
    calls = (joblib.delayed(function)(workload, *data, part) for part in parts)
    return joblib.Parallel(CORES)(calls)[0]


def accuracy(outputs, y):
    return np.mean((outputs[:, 0] > 0 if outputs.shape[1] == 1 else outputs.argmax(axis=1)) == y)


def scikit_learn(workload):
    return on_all_cores(_scikit_learn_run, workload, workload.decays)


def _scikit_learn_run(workload, X, y, decay):
    from sklearn.neural_network import MLPClassifier

    network = MLPClassifier(
        (workload.width,) * 2,
        alpha=decay,
        batch_size=workload.batch,
        learning_rate_init=LEARNING_RATE,
        max_iter=workload.epochs,
        n_iter_no_change=workload.epochs,
        shuffle=workload.batch < workload.rows,
        random_state=0,
    )
    with warnings.catch_warnings(action="ignore"):
        return network.fit(X, y).score(X, y)


def pytorch_loop(workload):
    return on_all_cores(_pytorch_run, workload, workload.decays)


def _pytorch_run(workload, X, y, decay):
    import torch
    from torch import nn

    first, second, last = (nn.Linear(*shape) for shape in workload.shapes)
    between = nn.ReLU(), nn.Dropout(DROPOUT)
    network = nn.Sequential(first, *between, second, *between, last)
    optimizer = torch.optim.AdamW(
        network.parameters(), LEARNING_RATE, weight_decay=decay, fused=True
    )
    for inputs, targets in _torch_batches(workload, X, y):
        optimizer.zero_grad()
        _torch_loss(network(inputs), targets).backward()
        optimizer.step()
    return accuracy(network.eval()(torch.tensor(X)).detach().numpy(), y)


def stacked_on_threads(workload):
    return _stacked_runs(workload, *workload.data()[0], workload.decays)


def stacked_on_processes(workload):
    return on_all_cores(_stacked_runs, workload, np.array_split(workload.decays, CORES))


def _stacked_runs(workload, X, y, decays):
    import torch

    runs = len(decays)
    weights = [(torch.randn(runs, i, o) / i**0.5).requires_grad_() for i, o in workload.shapes]
    biases = [torch.zeros(runs, 1, o, requires_grad=True) for _, o in workload.shapes]
    optimizer = torch.optim.AdamW(weights + biases, LEARNING_RATE, weight_decay=0, fused=True)
    shrink = torch.tensor(1 - LEARNING_RATE * decays, dtype=torch.float32)[:, None, None]

    def forward(inputs, rate):
        values = inputs.expand(runs, -1, -1)
        for depth, (weight, bias) in enumerate(zip(weights, biases, strict=True)):
            if depth:  # One mask serves all runs.
                values = values.relu() * ((torch.rand(values.shape[1:]) >= rate) / (1 - rate))
            values = torch.baddbmm(bias, values, weight)
        return values

    for inputs, targets in _torch_batches(workload, X, y):
        optimizer.zero_grad()
        (
            runs * _torch_loss(forward(inputs, DROPOUT).flatten(0, 1), targets.repeat(runs))
        ).backward()
        with torch.no_grad():
            for weight in weights:
                weight *= shrink
        optimizer.step()
    return accuracy(forward(torch.tensor(X), 0)[0].detach().numpy(), y)


def _torch_batches(workload, X, y):
    import torch

    inputs, targets = torch.tensor(X), torch.tensor(y)
    for _ in range(workload.epochs):
        order = torch.randperm(workload.rows)
        yield from zip(
            *(part[order].split(workload.batch) for part in (inputs, targets)), strict=True
        )


def _torch_loss(outputs, targets):
    from torch.nn import functional

    if outputs.shape[1] == 1:
        return functional.binary_cross_entropy_with_logits(outputs[:, 0], targets.float())
    return functional.cross_entropy(outputs, targets)


def jax_on_threads(workload, same_work=False):
    return _jax_sweep(workload, 1, same_work)()


def jax_on_devices(workload, same_work=False):
    return _jax_sweep(workload, np.gcd(CORES, workload.runs), same_work)()


@cache
def _jax():
    import jax

    jax.config.update("jax_num_cpu_devices", CORES)
    return jax


@cache
def _jax_sweep(workload, devices, same_work):
    """Compiled at the first call, which `speed.py` does not time.

    With `same_work`, each run draws its own masks and records its curves, as in snugfit.
    """
    jax = _jax()
    jnp, ((X, y), validation) = jax.numpy, workload.data()
    steps = workload.epochs * workload.rows // workload.batch

    shape = (2, workload.batch, workload.width)

    def shared_masks(count):
        return jax.random.bernoulli(jax.random.key(count, impl="rbg"), 1 - DROPOUT, shape)

    def own_masks(count, number):
        """By snugfit's hash, since JAX's generators would take most of the time."""
        size = int(np.prod(shape))
        x = jnp.arange(size, dtype=jnp.uint32) + jnp.uint32(count + number * steps) * size
        for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
            x = (x ^ (x >> shift)) * np.uint32(factor)
        return (x ^ (x >> 16) >= np.uint32(DROPOUT * 2**32)).reshape(shape)

    def forward(layers, values, masks):
        for (weight, bias), mask in zip(layers[:-1], masks, strict=True):
            values = jax.nn.relu(values @ weight + bias) * mask
        return values @ layers[-1][0] + layers[-1][1]

    def loss(layers, inputs, targets, masks):
        outputs = forward(layers, inputs, masks)
        if outputs.shape[1] == 1:
            return jnp.mean(jax.nn.softplus(outputs[:, 0]) - targets * outputs[:, 0])
        return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(outputs), targets[:, None], 1))

    def run(decay, number, inputs, targets, validation, batches):
        def step(state, item):
            (layers, mean, square), (count, rows) = state, item
            masks = (own_masks(count, number) if same_work else shared_masks(count)) / (1 - DROPOUT)
            slopes = jax.grad(loss)(layers, inputs[rows], targets[rows], masks)
            mean = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, mean, slopes)
            square = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, square, slopes)

            def moved(value, m, v):
                change = m / (1 - 0.9**count) / (jnp.sqrt(v / (1 - 0.999**count)) + 1e-8)
                return value - LEARNING_RATE * (change + decay * value)

            return (jax.tree.map(moved, layers, mean, square), mean, square), None

        def epoch(state, items):
            state = jax.lax.scan(step, state, items)[0]
            layers, sample = state[0], (inputs[:TRAIN_CURVE_ROWS], targets[:TRAIN_CURVE_ROWS])
            norm = sum(jnp.sum(weight**2) for weight, _ in layers)
            return state, (loss(layers, *sample, (1, 1)), loss(layers, *validation, (1, 1)), norm)

        key = jax.random.key(0)
        layers = [
            (jax.random.normal(key, (i, o)) / i**0.5, jnp.zeros(o)) for i, o in workload.shapes
        ]
        zeros = jax.tree.map(jnp.zeros_like, layers)
        items = jnp.arange(steps) + 1, batches
        if same_work:
            items = [part.reshape(workload.epochs, -1, *part.shape[1:]) for part in items]
        state, curves = jax.lax.scan(epoch if same_work else step, (layers, zeros, zeros), items)
        return state[0], curves

    shared = (0, 0, None, None, None, None)
    sweep = jax.pmap(jax.vmap(run, shared), in_axes=shared)

    def timed():
        orders = np.tile(np.arange(workload.rows), (workload.epochs, 1))
        batches = np.random.default_rng(0).permuted(orders, axis=1).reshape(steps, -1)
        own = (part.reshape(devices, -1) for part in (workload.decays, np.arange(workload.runs)))
        trained, _ = jax.block_until_ready(sweep(*own, X, y, validation, batches))
        first = jax.tree.map(lambda values: np.asarray(values)[0, 0], trained)
        return accuracy(np.asarray(forward(first, X, (1, 1))), y)

    return timed


FORMS = {
    "scikit-learn": [scikit_learn],
    "PyTorch loop": [pytorch_loop],
    "stacked PyTorch": [stacked_on_threads, stacked_on_processes],
    "JAX": [jax_on_threads, jax_on_devices],
    "JAX, same work": [partial(form, same_work=True) for form in (jax_on_threads, jax_on_devices)],
}
