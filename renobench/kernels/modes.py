"""Transforms between grid values and their low Fourier modes, by real matrix products.

Values are (batch, channel, *grid). A spectrum is (mode, 2·batch, channel): the real, then the
imaginary parts of √w(k) f̂(k) for 0 ≤ k₁ ≤ m₁ and |kᵢ| ≤ mᵢ, with the last axis running fastest.
The weight w is the number of points, doubled where k₁ > 0 stands for its conjugate too. It makes
synthesis the adjoint of analysis, and so each the other's derivative.
"""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from renobench.kernels.constants import cache_tensors
from renobench.kernels.products import multiply

# Products cost in proportion to the number of modes. Past this wavenumber the FFT is faster.
_MAX_PRODUCT_WAVENUMBER = 192
_FACTORED_WAVENUMBERS = range(96, 1025)


def mode_ranges(wavenumbers: Sequence[int]) -> list[range]:
    """The wavenumbers of each axis, given the largest. Those of the first are not negative."""
    return [range(-m if axis else 0, m + 1) for axis, m in enumerate(wavenumbers)]


def mode_count(wavenumbers: Sequence[int]) -> int:
    """The number of modes, given the largest wavenumber of each axis."""
    return math.prod(map(len, mode_ranges(wavenumbers)))


def needs_fft(shape: Sequence[int], wavenumbers: Sequence[int], periods: Sequence[float]) -> bool:
    """Whether there are too many modes for products. A padded axis has no FFT."""
    is_many = max(wavenumbers) > _MAX_PRODUCT_WAVENUMBER
    return is_many and max(periods) == 1 and not _factor(shape, wavenumbers, periods)


