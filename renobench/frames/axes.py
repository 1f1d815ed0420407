"""One-dimensional frames. Each acts on the last axis of a tensor.

An axis of `size` values stands for a subspace of the first `modes` basis functions of its space.
`synthesis` (T) turns values into basis coefficients. `pseudo_inverse` (T†) turns `modes`
coefficients into the values of their orthogonal projection on that subspace.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from renobench.errors import UserError
from renobench.frames.spaces import Space, project, require_dense

# A least-squares axis drops what its points hold worse than this: float32 would not carry it.
MAX_AXIS_CONDITION = 100.0


@dataclass(frozen=True)
class Axis(ABC):
    size: int

    kind: ClassVar[str]
    smallest: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if self.size < self.smallest:
            raise UserError(
                f"A {self.kind} axis needs a size of at least {self.smallest}, not {self.size}."
            )

    @property
    @abstractmethod
    def space(self) -> Space: ...

    @property
    def modes(self) -> int:
        return self.size

    @property
    def bandlimit(self) -> int:
        """The highest wavenumber that is held in every phase."""
        rank = min(self.size, self.modes)
        return (rank - 1) // 2 if self.space is Space.FOURIER else rank - 1

    @property
    def condition(self) -> float:
        """How much the frame amplifies round-off in its values; near 1 on all regular grids."""
        return 1.0

    @abstractmethod
    def points(self) -> np.ndarray:
        """Where in [0, 1] the values lie."""

    @abstractmethod
    def synthesis(self, values: Tensor) -> Tensor: ...

    @abstractmethod
    def pseudo_inverse(self, coefficients: Tensor) -> Tensor: ...


class Periodic(Axis):
    """Values of a periodic function at j/n.

    An even grid holds one phase of the wavenumber n/2: the one that peaks on its points. That is
    the cosine on nodes and the sine on cell centres. T† drops the other phase.
    """

    kind = "periodic"
    space = Space.FOURIER
    offset: ClassVar[float] = 0.0
    window: ClassVar[float] = 0.0  # The width, in cells, over which a value averages.

    @property
    def modes(self) -> int:
        return self.size // 2 * 2 + 1

    def points(self) -> np.ndarray:
        return (np.arange(self.size) + self.offset) / self.size

    def synthesis(self, values: Tensor) -> Tensor:
        spectrum = torch.fft.rfft(values)
        spectrum *= _gains(self, 1, spectrum.dtype, spectrum.device)
        return torch.view_as_real(spectrum).flatten(-2)[..., 1:]

    def pseudo_inverse(self, coefficients: Tensor) -> Tensor:
        pairs = functional.pad(coefficients, (1, 0)).contiguous().unflatten(-1, (-1, 2))
        spectrum = torch.view_as_complex(pairs)
        spectrum = spectrum * _gains(self, -1, spectrum.dtype, spectrum.device)
        if self.size % 2 == 0:
            spectrum.imag[..., -1] = 0
        return torch.fft.irfft(spectrum, self.size)


class PeriodicCentres(Periodic):
    """Values of a periodic function at (j + ½)/n."""

    kind = "periodic_centres"
    offset = 0.5


class CellAverage(PeriodicCentres):
    """Means of a periodic function over the cells [j/n, (j+1)/n]."""

    kind = "cell_average"
    window = 1.0


@lru_cache(maxsize=64)
@torch.inference_mode(False)
def _gains(axis: Periodic, power: int, dtype: torch.dtype, device: torch.device) -> Tensor:
    """The factors from the FFT of the values to pairs of basis coefficients, to a `power`."""
    k = np.arange(axis.size // 2 + 1) / axis.size
    gains = math.sqrt(2) * np.exp(-2j * np.pi * k * axis.offset) / np.sinc(k * axis.window)
    gains[0] = 1j  # Moves the mean next to the first cosine, so that one slice drops the gap.
    if axis.size % 2 == 0:
        gains[-1] /= 2  # The FFT holds the wavenumbers n/2 and −n/2 in one entry.
    return torch.tensor((gains / axis.size) ** power, dtype=dtype, device=device)


@dataclass(frozen=True)
class Coefficients(Axis):
    """The first n basis coefficients themselves."""

    basis: Space = Space.FOURIER

    kind = "fourier"

    @property
    def space(self) -> Space:
        return self.basis

    def points(self) -> np.ndarray:
        raise UserError("Fourier coefficients are not values on a grid, which this model needs.")

    def synthesis(self, values: Tensor) -> Tensor:
        return values

    def pseudo_inverse(self, coefficients: Tensor) -> Tensor:
        return coefficients


class _Mirrored(Axis):
    """Values whose mirror image completes a periodic grid, so that they span cosines."""

    space = Space.COSINE

    @abstractmethod
    def _whole(self) -> Periodic: ...

    @abstractmethod
    def _mirror(self, values: Tensor) -> Tensor: ...

    def points(self) -> np.ndarray:
        return 2 * self._whole().points()[: self.size]

    def synthesis(self, values: Tensor) -> Tensor:
        series = self._whole().synthesis(torch.cat([values, self._mirror(values)], dim=-1))
        return torch.cat([series[..., :1], series[..., 1 : 2 * self.size - 1 : 2]], dim=-1)

    def pseudo_inverse(self, coefficients: Tensor) -> Tensor:
        whole = self._whole()
        series = coefficients.new_zeros(*coefficients.shape[:-1], whole.modes)
        series[..., 0] = coefficients[..., 0]
        series[..., 1 : 2 * self.size - 1 : 2] = coefficients[..., 1:]
        return whole.pseudo_inverse(series)[..., : self.size]


class Centres(_Mirrored):
    """Values of a non-periodic function at (j + ½)/n."""

    kind = "centres"

    def _whole(self) -> Periodic:
        return PeriodicCentres(2 * self.size)

    def _mirror(self, values: Tensor) -> Tensor:
        return values.flip(-1)


class Nodes(_Mirrored):
    """Values of a non-periodic function at j/(n − 1), both ends included."""

    kind = "nodes"
    smallest = 2

    def _whole(self) -> Periodic:
        return Periodic(2 * self.size - 2)

    def _mirror(self, values: Tensor) -> Tensor:
        return values[..., 1:-1].flip(-1)


class OpenNodes(Axis):
    """Values of a non-periodic function at j/n. The missing end is copied from its neighbour.

    The span is the cosine sums up to wavenumber n with f(1) = f(1 − 1/n). That condition moves
    with n, so no such axis spans one of another size.
    """

    kind = "open_nodes"
    space = Space.COSINE

    @property
    def modes(self) -> int:
        return self.size + 1

    def points(self) -> np.ndarray:
        return np.arange(self.size) / self.size

    def synthesis(self, values: Tensor) -> Tensor:
        return Nodes(self.modes).synthesis(torch.cat([values, values[..., -1:]], dim=-1))

    def pseudo_inverse(self, coefficients: Tensor) -> Tensor:
        last, end = self.space.basis(np.array([1 - 1 / self.size, 1.0]), self.modes)
        normal = coefficients.new_tensor((end - last) / np.linalg.norm(end - last))
        inside = coefficients - (coefficients @ normal)[..., None] * normal
        return Nodes(self.modes).pseudo_inverse(inside)[..., :-1]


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
    held = s * MAX_AXIS_CONDITION >= s[0]
    condition = s[0] / s[-1] if s[-1] else math.inf
    u, s, vh = u[:, held], s[held], vh[held]
    return u / s @ vh, (u * s @ vh).T, float(condition)


class Chebyshev(_LeastSquares):
    """Values at the roots of the Chebyshev polynomial of degree n, in rising order."""

    kind = "chebyshev"
    space = Space.POLYNOMIAL

    def points(self) -> np.ndarray:
        return (1 - np.cos(np.pi * (np.arange(self.size) + 0.5) / self.size)) / 2


@dataclass(frozen=True)
class Scattered(_LeastSquares):
    """Values at `positions` in [0, 1]. With more points than `rank` the frame is redundant."""

    positions: tuple[float, ...]
    basis: Space
    rank: int

    kind = "scattered"

    @classmethod
    def draw(cls, size: int, basis: Space, rank: int) -> "Scattered":
        """Random points, which are the same in every call with one `size`."""
        positions = np.sort(cls._drawn(np.random.default_rng(size).random(size)))
        return cls(size, tuple(positions.tolist()), basis, min(rank, size))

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


KINDS: dict[str, type[Axis]] = {
    axis.kind: axis
    for axis in (
        *(Periodic, PeriodicCentres, CellAverage, Coefficients),
        *(Centres, Nodes, OpenNodes, Chebyshev, Jittered, Scattered),
    )
}


def make_axis(kind: str, size: int, like: Axis | None = None) -> Axis:
    """An axis by its name. Random points fit the functions of `like`, or else periodic ones."""
    if kind not in KINDS:
        raise UserError(f"Unknown frame {kind!r}. Choose from: {', '.join(KINDS)}.")
    axis = KINDS[kind]
    if issubclass(axis, Scattered):
        like = like or Periodic(size)
        return axis.draw(size, like.space, like.modes)
    return axis(size)


def coefficients_to_values(coefficients: Tensor, space: Space, axis: Axis) -> Tensor:
    """T† of a function that is given by any number of coefficients, in any `space`."""
    return axis.pseudo_inverse(project(coefficients, space, axis.space, axis.modes))
