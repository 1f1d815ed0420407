"""The layers that the models share. Each takes and returns (batch, channel, *grid)."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from renobench import kernels
from renobench.frames import Axis, Frame, Space, change_frame
from renobench.kernels.constants import constant
from renobench.kernels.modes import mode_count
from renobench.measures.batch import require_grid
from renobench.support.errors import UserError


class Pointwise(nn.Linear):
    """W v + b at every point."""

    def forward(self, v: Tensor) -> Tensor:
        if v.shape[1] != self.in_features:
            raise UserError(f"This layer takes {self.in_features} channels, not {v.shape[1]}.")
        return kernels.pointwise_linear(v, self.weight, self.bias)


class SpectralConv(nn.Module):
    """𝒦v = F⁻¹(R · Fv), from (batch, in_channels, *grid) to (batch, out_channels, *grid).

    R is stored as its `real` and `imaginary` part, because `.double()` skips complex numbers. On a
    grid too coarse for all modes, the result is that of resampling up, 𝒦, and resampling down.

    Args:
        in_channels: The channels of the input.
        out_channels: The channels of the output.
        wavenumbers: For each grid axis, the largest |k| that R acts on. Higher modes are dropped.
        periods: Each axis's period, in lengths of the domain. Above 1 it is padded with zeros.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        wavenumbers: Sequence[int],
        periods: Sequence[float] | None = None,
    ) -> None:
        super().__init__()
        self.wavenumbers = tuple(wavenumbers)
        self.periods = tuple(periods or [1.0] * len(wavenumbers))
        shape = (mode_count(wavenumbers), in_channels, out_channels)
        bound = 0.5 / math.sqrt(in_channels)
        self.real = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))
        self.imaginary = nn.Parameter(torch.empty(shape).uniform_(-bound, bound))

    def forward(self, v: Tensor) -> Tensor:
        return kernels.spectral_convolution(
            v, self.real, self.imaginary, self.wavenumbers, self.periods
        )

    def extra_repr(self) -> str:
        return f"{self.real.shape[1]}, {self.real.shape[2]}, wavenumbers={self.wavenumbers}"


class Affine(nn.Module):
    """A v = 𝒦v + W v + b, on `width` channels, with its initial weights multiplied by `gain`."""

    def __init__(
        self, width: int, wavenumbers: Sequence[int], periods: Sequence[float], gain: float
    ) -> None:
        super().__init__()
        self.pointwise = Pointwise(width, width)
        self.spectral = SpectralConv(width, width, wavenumbers, periods)
        for parameter in self.parameters():
            parameter.data *= gain

    def forward(self, v: Tensor) -> Tensor:
        return self.spectral(v) + self.pointwise(v)


class Dealiased(nn.Module):
    """P_K ∘ `inner` ∘ P_K: a pointwise nonlinearity that is the same operator on every grid.

    The input is projected on the band |k| ≤ K and moved to a fine grid of ⌈3(2K+1)/2⌉ points per
    axis. There `inner` acts, and its result is projected on the band and moved back. The fine grid
    does not depend on the input's, so all periodic grids of at least 2K + 1 points give one
    function. On it a product of two functions does not alias into the band, so a quadratic `inner`
    is exact. Any other still aliases a little, in the same way on every grid.

    It takes periodic point values (batch, channel, *grid), and returns values on the same grid.

    Args:
        inner: A module from (batch, channel, *grid) to (batch, any channels, *grid).
        bandlimits: K for each grid axis.
    """

    def __init__(self, inner: nn.Module, bandlimits: Sequence[int]) -> None:
        super().__init__()
        self.inner = inner
        self.band = Frame.band(bandlimits)
        self.fine = self.band.resized([math.ceil(1.5 * n) for n in self.band.shape])

    def forward(self, v: Tensor) -> Tensor:
        grid = self.band.resized(v.shape[2:])
        fine = change_frame(change_frame(v, grid, self.band), self.band, self.fine)
        return change_frame(change_frame(self.inner(fine), self.fine, self.band), self.band, grid)


class Coordinates(nn.Module):
    """Adds a channel with the position along each non-periodic axis of the training frame."""

    def __init__(self, frame: Frame) -> None:
        super().__init__()
        self.axes = [i for i, space in enumerate(frame.spaces) if space is not Space.FOURIER]

    def forward(self, x: Tensor, frame: Frame) -> Tensor:
        """`x` on its `frame`, followed by the positions, which run from −1 to 1."""
        require_grid(frame)
        channels = [x]
        for i in self.axes:
            column = constant(x, _positions, frame.axes[i]).view(-1, *[1] * (frame.dim - 1 - i))
            channels.append(column.expand(x.shape[0], 1, *frame.shape))
        return torch.cat(channels, dim=1) if self.axes else x


def _positions(axis: Axis) -> np.ndarray:
    return 2 * axis.points() - 1


class Conv(nn.Module):
    """A convolution that keeps the size: circular on periodic axes, zero-padded on others."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, frame: Frame) -> None:
        super().__init__()
        if kernel_size % 2 == 0:
            raise UserError(f"model.kernel_size={kernel_size} has no centre. Choose an odd size.")
        self.periodic = tuple(space is Space.FOURIER for space in frame.spaces)
        # He's variance: with torch's smaller one, the coarse scales of a U-Net get no signal.
        weight = torch.empty(out_channels, in_channels, *[kernel_size] * frame.dim)
        self.weight = nn.Parameter(nn.init.kaiming_uniform_(weight))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Tensor) -> Tensor:
        reach = self.weight.shape[-1] // 2
        if any(n < reach for n in itertools.compress(x.shape[2:], self.periodic)):
            raise UserError(f"A kernel that reaches {reach} cells needs that many points.")
        return kernels.stencil_convolution(x, self.weight, self.bias, self.periodic)


def feed_forward(sizes: Sequence[int], activation: nn.Module) -> nn.Sequential:
    """An ordinary network through layers of these `sizes`, with no activation after the last."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes):
        layers += [nn.Linear(inputs, outputs), activation]
    return nn.Sequential(*layers[:-1])


def hidden_channels(model: nn.Module) -> list[int]:
    """The channels of each grid tensor that the model makes, as far as its layers tell."""
    kinds = Pointwise | Conv | nn.Conv1d | nn.Conv2d | nn.Conv3d
    return [len(module.weight) for module in model.modules() if isinstance(module, kinds)] or [1]
