"""Resampling, against SciPy with as many threads."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import scipy.fft
import scipy.signal
import torch

from benchmarks.harness import DEVICE, Line, costs, grid_name, if_elsewhere
from renobench import resample

# The batch, the grid and the new size.
CASES = [
    (256, (256,), 509),
    (16, (65536,), 98304),
    (1, (16, 16), 32),
    (64, (61, 61), 121),
    (16, (128, 128), 61),
    (4, (512, 512), 1021),
    (1, (2048, 2048), 3072),
    (2, (64, 64, 64), 97),
]


def by_scipy(x: np.ndarray, size: int) -> np.ndarray:
    with scipy.fft.set_workers(torch.get_num_threads()):
        for axis in range(2, x.ndim):
            x = scipy.signal.resample(x, size, axis=axis)
    return x


def resampling(_: Path) -> Iterator[Line]:
    for batch, shape, size in CASES:
        x = torch.randn(batch, 1, *shape)
        works = partial(resample, x.to(DEVICE), size), partial(by_scipy, x.numpy(), size)
        name = f"resample {grid_name(shape)} → {size}, batch {batch}{if_elsewhere('cpu')}"
        yield Line(name, *costs(*works, budget=0.5))
    for shapes in (((6400,), (64000,)), ((100, 100), (316, 316)), ((324, 324), (1024, 1024))):
        inputs = (torch.randn(8, 1, *shape, device=DEVICE) for shape in shapes)
        small, large = costs(*(partial(resample, x, 3 * x.shape[-1] // 2) for x in inputs))
        note = f"{large.seconds / small.seconds:.1f}× the time"
        yield Line(f"resample, 10× the points of {grid_name(shapes[0])}", large, note=note)