@cache_tensors
def mode_transform(
    shape: tuple[int, ...],
    wavenumbers: tuple[int, ...],
    periods: tuple[float, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> ByProducts | ByFactors:
    """The faster transform for these sizes. A period above 1 pads that axis with zeros."""
    like = torch.empty(0, dtype=dtype, device=device)
    if factor := _factor(shape, wavenumbers, periods):
        return ByFactors(shape[0], factor, wavenumbers[0], like)
    return ByProducts(shape, wavenumbers, periods, like)


def _factor(
    shape: Sequence[int], wavenumbers: Sequence[int], periods: Sequence[float]
) -> int | None:
    """The divisor of a single axis that balances the two stages of `ByFactors`, where those pay."""
    n, m = shape[0], wavenumbers[0]
    if len(shape) > 1 or periods[0] != 1 or m not in _FACTORED_WAVENUMBERS or n <= 2 * m:
        return None
    best = 3 * math.sqrt(m)
    divisors = [p for p in range(math.ceil(best / 2), int(2 * best)) if n % p == 0]
    return min(divisors, key=lambda p: abs(math.log(p / best)), default=None)


def _as_real(waves: np.ndarray, from_complex: bool = False) -> np.ndarray:
    """Rows (…, k, n) of a complex matrix as (…, k, 2, n), or (…, k, 2, 2n) for complex input.

    Complex numbers come and go as their real parts, then their imaginary parts.
    """
    matrix = np.stack([waves.real, waves.imag], axis=-2)
    return np.concatenate([matrix, _as_real(1j * waves)], -1) if from_complex else matrix


def _columns(values: Tensor) -> Tensor:
    """(point, batch · channel), which for a hidden tensor needs no copy."""
    return values.permute(*range(2, values.ndim), 0, 1).reshape(math.prod(values.shape[2:]), -1)


def _values(columns: Tensor, shape: Sequence[int], channels: int) -> Tensor:
    """The inverse of `_columns`."""
    return columns.view(*shape, -1, channels).permute(-2, -1, *range(len(shape)))


class ByProducts:
    """One real matrix product per axis, with the cosines and sines of the low modes alone.

    In two or three dimensions, sums of two or four of those products then give each mode.
    """

    def __init__(
        self,
        shape: Sequence[int],
        wavenumbers: Sequence[int],
        periods: Sequence[float],
        like: Tensor,
    ) -> None:
        self.shape, self.modes = shape, mode_count(wavenumbers)
        self.matrices = []
        for axis, (n, m, period) in enumerate(zip(shape, wavenumbers, periods, strict=True)):
            k, points = np.arange(m + 1)[:, None], n * period
            # Modes beyond the grid vanish. Its Nyquist mode splits going in, and folds coming out.
            share = np.heaviside(points - 2 * k, 0.5) * (1 + (k > 0) * (axis == 0)) / points
            waves = np.sqrt(share) * np.exp(-2j * np.pi * k * np.arange(n) / points)
            matrix = _as_real(waves).reshape(-1, n)
            matrix = matrix if len(shape) == 1 else np.delete(matrix, 1, axis=0)  # sin 0x
            self.matrices.append(like.new_tensor(matrix))
        self.transposes = [matrix.T.contiguous() for matrix in self.matrices]
        self.sums = self.spread = None
        if len(shape) > 1:
            rows, columns, signs = _mode_sums(wavenumbers)
            self.sums = _Sparse(rows, columns, signs, 2 * self.modes, like)
            self.spread = _Sparse(columns, rows, signs, columns.max() + 1, like)

    def analysis(self, values: Tensor) -> Tensor:
        z, done = _columns(values), 1
        for matrix in self.matrices:
            # Bringing the axis to the front costs a copy, and makes one product of many small ones.
            z = z.reshape(done, matrix.shape[1], -1).transpose(0, 1)
            z = multiply(matrix, z.reshape(len(z), -1))
            done *= len(matrix)
        z = self.sums(z.view(done, -1)) if self.sums else z
        return z.view(self.modes, -1, values.shape[1])

    def synthesis(self, spectrum: Tensor) -> Tensor:
        z = spectrum.view(2 * self.modes, -1)
        z = self.spread(z) if self.spread else z
        left = len(z)
        for matrix in reversed(self.transposes):
            size, modes = matrix.shape
            left //= modes
            z = multiply(matrix, z.reshape(modes, -1)).view(size, left, -1).transpose(0, 1)
        return _values(z, self.shape, spectrum.shape[2])


def _mode_sums(wavenumbers: Sequence[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The entries of the matrix that multiplies out Π (cos |kᵢ|xᵢ ∓ i sin |kᵢ|xᵢ).

    Each axis of its input runs over 1, cos x, −sin x, cos 2x and so on, the first axis fastest.
    """
    k = np.array(list(itertools.product(*mode_ranges(wavenumbers))))[:, None]
    sines = np.array(list(itertools.product((0, 1), repeat=len(wavenumbers))))
    factors = ((1j * np.sign(k)) ** sines).prod(-1)
    rows = 2 * np.arange(len(k))[:, None] + sines.sum(1) % 2
    places = np.maximum(2 * abs(k) - 1 + sines, 0)
    columns = np.ravel_multi_index(places.T, [2 * m + 1 for m in wavenumbers], order="F").T
    signs = (factors.real + factors.imag).round()
    return rows[signs != 0], columns[signs != 0], signs[signs != 0]


class _Sparse:
    """A matrix with a few entries in each row. `embedding_bag` multiplies by one fastest."""

    def __init__(
        self, rows: np.ndarray, columns: np.ndarray, entries: np.ndarray, height: int, like: Tensor
    ) -> None:
        order = np.argsort(rows, kind="stable")
        starts = np.searchsorted(rows[order], np.arange(height))
        self.columns = torch.tensor(columns[order], device=like.device)
        self.starts = torch.tensor(starts, device=like.device)
        self.entries = like.new_tensor(entries[order])

    def __call__(self, x: Tensor) -> Tensor:
        return torch.embedding_bag(x, self.columns, self.starts, per_sample_weights=self.entries)[0]


class ByFactors:
    """One step of Cooley and Tukey, for the wavenumbers up to m of one long axis of n = p·q points.

    The first product transforms along p, and the second finishes each residue of k modulo p. For
    real values the residues up to p/2 suffice: the others are the conjugates of those of −k.
    """

    def __init__(self, n: int, p: int, m: int, like: Tensor) -> None:
        self.size = n
        residues = np.arange(p // 2 + 1)[:, None]
        first = _as_real(np.exp(-2j * np.pi * residues * np.arange(p) / p))
        k = residues + p * np.arange(-((m + p // 2) // p), m // p + 1)
        second = _as_real(np.exp(-2j * np.pi * k[..., None] * np.arange(n // p) / n), True)
        second[k < 0, 1] *= -1
        places = np.unique(abs(k), return_index=True)[1][: m + 1]  # where each mode is found
        weights = np.zeros(k.size)
        weights[places] = (1 + (np.arange(m + 1) > 0)) / n
        second *= np.sqrt(weights).reshape(*k.shape, 1, 1)
        self.first, self.second = (like.new_tensor(a).flatten(-3, -2) for a in (first, second))
        self.transposes = self.first.T.contiguous(), self.second.mT.contiguous()
        self.places = torch.tensor(places, device=like.device)
        self.sources = torch.tensor(abs(k).clip(max=m), device=like.device).flatten()

    def analysis(self, values: Tensor) -> Tensor:
        z = multiply(self.first, _columns(values).reshape(self.first.shape[1], -1))
        z = self.second.bmm(z.view(len(self.second), self.second.shape[2], -1))
        return z.view(len(self.sources), -1, values.shape[1]).index_select(0, self.places)

    def synthesis(self, spectrum: Tensor) -> Tensor:
        first, second = self.transposes
        z = spectrum.index_select(0, self.sources).view(*self.second.shape[:2], -1)
        z = multiply(first, second.bmm(z).view(len(self.first), -1))
        return _values(z, [self.size], spectrum.shape[2])
