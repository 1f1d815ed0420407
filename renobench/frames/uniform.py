"""Evenly spaced values, whose transforms are FFTs."""

import math
from abc import abstractmethod
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from renobench.frames.axes import Axis
from renobench.frames.spaces import Space
from renobench.kernels.constants import constant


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
        spectrum *= constant(spectrum, _gains, self, 1)
        return torch.view_as_real(spectrum).flatten(-2)[..., 1:]

    def pseudo_inverse(self, coefficients: Tensor) -> Tensor:
        pairs = functional.pad(coefficients, (1, 0)).contiguous().unflatten(-1, (-1, 2))
        spectrum = torch.view_as_complex(pairs)
        spectrum = spectrum * constant(spectrum, _gains, self, -1)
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


def _gains(axis: Periodic, power: int) -> np.ndarray:
    """The factors from the FFT of the values to pairs of basis coefficients, to a `power`."""
    k = np.arange(axis.size // 2 + 1) / axis.size
    gains = math.sqrt(2) * np.exp(-2j * np.pi * k * axis.offset) / np.sinc(k * axis.window)
    gains[0] = 1j  # Moves the mean next to the first cosine, so that one slice drops the gap.
    if axis.size % 2 == 0:
        gains[-1] /= 2  # The FFT holds the wavenumbers n/2 and −n/2 in one entry.
    return (gains / axis.size) ** power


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

    def _normal(self) -> np.ndarray:
        last, end = self.space.basis(np.array([1 - 1 / self.size, 1.0]), self.modes)
        return (end - last) / np.linalg.norm(end - last)

    def pseudo_inverse(self, coefficients: Tensor) -> Tensor:
        normal = constant(coefficients, OpenNodes._normal, self)
        inside = coefficients - (coefficients @ normal)[..., None] * normal
        return Nodes(self.modes).pseudo_inverse(inside)[..., :-1]
