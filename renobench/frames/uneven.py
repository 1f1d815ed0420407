"""Values at unevenly spaced points, whose transforms are dense matrices."""

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from torch import Tensor

from renobench.frames.axes import Axis, Coefficients
from renobench.frames.spaces import Space, require_dense

# A least-squares axis drops what its points hold worse than this: float32 would not carry it.
MAX_AXIS_CONDITION = 100.0
_WELL_CONDITIONED = 10.0


class _LeastSquares(Axis):
    """Values at any points, fitted by the first `modes` basis functions."""

    def __post_init__(self) -> None:
        super().__post_init__()
        require_dense(self.modes, f"A {self.kind} frame")

    def synthesis(self, values: Tensor) -> Tensor:
        return values @ values.new_tensor(_fit(self)[0])

    def pseudo_inverse(self, coefficients: Tensor) -> Tensor:
        return coefficients @ coefficients.new_tensor(_fit(self)[1])


@lru_cache(maxsize=64)
def _fit(axis: _LeastSquares) -> tuple[np.ndarray, np.ndarray, float]:
    """The transposed matrices of T and T†, and the condition number of the points."""
    u, s, vh = np.linalg.svd(axis.space.basis(axis.points(), axis.modes), full_matrices=False)
    stable = s * MAX_AXIS_CONDITION >= s[0]
    condition = s[0] / s[-1] if s[-1] else math.inf
    u, s, vh = u[:, stable], s[stable], vh[stable]
    return u / s @ vh, (u * s @ vh).T, float(condition)


class Chebyshev(_LeastSquares):
    """Values at the roots of the Chebyshev polynomial of degree n, in rising order."""

    kind = "chebyshev"
    space = Space.POLYNOMIAL

    def points(self) -> np.ndarray:
        return (1 - np.cos(np.pi * (np.arange(self.size) + 0.5) / self.size)) / 2


class ChebyshevExtrema(Chebyshev):
    """Values at the extrema of the Chebyshev polynomial of degree n − 1, both ends included."""

    kind = "chebyshev_extrema"
    smallest = 2

    def points(self) -> np.ndarray:
        return (1 - np.cos(np.linspace(0, np.pi, self.size))) / 2


@dataclass(frozen=True)
class Scattered(_LeastSquares):
    """Values at `positions` in [0, 1]. With more points than `rank` the frame is redundant."""

    positions: tuple[float, ...]
    basis: Space
    rank: int

    kind = "scattered"

    @classmethod
    def like(cls, axis: Axis, size: int) -> Scattered:
        """Random points for the functions of `axis`, the same in every call with one `size`."""
        positions = np.sort(cls._drawn(np.random.default_rng(size).random(size)))
        return cls(size, tuple(positions.tolist()), axis.space, min(axis.modes, size))

    @staticmethod
    def _drawn(uniform: np.ndarray) -> np.ndarray:
        return uniform

    @property
    def space(self) -> Space:
        return self.basis

    @property
    def modes(self) -> int:
        return self.rank

    @cached_property
    def condition(self) -> float:
        return _fit(self)[2]

    def points(self) -> np.ndarray:
        return np.array(self.positions)


class Jittered(Scattered):
    """Values at cell centres that are moved at random by up to a quarter of a cell."""

    kind = "jittered"

    @staticmethod
    def _drawn(uniform: np.ndarray) -> np.ndarray:
        return (np.arange(len(uniform)) + 0.25 + uniform / 2) / len(uniform)


class Uneven(Scattered):
    """Values at a user's own points, with as many modes as those hold well."""

    kind = "uneven"

    @classmethod
    def at(cls, positions: np.ndarray, space: Space) -> Uneven:
        size = len(positions)
        bandlimit = (size - 1) // 2 if space is Space.FOURIER else size - 1
        while True:
            axis = cls(size, tuple(positions.tolist()), space, space.modes(bandlimit))
            if axis.condition <= _WELL_CONDITIONED:
                return axis
            bandlimit = int(0.9 * bandlimit)

    @classmethod
    def like(cls, axis: Axis, size: int) -> Uneven:
        """`size` points that are spread as those of `axis` are."""
        old, new = ((np.arange(n) + 0.5) / n for n in (axis.size, size))
        points = old if isinstance(axis, Coefficients) else axis.points()
        return cls.at(np.interp(new, [0, *old, 1], [0, *points, 1]), axis.space)
