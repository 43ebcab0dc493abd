import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pad_sequence
from torch.utils import data
from torch.utils.data import DataLoader, TensorDataset
from torch_modules.modules import Jittered, examples

from snugfit import SnugfitError, SnugfitWarning
from snugfit.torch.data import Reader, Rows, rows_of
from snugfit.torch.devices import forked
from snugfit.torch.labels import labelled

X, Y = torch.arange(20.0).reshape(10, 2), torch.arange(10) % 3
DATASET = TensorDataset(X, Y)
SEQUENCES = [(torch.ones(1 + row * 7 % 5), row) for row in range(10)]


def read(rows):
    with forked(0):
        return next(Reader(rows).read([np.arange(len(rows))], 0)).inputs[0]


def padded(items):
    return pad_sequence([x for x, _ in items], batch_first=True), [y for _, y in items]


@pytest.mark.parametrize(
    "given",
    [
        (X.numpy(), Y.numpy()[:, None]),
        DATASET,
        list(zip(X, Y, strict=True)),
        DataLoader(DATASET, batch_size=4, shuffle=True, drop_last=True),
    ],
)
def test_every_kind_of_source_gives_the_same_rows_labels_and_fingerprint(given):
    found = labelled("data", given)
    assert found.targets.tolist() == Y.tolist()
    assert found.fingerprint == labelled("data", (X, Y)).fingerprint
    assert read(found.rows[np.array([7, 2, 5])][np.array([2, 0])]).equal(X[[5, 7]])


def test_the_fingerprint_follows_every_input_and_label():
    inputs, labels = X.clone(), Y.clone()
    inputs[6, 1], labels[6] = -1, 1
    assert (
        len({labelled("data", each).fingerprint for each in [(X, Y), (inputs, Y), (X, labels)]})
        == 3
    )


def test_augmented_data_has_a_steady_fingerprint():
    dataset = Jittered(examples(9, 2, seed=0))
    assert labelled("data", dataset).fingerprint == labelled("data", dataset).fingerprint


def test_a_generator_that_cannot_be_seeded_is_named():
    rng = np.random.default_rng(0)
    noisy = DataLoader(DATASET, collate_fn=lambda items: (rng.random(len(items)), padded(items)[1]))
    with pytest.warns(SnugfitWarning, match="generator of its own"):
        assert labelled("data", noisy).fingerprint == labelled("data", noisy).fingerprint


def test_a_subset_reads_only_its_own_items():
    dataset = Jittered(examples(50, 2, seed=0))
    subset = rows_of("data", dataset)[np.array([40, 3])]
    assert not dataset.served
    read(subset)
    assert [row for row, _ in dataset.served] == [40, 3]


def test_a_loaders_sampler_decides_its_rows():
    loader = DataLoader(DATASET, sampler=data.SubsetRandomSampler([8, 1, 3]))
    assert read(labelled("data", loader).rows).equal(X[[1, 3, 8]])


def test_a_loaders_collate_function_runs_in_its_workers():
    def collate(items):
        return padded(items)[0] * data.get_worker_info().num_workers * 3, None

    rows = rows_of("data", DataLoader(SEQUENCES, collate_fn=collate, num_workers=1))
    assert read(rows[np.array([0, 1])]).tolist() == [[3, 0, 0], [3, 3, 3]]


@pytest.mark.parametrize("first", [X, DATASET])
@pytest.mark.parametrize("second", [-X, TensorDataset(-X, Y)])
def test_sources_join_end_to_end(first, second):
    rows = Rows.joined([rows_of("data", first)[np.arange(4)], rows_of("validation", second)])
    assert len(rows) == 14
    assert read(rows[np.array([13, 1])]).equal(torch.stack([-X[9], X[1]]))


def test_a_joined_source_keeps_its_own_collate_function():
    doubling = DataLoader(DATASET, collate_fn=lambda items: (2 * padded(items)[0], None))
    rows = Rows.joined([rows_of("data", doubling), rows_of("validation", DATASET)])
    assert read(rows[np.arange(10)]).equal(2 * X)
    assert read(rows[np.arange(10, 20)]).equal(X)


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(DATASET)


def longest_first(items):
    return padded(sorted(items, key=lambda item: -len(item[0])))


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (Stream(), "map-style"),
        (TensorDataset(X), "no labels"),
        ((DATASET, torch.eye(3)[Y]), "let each item"),
        ((X, 1 / (X - 4)), "infinity"),
        ((X, Y[:9]), "each of its 10 rows"),
        ((X[:0], Y[:0]), "empty"),
        ((X / X, Y), "NaN"),
        (([[1, 2], [3]], [0, 1]), "Pad them"),
        ((["a", "b"], [0, 1]), "numbers"),
        (DataLoader([{"x": 1, "answer": 2}]), "no labels.*one of the keys 'labels'"),
        (DataLoader(DATASET, sampler=data.WeightedRandomSampler([1] * 10, 10)), "Weighted"),
        (DataLoader(SEQUENCES, collate_fn=longest_first), "place in a batch"),
    ],
)
def test_data_that_cannot_be_used_is_explained(given, cause):
    with pytest.raises(SnugfitError, match=cause):
        labelled("data", given)
