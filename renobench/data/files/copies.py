"""Finding the test samples that also train.

Two samples are the same if each channel of their inputs and targets agrees to round-off, on the
coarser of their grids. Equal inputs with other targets are different samples. A sample is kept as
a fingerprint of a few numbers per channel, so the search takes little memory.
"""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from renobench.data.files.views import View
from renobench.frames import Frame, change_frame
from renobench.measures.round_off import MARGIN, ZERO

_PRODUCTS = 8  # with random functions, for each channel

type Coarsening = Callable[[Tensor, Frame, Frame], Tensor]


def _subsampled(values: Tensor, fine: Frame, coarse: Frame) -> Tensor:
    strides = (math.ceil(n / m) for n, m in zip(fine.shape, coarse.shape, strict=True))
    return values[(slice(None), slice(None), *(slice(None, None, stride) for stride in strides))]


def _averaged(values: Tensor, fine: Frame, coarse: Frame) -> Tensor:
    return functional.interpolate(values, coarse.shape, mode="area")


_COARSENINGS: tuple[Coarsening, ...] = (change_frame, _subsampled, _averaged)


class Fingerprints:
    """Those of the inputs or the targets in a `view`, to compare with sets on `others`."""

    def __init__(self, view: View, others: Iterable[Frame]) -> None:
        self.frame, self._count = view.native, 0
        # Allocated at once: small results between the large pieces would fragment the heap.
        self._tables = {
            self._key(other, way): np.empty((*view.shape[:2], 1 + _PRODUCTS))
            for other in others
            for way in _COARSENINGS
        }

    def add(self, values: Tensor) -> None:
        """Take the view's next samples, (sample, channel, *grid)."""
        values, rows = values.double(), slice(self._count, self._count + len(values))
        for (coarse, way), table in self._tables.items():
            coarsened = values if coarse == self.frame else way(values, self.frame, coarse)
            table[rows] = _fingerprint(coarsened).numpy()
        self._count = rows.stop

    def beside(self, other: Frame, way: Coarsening) -> np.ndarray:
        return self._tables[self._key(other, way)]

    def _key(self, other: Frame, way: Coarsening) -> tuple[Frame, Coarsening]:
        if math.prod(other.shape) >= math.prod(self.frame.shape):
            return self.frame, change_frame
        return other, way


def find_copies(seen: Sequence[list[Fingerprints]], test: list[Fingerprints]) -> list[int]:
    """The places of the `test` samples that are in a `seen` set. Sets are [inputs, targets]."""
    from scipy.spatial import KDTree

    copies = set()
    ways = _COARSENINGS[:1] if seen[0][0].frame == test[0].frame else _COARSENINGS
    for train, way in itertools.product(seen, ways):
        known = np.concatenate([side.beside(test[0].frame, way) for side in train], axis=1)
        asked = np.concatenate([side.beside(train[0].frame, way) for side in test], axis=1)
        known, asked, tolerance = known[..., 1:], asked[..., 1:], asked[..., :1]
        # In these units no channel outweighs another, and a copy lies within 1 along every axis.
        unit = np.where(tolerance.max(0) > 0, tolerance.max(0), 1e-100)
        tree = KDTree((known / unit).reshape(len(known), -1))
        points = (asked / unit).reshape(len(asked), -1)
        nearest = tree.query(points, p=np.inf, distance_upper_bound=1)[1].clip(max=len(known) - 1)
        is_copy = (np.abs(known[nearest] - asked) <= tolerance).all((1, 2))
        copies.update(np.flatnonzero(is_copy).tolist())
    return sorted(copies)


def _fingerprint(values: Tensor) -> Tensor:
    """(sample, channel, 1 + products): how far round-off may move the products, and then those."""
    points, random = values.flatten(2), torch.Generator().manual_seed(0)
    variation, mean = torch.std_mean(points, 2, correction=0, keepdim=True)
    # The mean gets no margin, so that a large offset does not make all samples alike.
    tolerance = MARGIN * ZERO * variation + ZERO / MARGIN * mean.abs()
    # Each random function is a product of one factor per axis, which takes no memory to speak of.
    *factors, last = (
        torch.randn(n, _PRODUCTS, generator=random, dtype=torch.float64) / math.sqrt(n)
        for n in values.shape[2:]
    )
    products = values @ last
    for factor in reversed(factors):
        products = (products * factor).sum(-2)
    return torch.cat([tolerance, products], dim=2)
