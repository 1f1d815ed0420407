"""The low Fourier modes of grid values: the transforms of a spectral convolution.

Values are (*grid, batch, channel). A spectrum is (mode, 2·batch, channel): the real, then the
imaginary parts of √w(k) f̂(k) for 0 ≤ k₁ ≤ m₁ and |kᵢ| ≤ mᵢ, with the last axis running fastest.
The weight w is the number of points, doubled where k₁ > 0 stands for its conjugate too. It makes
synthesis the adjoint of analysis, and so each the other's derivative.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from renobench.frames.constants import kept
from renobench.frames.operations import Linear, is_recorded
from renobench.frames.products import multiply

# Products cost in proportion to the modes kept. Past this wavenumber the FFT is faster.
_MAX_PRODUCT_WAVENUMBER = 96
_FACTORED_WAVENUMBERS = range(64, 1025)
_MIN_ENTRIES_IN_FRONT = 1000


class ModeTransform(ABC):
    def __init__(self, shape: Sequence[int], wavenumbers: Sequence[int], points: float) -> None:
        self.shape, self.points = tuple(shape), points  # The points include any padding.
        self.modes = mode_count(wavenumbers)
        self.plane = self.modes // (wavenumbers[0] + 1)  # the number of modes with k₁ = 0

    def total(self, spectrum: Tensor) -> Tensor:
        """Each channel's sum over the grid and the batch, read off the mode 0."""
        return spectrum[self.plane // 2, : spectrum.shape[1] // 2].sum(0) * math.sqrt(self.points)

    def analysis(self, values: Tensor) -> Tensor:
        return Linear.run(values, self._analysis, self._synthesis)

    def synthesis(self, spectrum: Tensor) -> Tensor:
        """The values of the real function with this half `spectrum`."""
        return Linear.run(spectrum, self._synthesis, self._analysis)

    @abstractmethod
    def _analysis(self, values: Tensor) -> Tensor: ...

    @abstractmethod
    def _synthesis(self, spectrum: Tensor) -> Tensor: ...


def mode_count(wavenumbers: Sequence[int]) -> int:
    return math.prod(map(len, _ranges(wavenumbers)))


def _ranges(wavenumbers: Sequence[int]) -> list[np.ndarray]:
    return [np.arange(-m if axis else 0, m + 1) for axis, m in enumerate(wavenumbers)]


@kept
def mode_transform(
    shape: tuple[int, ...],
    wavenumbers: tuple[int, ...],
    periods: tuple[float, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> ModeTransform:
    """The faster transform for these sizes. A period above 1 pads that axis with zeros."""
    place = {"dtype": dtype, "device": device}
    if len(shape) == 1 and max(periods) == 1 and (factor := _factor(shape[0], wavenumbers[0])):
        return ByFactors(shape[0], factor, wavenumbers[0], **place)
    if max(wavenumbers) > _MAX_PRODUCT_WAVENUMBER and max(periods) == 1:
        return ByFFT(shape, wavenumbers, **place)
    return ByProducts(shape, wavenumbers, periods, **place)


def _factor(n: int, wavenumber: int) -> int | None:
    """The divisor of `n` that balances the two stages of `ByFactors`, where those pay."""
    if wavenumber not in _FACTORED_WAVENUMBERS or n <= 2 * wavenumber:
        return None
    best = 3 * math.sqrt(wavenumber)
    divisors = [p for p in range(math.ceil(best / 2), int(2 * best)) if n % p == 0]
    return min(divisors, key=lambda p: abs(math.log(p / best)), default=None)


def _as_real(waves: np.ndarray, from_complex: bool = False) -> np.ndarray:
    """Rows (…, k, n) of a complex matrix as (…, k, 2, n), or (…, k, 2, 2n) for complex input.

    Complex numbers come and go as their real parts, then their imaginary parts.
    """
    matrix = np.stack([waves.real, waves.imag], axis=-2)
    return np.concatenate([matrix, _as_real(1j * waves)], -1) if from_complex else matrix


class ByProducts(ModeTransform):
    """One real matrix product per axis, with the cosines and sines of the kept modes alone.

    In two or three dimensions, sums of two or four of those products then give each mode.
    """

    def __init__(
        self,
        shape: Sequence[int],
        wavenumbers: Sequence[int],
        periods: Sequence[float],
        **place: Any,
    ) -> None:
        super().__init__(shape, wavenumbers, math.prod(shape) * math.prod(periods))
        self.forward, self.backward = [], []
        for axis, (n, m, period) in enumerate(zip(shape, wavenumbers, periods, strict=True)):
            k, points = np.arange(m + 1)[:, None], n * period
            # Modes beyond the grid vanish. Its Nyquist mode splits going in, and folds coming out.
            share = np.heaviside(points - 2 * k, 0.5) * (1 + (k > 0) * (axis == 0)) / points
            waves = np.sqrt(share) * np.exp(-2j * np.pi * k * np.arange(n) / points)
            matrix = torch.tensor(_as_real(waves), **place).flatten(0, 1)
            self.forward.append(matrix if len(shape) == 1 else torch.cat([matrix[:1], matrix[2:]]))
            self.backward.append(self.forward[-1].T.contiguous())
        # Bringing each axis to the front costs a copy, and makes one large product of many small.
        self.reverses = self.forward[-1].numel() >= _MIN_ENTRIES_IN_FRONT
        self.sums = None
        if len(shape) > 1:
            rows, columns, signs = _mode_sums(wavenumbers, "F" if self.reverses else "C")
            self.sums = _Sparse(2 * self.modes, rows, columns, signs, **place)
            self.spread = _Sparse(columns.max() + 1, columns, rows, signs, **place)

    def _analysis(self, values: Tensor) -> Tensor:
        z, done = values, 1
        for matrix in self.forward:
            z = z.reshape(done, matrix.shape[1], -1)
            if done == 1 or self.reverses:
                z = multiply(matrix, z.transpose(0, 1).reshape(z.shape[1], -1))
            else:
                z = matrix.expand(done, -1, -1).bmm(z)
            done *= len(matrix)
        z = self.sums(z.view(done, -1)) if self.sums else z
        return z.view(self.modes, -1, values.shape[-1])

    def _synthesis(self, spectrum: Tensor) -> Tensor:
        z = spectrum.reshape(2 * self.modes, -1)
        z = self.spread(z) if self.sums else z
        left = len(z)
        for matrix in reversed(self.backward):
            size, modes = matrix.shape
            left //= modes
            if left == 1 or self.reverses:
                z = multiply(matrix, z.reshape(modes, -1)).view(size, left, -1).transpose(0, 1)
            else:
                z = matrix.expand(left, -1, -1).bmm(z.view(left, modes, -1))
        return z.view(*self.shape, -1, spectrum.shape[-1])


def _mode_sums(
    wavenumbers: Sequence[int], order: Literal["C", "F"]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries of the matrix that multiplies out Π (cos |kᵢ|xᵢ ∓ i sin |kᵢ|xᵢ).

    Each axis of its input runs over 1, cos x, −sin x, cos 2x and so on, flattened in this `order`.
    """
    k = np.array(list(itertools.product(*_ranges(wavenumbers))))[:, None]
    sines = np.array(list(itertools.product((0, 1), repeat=len(wavenumbers))))
    factors = ((1j * np.sign(k)) ** sines).prod(-1)
    rows = 2 * np.arange(len(k))[:, None] + sines.sum(1) % 2
    places = np.maximum(2 * abs(k) - 1 + sines, 0)
    columns = np.ravel_multi_index(places.T, [2 * m + 1 for m in wavenumbers], order=order).T
    signs = (factors.real + factors.imag).round()
    return rows[signs != 0], columns[signs != 0], signs[signs != 0]


class _Sparse:
    """A matrix with a few entries in each row. `embedding_bag` multiplies by one fastest."""

    def __init__(
        self, height: int, rows: np.ndarray, columns: np.ndarray, entries: np.ndarray, **place: Any
    ) -> None:
        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(height))
        self.rows, self.columns, self.starts = (
            torch.tensor(a, device=place["device"]) for a in (rows[order], columns[order], starts)
        )
        self.entries = torch.tensor(entries[order], **place)

    def __call__(self, x: Tensor) -> Tensor:
        if is_recorded():  # It has only a first derivative.
            terms = x[self.columns] * self.entries[:, None]
            return x.new_zeros(len(self.starts), x.shape[1]).index_add(0, self.rows, terms)
        return torch.embedding_bag(x, self.columns, self.starts, per_sample_weights=self.entries)[0]


class ByFactors(ModeTransform):
    """One step of Cooley and Tukey, for many modes of one long axis of p·q points.

    The first product transforms along p, and the second finishes each residue of k modulo p. For
    real values the residues up to p/2 suffice: the others are the conjugates of those of −k.
    """

    def __init__(self, n: int, p: int, m: int, **place: Any) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, **place).flatten(-3, -2)

        super().__init__((n,), (m,), n)
        residues = np.arange(p // 2 + 1)[:, None]
        self.first = tensor(_as_real(np.exp(-2j * np.pi * residues * np.arange(p) / p)))
        self.last = self.first.T.contiguous()
        k = residues + p * np.arange(-((m + p // 2) // p), m // p + 1)
        second = _as_real(np.exp(-2j * np.pi * k[..., None] * np.arange(n // p) / n), True)
        second[k < 0, 1] *= -1
        places = np.unique(abs(k), return_index=True)[1][: m + 1]  # where each mode is found
        weights = np.zeros(k.size)
        weights[places] = (1 + (np.arange(m + 1) > 0)) / n
        self.forward = tensor(second * np.sqrt(weights).reshape(*k.shape, 1, 1))
        self.backward = self.forward.mT.contiguous()
        self.places = torch.tensor(places, device=place["device"])
        self.sources = torch.tensor(abs(k).clip(max=m), device=place["device"]).flatten()

    def _analysis(self, values: Tensor) -> Tensor:
        z = multiply(self.first, values.reshape(len(self.last), -1))
        z = self.forward.bmm(z.view(len(self.forward), self.forward.shape[2], -1))
        return z.view(len(self.sources), -1, values.shape[-1]).index_select(0, self.places)

    def _synthesis(self, spectrum: Tensor) -> Tensor:
        z = spectrum.index_select(0, self.sources).view(*self.forward.shape[:2], -1)
        values = multiply(self.last, self.backward.bmm(z).view(len(self.first), -1))
        return values.view(*self.shape, -1, spectrum.shape[-1])


class ByFFT(ModeTransform):
    """The whole FFT, of which the kept modes are picked."""

    def __init__(self, shape: Sequence[int], wavenumbers: Sequence[int], **place: Any) -> None:
        shape = tuple(max(n, 2 * m + 1) for n, m in zip(shape, wavenumbers, strict=True))
        super().__init__(shape, wavenumbers, math.prod(shape))
        self.half = (shape[0] // 2 + 1, *shape[1:])
        self.dims = tuple(range(len(shape), 0, -1))  # rfftn halves the last that it is given.
        indices = np.ravel_multi_index(np.ix_(*_ranges(wavenumbers)), self.half, mode="wrap")
        self.kept = torch.tensor(indices, device=place["device"]).flatten()
        counts = 1 + (np.arange(self.modes) >= self.plane).repeat(2)[:, None]
        self.going_in = torch.tensor(np.sqrt(counts / self.points), **place)
        self.coming_out = self.going_in / torch.tensor(counts, **place)  # irfftn adds conjugates.

    # Transposing as a matrix, to FFTs on contiguous rows, is twice as fast as a strided FFT.
    def _analysis(self, values: Tensor) -> Tensor:
        rows = values.reshape(math.prod(self.shape), -1).T.contiguous().unflatten(1, self.shape)
        z = torch.fft.rfftn(rows, dim=self.dims).flatten(1)
        low = z.gather(1, self.kept.expand(len(z), -1))
        pairs = torch.view_as_real(low).flatten(1).T.contiguous().mul_(self.going_in)
        return pairs.view(self.modes, -1, values.shape[-1])

    def _synthesis(self, spectrum: Tensor) -> Tensor:
        pairs = (spectrum.reshape(len(self.coming_out), -1) * self.coming_out).T.contiguous()
        low = torch.view_as_complex(pairs.unflatten(1, (-1, 2)))
        plane = low[:, : self.plane]  # cuFFT defines no result unless this is Hermitian.
        plane.copy_((plane + plane.flip(1).conj()) / 2)
        z = low.new_zeros(len(low), math.prod(self.half))
        z.scatter_(1, self.kept.expand(len(z), -1), low)
        rows = torch.fft.irfftn(z.unflatten(1, self.half), self.shape[::-1], self.dims, "forward")
        return rows.flatten(1).T.contiguous().view(*self.shape, -1, spectrum.shape[-1])
