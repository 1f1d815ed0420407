"""The low Fourier modes of grid values: the transforms of a spectral convolution.

Values are (*grid, batch, channel). A spectrum is real, (mode, 2, batch, channel): the real and
imaginary part of f̂(k) for 0 ≤ k₁ ≤ m₁ and |kᵢ| ≤ mᵢ, with the last axis running fastest.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from renobench.frames.change import resample
from renobench.frames.constants import kept
from renobench.frames.products import shown, stored, transform

# Products cost in proportion to the modes kept. Past this wavenumber the FFT is faster.
_MAX_PRODUCT_WAVENUMBER = 96
_FACTORED_WAVENUMBERS = range(64, 1025)

LinearMap = Callable[[Tensor], Tensor]


class ModeTransform(Protocol):
    def analysis(self, values: Tensor) -> Tensor: ...

    def synthesis(self, spectrum: Tensor, plus: Tensor | None = None) -> Tensor:
        """The values of the real function with this half `spectrum`, added to `plus`."""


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
    if len(shape) == 1 and max(periods) == 1 and (factor := _factor(shape[0], wavenumbers[0])):
        return ByFactors(shape[0], factor, wavenumbers[0], dtype, device)
    if max(wavenumbers) > _MAX_PRODUCT_WAVENUMBER and max(periods) == 1:
        return ByFFT(shape, wavenumbers, dtype, device)
    return ByProducts(shape, wavenumbers, periods, dtype, device)


def _factor(n: int, wavenumber: int) -> int | None:
    """The divisor of `n` that balances the two stages of `ByFactors`, where those pay."""
    if wavenumber not in _FACTORED_WAVENUMBERS or n <= 2 * wavenumber:
        return None
    best = 3 * math.sqrt(wavenumber)
    divisors = [p for p in range(math.ceil(best / 2), int(2 * best)) if n % p == 0]
    return min(divisors, key=lambda p: abs(math.log(p / best)), default=None)


def _as_real(waves: np.ndarray, from_complex: bool) -> np.ndarray:
    """Rows (…, k, n) of a complex matrix as (…, k, 2, n), or (…, k, 2, 2n) for complex input.

    Complex numbers come and go as their real parts, then their imaginary parts.
    """
    matrix = np.stack([waves.real, waves.imag], axis=-2)
    return np.concatenate([matrix, _as_real(1j * waves, False)], -1) if from_complex else matrix


class ByProducts:
    """One real matrix product per axis, which computes the kept modes and no others."""

    def __init__(
        self,
        shape: tuple[int, ...],
        wavenumbers: tuple[int, ...],
        periods: tuple[float, ...],
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self.shape = shape
        self.forward, self.backward = [], []
        for axis, (n, k, period) in enumerate(
            zip(shape, _ranges(wavenumbers), periods, strict=True)
        ):
            points = n * period
            waves = np.exp(-2j * np.pi * np.outer(k, np.arange(n)) / points)
            # Modes beyond the grid vanish. Its Nyquist mode splits going in, and folds coming out.
            waves[2 * abs(k) > points] = 0
            share = np.where(2 * abs(k) == points, 0.5, 1.0) / points
            matrix = _as_real(waves, from_complex=axis > 0)
            conjugates = np.where((k > 0) & (axis == 0), 2.0, 1.0)
            forward, backward = (
                torch.tensor(matrix * w[:, None, None], dtype=dtype, device=device).flatten(0, 1)
                for w in (share, conjugates)
            )
            self.forward.append(forward)
            self.backward.append(backward.T.contiguous())

    def analysis(self, values: Tensor) -> Tensor:
        first, *later = self.forward
        z, modes = transform(first, values.flatten(1)), len(first) // 2
        for matrix in later:
            z = matrix.expand(modes, -1, -1).bmm(z.view(modes, matrix.shape[1], -1))
            modes *= len(matrix) // 2
        return z.view(modes, 2, *values.shape[-2:])

    def synthesis(self, spectrum: Tensor, plus: Tensor | None = None) -> Tensor:
        first, *later = self.backward
        z, modes = spectrum, len(spectrum)
        for matrix in reversed(later):
            modes //= matrix.shape[1] // 2
            z = matrix.expand(modes, -1, -1).bmm(z.view(modes, matrix.shape[1], -1))
        plus = None if plus is None else plus.flatten(1)
        values = transform(first, z.view(2 * modes, -1), plus)
        return values.view(*self.shape, *spectrum.shape[-2:])


class ByFactors:
    """One step of Cooley and Tukey, for many modes of one long axis of p·q points.

    The first product transforms along p, and the second finishes each residue of k modulo p. For
    real values the residues up to p/2 suffice: the others are the conjugates of those of −k.
    """

    def __init__(self, n: int, p: int, m: int, dtype: torch.dtype, device: torch.device) -> None:
        def tensor(array: np.ndarray) -> Tensor:
            return torch.tensor(array, dtype=dtype, device=device).flatten(-3, -2)

        residues = np.arange(p // 2 + 1)[:, None]
        self.first = tensor(_as_real(np.exp(-2j * np.pi * residues * np.arange(p) / p), False))
        self.last = self.first.T.contiguous()
        k = residues + p * np.arange(-((m + p // 2) // p), m // p + 1)
        second = _as_real(np.exp(-2j * np.pi * k[..., None] * np.arange(n // p) / n), True)
        second[k < 0, 1] *= -1
        places = np.unique(abs(k), return_index=True)[1][: m + 1]  # where each mode is found
        counts = np.zeros(k.size)
        counts[places] = 1 + (np.arange(m + 1) > 0)  # A mode above 0 stands for its conjugate too.
        self.forward = tensor(second / n)
        self.backward = tensor(second * counts.reshape(*k.shape, 1, 1)).mT.contiguous()
        self.places = torch.tensor(places, device=device)
        self.modes = torch.tensor(abs(k).clip(max=m), device=device).flatten()

    def analysis(self, values: Tensor) -> Tensor:
        z = transform(self.first, values.reshape(len(self.last), -1))
        z = self.forward.bmm(z.view(len(self.forward), self.forward.shape[2], -1))
        return z.view(-1, 2, *values.shape[-2:]).index_select(0, self.places)

    def synthesis(self, spectrum: Tensor, plus: Tensor | None = None) -> Tensor:
        z = spectrum.index_select(0, self.modes).view(*self.forward.shape[:2], -1)
        plus = None if plus is None else plus.reshape(len(self.last), -1)
        values = transform(self.last, self.backward.bmm(z).view(len(self.first), -1), plus)
        return values.view(-1, *spectrum.shape[-2:])


class ByFFT:
    """The whole FFT, of which the kept modes are picked."""

    def __init__(
        self,
        shape: tuple[int, ...],
        wavenumbers: tuple[int, ...],
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        self.shape = shape
        self.grid = tuple(max(n, 2 * m + 1) for n, m in zip(shape, wavenumbers, strict=True))
        self.half = (self.grid[0] // 2 + 1, *self.grid[1:])
        self.dims = tuple(range(len(shape), 0, -1))  # rfftn halves the last that it is given.
        indices = np.ravel_multi_index(np.ix_(*_ranges(wavenumbers)), self.half, mode="wrap")
        self.kept = torch.tensor(indices, device=device).flatten()
        self.plane = indices[0].size  # the number of modes with k₁ = 0
        # Analysis and synthesis are adjoint up to these weights. A mode with k₁ > 0 counts twice.
        twice = self.kept >= math.prod(self.half[1:])
        self.weights = (math.prod(self.grid) * (1 + twice)).to(dtype).view(-1, 1, 1, 1)

    def analysis(self, values: Tensor) -> Tensor:
        if self.grid != self.shape:
            values = stored(resample(shown(values), self.grid))
        return _Linear.apply(values, self._analysis, lambda z: self._synthesis(z / self.weights))

    def synthesis(self, spectrum: Tensor, plus: Tensor | None = None) -> Tensor:
        values = _Linear.apply(
            spectrum, self._synthesis, lambda v: self._analysis(v) * self.weights
        )
        if self.grid != self.shape:
            values = stored(resample(shown(values), self.shape))
        return values if plus is None else plus + values

    # Transposing as a matrix, to FFTs on contiguous rows, is twice as fast as a strided FFT.
    def _analysis(self, values: Tensor) -> Tensor:
        rows = values.reshape(math.prod(self.grid), -1).T.contiguous().unflatten(1, self.grid)
        z = torch.fft.rfftn(rows, dim=self.dims).flatten(1)
        low = z.gather(1, self.kept.expand(len(z), -1))
        pairs = torch.view_as_real(low).flatten(1).T.contiguous().div_(math.prod(self.grid))
        return pairs.view(-1, 2, *values.shape[-2:])

    def _synthesis(self, spectrum: Tensor) -> Tensor:
        pairs = spectrum.flatten(0, 1).flatten(1).T.clone(memory_format=torch.contiguous_format)
        low = torch.view_as_complex(pairs.unflatten(1, (-1, 2)))
        plane = low[:, : self.plane]  # cuFFT defines no result unless this is Hermitian.
        plane.copy_((plane + plane.flip(1).conj()) / 2)
        z = low.new_zeros(len(low), math.prod(self.half))
        z.scatter_(1, self.kept.expand(len(z), -1), low)
        rows = torch.fft.irfftn(z.unflatten(1, self.half), self.grid[::-1], self.dims, "forward")
        return rows.flatten(1).T.contiguous().view(*self.grid, *spectrum.shape[-2:])


class _Linear(torch.autograd.Function):
    """A linear map with a known adjoint. torch's own for a real FFT does a whole complex one."""

    generate_vmap_rule = True

    @staticmethod
    def forward(x: Tensor, linear: LinearMap, adjoint: LinearMap) -> Tensor:
        return linear(x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, ctx.linear, ctx.adjoint = inputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(gradient, ctx.adjoint, ctx.linear), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return ctx.linear(tangent)
