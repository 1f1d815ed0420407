"""The grid of a pseudo-spectral solver on the unit torus."""

import math

import torch
from torch import Tensor

from renobench.frames import Frame, resample


def _fast_size(least: int) -> int:
    """The next size that is 4, 5, 6 or 7 times a power of two, where FFTs are quick."""
    unit = 2 ** max(least.bit_length() - 3, 0)
    return math.ceil(least / unit) * unit


class SpectralGrid:
    """Spectra of functions that `frame` holds, on enough points for products of a `degree`.

    A product of d functions of bandlimit K does not alias into the band on (d + 1)K + 1 points:
    for d = 2 that is the two-thirds rule. Beyond one dimension, a spectrum has the grid's last axis
    first, with the wavenumbers 0 to K alone, so that the other axes are transformed in the band.
    """

    def __init__(self, frame: Frame, degree: int, like: Tensor) -> None:
        self.frame, self.bandlimit = frame, frame.axes[0].bandlimit
        self.shape = [_fast_size((degree + 1) * self.bandlimit + 1)] * frame.dim
        n, place = self.shape[0], {"dtype": torch.float64, "device": like.device}
        axes = [torch.fft.fftfreq(n, 1 / n, **place)] * (frame.dim - 1)
        axes.append(torch.fft.rfftfreq(n, 1 / n, **place)[: self.bandlimit + 1 if axes else None])
        k = torch.stack(torch.meshgrid(*axes, indexing="ij")).movedim(-1, 1).contiguous()
        self.shell = k.abs().amax(0).round()
        self.in_band = self.shell <= self.bandlimit
        self.gradient = 2j * math.pi * k  # the symbol of each ∂ᵢ
        self.laplacian = -((2 * math.pi * k) ** 2).sum(0)
        self.inverse_laplacian = (1 / self.laplacian).nan_to_num(0, 0, 0)  # zero on the mean
        self.dtype = like.dtype.to_complex()

    def multiplier(self, symbol: Tensor) -> Tensor:
        """`symbol`, cut to the band, in the solver's precision."""
        return (symbol * self.in_band).to(self.dtype)

    def product_multiplier(self, symbol: Tensor) -> Tensor:
        """The `multiplier` for a `raw_spectrum`."""
        return self.multiplier(symbol / math.prod(self.shape))

    # Neither transform scales its result, which would take a pass of its own in every step.
    def raw_spectrum(self, values: Tensor) -> Tensor:
        """The spectrum, times the number of points."""
        half, dim = torch.fft.rfft(values), self.frame.dim
        if dim == 1:
            return half
        return torch.fft.fftn(half[..., : self.bandlimit + 1].movedim(-1, -dim), self.shape[1:])

    def values(self, spectrum: Tensor) -> Tensor:
        if self.frame.dim > 1:
            spectrum = torch.fft.ifftn(spectrum, self.shape[1:], norm="forward")
        return torch.fft.irfft(spectrum.movedim(-self.frame.dim, -1), self.shape[0], norm="forward")

    def load(self, values: Tensor) -> Tensor:
        """The spectrum of values on the frame."""
        return (
            self.raw_spectrum(resample(values, self.shape)) * self.in_band / math.prod(self.shape)
        )

    def unload(self, spectrum: Tensor) -> Tensor:
        return resample(self.values(spectrum), self.frame.shape)
