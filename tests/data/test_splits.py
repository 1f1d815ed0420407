"""The training, validation and test samples."""

from pathlib import Path

import numpy as np
import pytest
import torch
from file_helpers import X, Y, assert_holds, hdf5, opened, random, well_file

from renobench.data import Bandlimited, File, RandomPairs, Well, from_tensors
from renobench.support.errors import UserError

CACHE, CPU = Path("cache"), torch.device("cpu")
NUMBERED = np.arange(100.0)[:, None, None] + np.zeros(8)


def numbers(data):
    splits = data.train, data.val, data.test
    return [split.input[:][:, 0, 0].int().tolist() if split else [] for split in splits]


def numbered(count=100, **settings):
    return from_tensors(NUMBERED[:count], -NUMBERED[:count], "nodes", **settings)


@pytest.mark.parametrize(
    ("settings", "train", "val", "test"),
    [
        ({}, 72, 8, 20),
        ({"n_val": 0}, 80, 0, 20),
        ({"n_val": 30}, 50, 30, 20),
        ({"n_train": 50}, 50, 5, 20),
        ({"n_train": 78}, 72, 8, 20),
        ({"n_train": 90}, 81, 9, 10),
        ({"n_train": 50, "n_val": 7, "n_test": 3}, 50, 7, 3),
        ({"count": 3}, 1, 1, 1),
        ({"count": 2}, 1, 0, 1),
    ],
)
def test_validation_follows_the_training_samples(settings, train, val, test):
    source, total = numbered(**settings), settings.get("count", 100)
    expected = range(train), range(train, train + val), range(total - test, total)
    assert numbers(source.open(CACHE, CPU)) == list(map(list, expected))
    assert source.has_validation() == bool(val)


def test_counts_that_the_file_cannot_give_are_refused():
    with pytest.raises(UserError, match="75 for training, 10 for validation and 20"):
        numbered(n_train=75, n_val=10)


def test_a_random_split_is_a_seeded_partition():
    first, again, other = (numbered(split="random", seed=s).open(CACHE, CPU) for s in (0, 0, 1))
    train, val, test = numbers(first)
    assert sorted(train + val + test) == list(range(100))
    assert (len(val), len(test)) == (8, 20)
    assert min(test) < 25 and max(train) > 75
    assert torch.equal(first.test.target[:], -first.test.input[:])
    assert first.identity == again.identity != other.identity
    fewer = numbers(numbered(split="random", n_train=30).open(CACHE, CPU))
    assert set(fewer[0]) < set(train) and fewer[2] == test


@pytest.mark.parametrize("split", ["ordered", "random"])
def test_a_further_test_file_leaves_the_other_splits_as_they_were(split):
    arrays = {"x": NUMBERED, "y": -NUMBERED}
    source = File(path=hdf5("d.h5", arrays), frame="nodes", split=split)
    further = source.tested_on(hdf5("copy.h5", arrays))
    assert numbers(further.open(CACHE, CPU)) == numbers(source.open(CACHE, CPU))


def test_no_sample_is_in_two_splits():
    x = NUMBERED[[0, 1, 2, 3, 1, 4, 0, 4, 5]]
    data = from_tensors(x, -x, "nodes", n_val=2, n_test=3).open(CACHE, CPU)
    assert numbers(data) == [[0, 1, 2, 3], [4], [5]]
    with pytest.raises(UserError, match="All 1 validation samples"):
        from_tensors(x, -x, "nodes", n_train=4, n_val=1, n_test=1).open(CACHE, CPU)


@pytest.mark.parametrize("name", ["val", "valid", "Validation"])
def test_a_files_own_validation_arrays_are_used(name):
    parts = {"train": slice(5), name: slice(5, 8), "test": slice(8, 10)}
    hdf5(
        "d.h5", {f"{k}/{n}": a[part] for k, part in parts.items() for n, a in (("x", X), ("y", Y))}
    )
    data = opened(File, "d.h5", frame="nodes", n_val=None)
    assert_holds(data, X[:, None], Y[:, None], "nodes")
    assert (len(data.train), len(data.val)) == (5, 3)
    assert opened(File, "d.h5", frame="nodes", n_val=0).val is None


def test_the_wells_own_validation_folder_is_used():
    p, v, mask = random((7, 2, 8, 6)), random((7, 2, 8, 6, 2)), random((1, 6))
    for name, part in (("train", slice(3)), ("valid", slice(3, 5)), ("test", slice(5, 7))):
        well_file(Path(f"set/{name}/f.hdf5"), p[part], v[part], mask)
    data = opened(Well, "set", n_val=None)
    assert len(data.train) == 3
    assert np.array_equal(data.val.input[:][:, 0], p[3:5, 0].astype("f4"))


def test_generated_validation_samples_leave_the_other_splits_as_they_were():
    sources = [Bandlimited(dim=1, n_train=4, n_val=n, n_test=4) for n in (0, 4)]
    without, data = (source.open(CACHE, CPU) for source in sources)
    assert [source.has_validation() for source in [*sources, RandomPairs()]] == [False, True, False]
    assert without.val is None and without.identity != data.identity
    assert torch.equal(without.train.target[:], data.train.target[:])
    assert torch.equal(without.test.target[:], data.test.target[:])
    others = torch.cat([data.train.input[:], data.test.input[:]])
    assert torch.cdist(data.val.input[:][:, 0], others[:, 0]).min() > 1
