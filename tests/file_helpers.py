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
    settings.setdefault("n_val", 0)
    return kind(path=str(Path(path).absolute()), **settings).open(
        Path("cache"), torch.device("cpu")
    )


def assert_holds(data, inputs, targets, frame):
    for array, expected in (("input", inputs), ("target", targets)):
        close(
            torch.cat(
                [getattr(split, array)[:] for split in (data.train, data.val, data.test) if split]
            ),
            expected,
            1e-6,
        )
    assert data.train.frame.name == frame


def centres(n, length=1.0):
    return ((np.arange(n) + 0.5) * length / n).astype("f4")


def well_file(path, scalar, vector, mask):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file["dimensions/x"] = np.arange(8) / 8
        file["dimensions/z"] = (1 - np.cos(np.pi * centres(6))) / 2
        file["dimensions"].attrs["spatial_dims"] = ["x", "z"]
        for dimension, kind in (("x", "PERIODIC"), ("z", "wall")):
            condition = file.create_group(f"boundary_conditions/{dimension}")
            condition.attrs.update(associated_dims=[dimension], bc_type=kind)
        file["t0_fields/p"], file["t0_fields/mask"], file["t1_fields/v"] = scalar, mask, vector
        file["t0_fields"].attrs["field_names"] = ["p", "mask"]
        file["t0_fields/mask"].attrs.update(sample_varying=False, time_varying=False)
