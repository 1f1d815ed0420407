"""Test samples that also train."""

from pathlib import Path

import numpy as np
import pytest
import torch
from file_helpers import X, Y, hdf5, opened, random
from helpers import close

from renobench import resample
from renobench.data import File
from renobench.support.errors import UserError

CACHE, CPU = Path("cache"), torch.device("cpu")


def test_a_copy_of_the_training_file_is_refused():
    np.savez("copy.npz", x=X[::-1].astype("f4"), y=Y[::-1].astype("f4"))
    with pytest.raises(UserError, match=r"All 10 test samples in \S*copy.npz"):
        opened(File, hdf5("d.h5", {"x": X, "y": Y}), test_path="copy.npz", frame="nodes")


@pytest.mark.parametrize(("offset", "scale"), [(0, 1), (0, 1e-20), (0, 1e20), (101325, 1)])
def test_only_the_pairs_that_overlap_are_left_out(offset, scale, capsys):
    x, y = offset + scale * X, offset + scale * Y
    hdf5("d.h5", {"x": x[:5], "y": y[:5]})
    hdf5("t.h5", {"x": x[[7, 3, 1, 8, 4, 6]], "y": y[[7, 3, 9, 2, 4, 6]]})
    for _ in range(2):  # The second time, the result comes from the cache.
        data = opened(File, "d.h5", test_path="t.h5", frame="nodes")
        assert "Leaving out 2 of the 6 test samples" in capsys.readouterr().out
        for split in (data.test, *data.truths):
            assert np.array_equal(split.input[:][:, 0], x[[7, 1, 8, 6]].astype("f4"))
            assert np.array_equal(split.target[[3, 1]][:, 0], y[[6, 9]].astype("f4"))


def test_duplicates_inside_one_file_do_not_cross_the_split():
    order = [0, 1, 2, 3, 4, 5, 6, 6, 2, 7]
    data = opened(File, hdf5("d.h5", {"x": X[order], "y": Y[order]}), frame="nodes")
    assert len(data.train) == 8
    close(data.test.input[:], X[7:8, None], 1e-6)


def test_a_small_difference_in_a_small_channel_tells_samples_apart():
    y = np.stack([1e6 * Y[0] + 0 * Y, 1e-6 * (Y[1] + 1e-3 * Y)], 1)
    assert len(opened(File, hdf5("d.h5", {"x": 0 * X, "y": y}), frame="nodes", n_test=5).test) == 5


@pytest.mark.parametrize(
    ("size", "frame", "coarsened"),
    [
        (16, "periodic", lambda u: resample(u[:, None], 9)[:, 0].numpy()),
        (16, "open_nodes", lambda u: u[:, ::2, ::2]),
        (25, "nodes", lambda u: u[:, ::3, ::3]),
        (16, "centres", lambda u: u.reshape(-1, 8, 2, 8, 2).mean((2, 4))),
    ],
)
def test_a_training_sample_on_another_grid_is_the_same_sample(size, frame, coarsened):
    x, y = random((2, 7, size, size))
    hdf5("coarse.h5", {"x": coarsened(x[:5]), "y": coarsened(y[:5])})
    hdf5("fine.h5", {"x": x[3:], "y": y[3:]})
    [truth] = opened(File, "coarse.h5", test_path="fine.h5", frame=frame).truths
    close(truth.input[:], x[5:, None], 1e-6)
    [truth] = opened(File, "fine.h5", test_path="coarse.h5", frame=frame, resolution=8).truths
    close(truth.input[:], coarsened(x[:3])[:, None], 1e-6)


def test_a_further_test_file_is_compared_with_the_samples_that_trained():
    source = File(path=hdf5("d.h5", {"x": X, "y": Y}), frame="nodes")
    data = source.tested_on(hdf5("copy.h5", {"x": X, "y": Y})).open(CACHE, CPU)
    close(data.train.input[:], X[:7, None], 1e-6)
    close(data.val.input[:], X[7:8, None], 1e-6)
    close(data.test.input[:], X[8:, None], 1e-6)
