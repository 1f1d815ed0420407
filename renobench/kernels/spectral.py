"""The spectral convolution of a Fourier neural operator."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from renobench.kernels.modes import mode_ranges, mode_transform, needs_fft
from renobench.kernels.operations import Kernel, single_operation

type Wavenumbers = tuple[int, ...]
type Periods = tuple[float, ...]


@single_operation
def spectral_convolution(
    v: Tensor, real: Tensor, imaginary: Tensor, wavenumbers: Wavenumbers, periods: Periods
) -> Tensor:
    """F⁻¹(R · Fv), with a matrix R for each of the low Fourier modes.

    The modes are 0 ≤ k₁ ≤ m₁ and |kᵢ| ≤ mᵢ, with the last axis running fastest. On a grid too
    coarse for them all, the result is that of resampling up, convolving, and resampling down.

    Args:
        v: (batch, in, *grid), in any memory layout.
        real: The real part of R, (mode, in, out).
        imaginary: Its imaginary part.
        wavenumbers: The largest wavenumber mᵢ of each axis.
        periods: Each axis's period, in lengths of the domain. Above 1 it is padded with zeros.

    Returns:
        (batch, out, *grid).
    """
    if v.shape[0] == 0:
        return v.new_zeros(0, real.shape[2], *v.shape[2:])
    if needs_fft(v.shape[2:], wavenumbers, periods):
        return reference(v, real, imaginary, wavenumbers, periods)
    return _SpectralConvolution.run(v, real, imaginary, wavenumbers, periods)


def reference(
    v: Tensor, real: Tensor, imaginary: Tensor, wavenumbers: Wavenumbers, periods: Periods
) -> Tensor:
    dtype = torch.promote_types(v.dtype, torch.float32)
    weights = torch.complex(real.to(dtype), imaginary.to(dtype))
    axes = [
        (dim, torch.arange(k.start, k.stop, device=v.device), v.shape[dim], period)
        for dim, (k, period) in enumerate(zip(mode_ranges(wavenumbers), periods, strict=True), 2)
    ]
    z = v.to(dtype)
    for dim, k, size, period in axes:
        # Modes beyond the grid vanish, and its Nyquist mode is shared between k and −k.
        share = (1 + (size * period - 2 * k.abs().double()).sign()) / 2
        share = share * (1 + (k > 0)) if dim == 2 else share  # k₁ > 0 stands for −k too.
        z = _to_modes(z.movedim(dim, -1), k, period) * (share / (size * period)).to(dtype)
        z = z.movedim(-1, dim)
    z = torch.einsum("bim,mio->bom", z.flatten(2), weights).unflatten(2, z.shape[2:])
    for dim, k, size, period in reversed(axes):
        z = _from_modes(z.movedim(dim, -1), k, size, period).movedim(-1, dim)
    return z.real.to(v.dtype).contiguous()


def _to_modes(z: Tensor, k: Tensor, period: float) -> Tensor:
    """Σⱼ zⱼ exp(−2πi jk/(n · period)) over the n values of the last axis."""
    if period == 1:
        return torch.fft.fft(z).index_select(-1, k % z.shape[-1])
    waves = _waves(-k, z.shape[-1], period, z.dtype)
    return z.to(waves.dtype) @ waves.T


def _from_modes(z: Tensor, k: Tensor, size: int, period: float) -> Tensor:
    """The adjoint of `_to_modes`."""
    if period == 1:
        spectrum = z.new_zeros(*z.shape[:-1], size).index_add(-1, k % size, z)
        return torch.fft.ifft(spectrum, norm="forward")
    return z @ _waves(k, size, period, z.dtype)


def _waves(k: Tensor, size: int, period: float, like: torch.dtype) -> Tensor:
    x = torch.arange(size, dtype=torch.float64, device=k.device) / (size * period)
    return (2j * math.pi * (k[:, None] * x)).exp().to(torch.promote_types(like, torch.complex64))


class _SpectralConvolution(Kernel):
    """By real matrix products. Its state is the spectrum of v."""

    reference = staticmethod(reference)

    @staticmethod
    def compute(
        v: Tensor, real: Tensor, imaginary: Tensor, wavenumbers: Wavenumbers, periods: Periods
    ) -> tuple[Tensor, Tensor]:
        transform = mode_transform(v.shape[2:], wavenumbers, periods, real.dtype, v.device)
        z = transform.analysis(v)
        return transform.synthesis(z.bmm(real).baddbmm_(_times_i(z), imaginary)), z

    @staticmethod
    def gradients(
        gradient: Tensor,
        inputs: tuple[Tensor, Tensor, Tensor, Wavenumbers, Periods],
        z: Tensor,
        needed: Sequence[bool],
    ) -> tuple[Tensor | None, ...]:
        v, real, imaginary, wavenumbers, periods = inputs
        transform = mode_transform(v.shape[2:], wavenumbers, periods, real.dtype, v.device)
        y = transform.analysis(gradient)
        minus_iy = _times_i(y, -1)
        real_gradient = z.mT.bmm(y) if needed[1] else None
        imaginary_gradient = z.mT.bmm(minus_iy) if needed[2] else None
        v_gradient = None
        if needed[0]:
            v_gradient = transform.synthesis(y.bmm(real.mT).baddbmm_(minus_iy, imaginary.mT))
        return v_gradient, real_gradient, imaginary_gradient


def _times_i(spectrum: Tensor, sign: int = 1) -> Tensor:
    real, imaginary = spectrum.chunk(2, dim=1)
    return torch.cat([-imaginary, real] if sign > 0 else [imaginary, -real], dim=1)
