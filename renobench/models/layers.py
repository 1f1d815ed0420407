"""The layers that the models share. Each takes and returns (batch, channel, *grid)."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from renobench.frames import Axis, Frame, Space, change_frame
from renobench.frames.constants import constant
from renobench.frames.convolution import convolve
from renobench.frames.modes import mode_count
from renobench.frames.operations import is_recorded, without_autocast
from renobench.frames.products import OverChannels, elementwise
from renobench.measures.batch import require_grid
from renobench.models.activations import GELU
from renobench.models.watching import is_watched
from renobench.support.errors import UserError


class Pointwise(nn.Linear):
    """W v + b at every point, added to `plus`."""

    def forward(self, v: Tensor, plus: Tensor | None = None) -> Tensor:
        if v.shape[1] != self.in_features:
            raise UserError(f"This layer takes {self.in_features} channels, not {v.shape[1]}.")
        return OverChannels.run(v, self.weight, self.bias, plus)


class SpectralConv(nn.Module):
    """𝒦v = F⁻¹(R · Fv) on the wavenumbers |k| ≤ `wavenumbers`, added to `plus`.

    R is stored as real numbers, because `.double()` skips complex ones. On a grid too coarse for
    all modes, the result is that of resampling up, applying 𝒦, and resampling down. An axis with
    a period above 1 is padded with zeros up to that length.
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

    def forward(self, v: Tensor, plus: Tensor | None = None) -> Tensor:
        return convolve(v, self.wavenumbers, self.periods, (self.real, self.imaginary), plus=plus)

    def extra_repr(self) -> str:
        return f"{self.real.shape[1]}, {self.real.shape[2]}, wavenumbers={self.wavenumbers}"


class Affine(nn.Module):
    """A v = 𝒦v + W v + b, added to `plus`: the one layer of the whole Fourier family.

    Its two parts run as one step, unless something needs to see their calls.
    """

    def __init__(
        self, width: int, wavenumbers: Sequence[int], periods: Sequence[float], gain: float
    ) -> None:
        super().__init__()
        self.pointwise = Pointwise(width, width)
        self.spectral = SpectralConv(width, width, wavenumbers, periods)
        for parameter in self.parameters():
            parameter.data *= gain

    def forward(self, v: Tensor, plus: Tensor | None = None) -> Tensor:
        k, w = self.spectral, self.pointwise
        if is_watched(k, w):
            return k(v, w(v, plus))
        spectral, pointwise = (k.real, k.imaginary), (w.weight, w.bias)
        return convolve(v, k.wavenumbers, k.periods, spectral, pointwise, plus)

    def after(self, lifting: Pointwise, x: Tensor) -> Tensor:
        """A(Lx + c), as an A with the weights times (L c) on the channels of x and a constant 1."""
        k, w = self.spectral, self.pointwise
        lifted = torch.cat([lifting.weight, lifting.bias[:, None]], dim=1)
        for_each_mode = lifted.T.expand(len(k.real), -1, -1)
        with without_autocast(x):
            spectral = for_each_mode.bmm(k.real), for_each_mode.bmm(k.imaginary)
            pointwise = w.weight @ lifted, w.bias
        x = torch.cat([x, torch.ones_like(x[:, :1])], dim=1)
        return convolve(x, k.wavenumbers, k.periods, spectral, pointwise)


def activated(activation: nn.Module, linear: nn.Module, v: Tensor) -> Tensor:
    """σ(linear(v)). Where nothing else can see linear(v), GELU overwrites it, which is faster."""
    fits = type(activation) is GELU and type(linear) in (Affine, Pointwise)
    if is_recorded() or not fits or is_watched(activation, linear):
        return activation(linear(v))
    return elementwise(torch.ops.aten.gelu_, linear(v))


class Dealiased(nn.Module):
    """P_K ∘ `inner` ∘ P_K on periodic grids of any size, with `inner` on a grid of its own.

    That grid has ⌈3(2K+1)/2⌉ points per axis, on which a product does not alias into the band.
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
        require_grid(frame)
        channels = [x]
        for i in self.axes:
            column = constant(x, _positions, frame.axes[i]).view(-1, *[1] * (frame.dim - 1 - i))
            channels.append(column.expand(len(x), 1, *frame.shape))
        return torch.cat(channels, dim=1) if self.axes else x


def _positions(axis: Axis) -> np.ndarray:
    return 2 * axis.points() - 1


class Conv(nn.Module):
    """A convolution that keeps the size: circular on periodic axes, zero-padded on others."""

    def __init__(self, in_channels: int, out_channels: int, kernel_size: int, frame: Frame) -> None:
        super().__init__()
        if kernel_size % 2 == 0:
            raise UserError(f"model.kernel_size={kernel_size} has no centre. Choose an odd size.")
        self.reach = kernel_size // 2
        self.circular = [i + 1 for i, space in enumerate(frame.spaces) if space is Space.FOURIER]
        self.padding = [0 if i + 1 in self.circular else self.reach for i in range(frame.dim)]
        # He's variance: with torch's smaller one, the coarse scales of a U-Net get no signal.
        weight = torch.empty(out_channels, in_channels, *[kernel_size] * frame.dim)
        self.weight = nn.Parameter(nn.init.kaiming_uniform_(weight))
        self.bias = nn.Parameter(torch.zeros(out_channels))

    def forward(self, x: Tensor) -> Tensor:
        x = x.movedim(1, -1)  # The fast convolutions want the channels last in memory.
        for dim in self.circular if self.reach else ():
            n = x.shape[dim]
            if n < self.reach:
                raise UserError(f"A kernel that reaches {self.reach} cells needs that many points.")
            wings = x.narrow(dim, n - self.reach, self.reach), x.narrow(dim, 0, self.reach)
            x = torch.cat([wings[0], x, wings[1]], dim)
        kernel = (torch.conv1d, torch.conv2d, torch.conv3d)[x.ndim - 3]
        return kernel(x.contiguous().movedim(-1, 1), self.weight, self.bias, 1, self.padding)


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
