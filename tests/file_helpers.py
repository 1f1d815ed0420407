from pathlib import Path

import h5py
import numpy as np
import torch
from helpers import close

random = np.random.default_rng(0).standard_normal
X, Y = random((10, 8, 8)), random((10, 8, 8))


def hdf5(name, arrays, **options):
    with h5py.File(name, "w", **options) as file:
        for key, array in arrays.items():
            file[key] = array
    return name


def opened(kind, path, **settings):
    return kind(path=str(Path(path).absolute()), **settings).open(
        Path("cache"), torch.device("cpu")
    )


def assert_holds(data, inputs, targets, frame):
    for array, expected in (("input", inputs), ("target", targets)):
        close(
            torch.cat([getattr(split, array)[:] for split in (data.train, data.test)]),
            expected,
            1e-6,
        )
    assert data.train.frame.name == frame
