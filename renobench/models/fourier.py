"""What the Fourier family shares: a lifting, a stack of layers around A, and a projection."""

from abc import ABC, abstractmethod
from typing import ClassVar

from torch import Tensor, nn

from renobench.frames import Frame, Space, change_frame
from renobench.models.activations import make_activation, require_inverse
from renobench.models.layers import Affine, Coordinates, Dealiased, Pointwise
from renobench.models.model import Model
from renobench.support.errors import UserError
from renobench.support.options import DEFAULT
from renobench.support.schema import Count, Depth, Dimension, Natural, NonNegative, Positive


class FourierNetwork(Model, ABC):
    """A network whose layers update the hidden function by A and σ.

    Non-periodic axes get a coordinate channel. `Model` describes the remaining arguments.

    Args:
        width: The channels of the hidden function.
        depth: The number of layers.
        max_wavenumber: The largest |k| of the spectral convolutions. Given the training `frame`,
            it is capped at what each axis holds, or untrained modes would switch on at finer grids.
        activation: The name of σ.
        beta: The sharpness of softplus.
        padding: The fraction of the domain by which 𝒦 pads non-periodic axes with zeros.
        bandlimit: With this K the network is alias-free: P_K σ takes the place of every σ.
    """

    alias_free: ClassVar[bool] = False  # Whether `bandlimit` defaults to the training frame's.
    bregman: ClassVar[bool] = False  # Whether σ must have an inverse.

    def __init__(
        self,
        dim: Dimension = 2,
        in_channels: Count = 1,
        out_channels: Count = 1,
        width: Count = DEFAULT,
        depth: Depth = DEFAULT,
        max_wavenumber: Natural = DEFAULT,
        activation: str = DEFAULT,
        beta: Positive = DEFAULT,
        padding: NonNegative = DEFAULT,
        bandlimit: Count | None = None,
        frame: Frame | None = None,
    ) -> None:
        super().__init__(dim, frame)
        if self.bregman:
            require_inverse(activation)
        bandlimits = [
            axis.bandlimit if bandlimit is None else bandlimit for axis in self.frame.axes
        ]
        self.band = self._band(bandlimits) if self.alias_free or bandlimit else None
        self.max_wavenumber = [max_wavenumber] * dim
        for limiting in filter(None, [frame, self.band]):
            held = ((size - 1) // 2 for size in limiting.shape)
            self.max_wavenumber = list(map(min, self.max_wavenumber, held, strict=True))
        periods = [1.0 if space is Space.FOURIER else 1 + padding for space in self.frame.spaces]

        def within_band(module: nn.Module) -> nn.Module:
            return module if self.band is None else Dealiased(module, bandlimits)

        self.coordinates = Coordinates(self.frame)
        self.lifting = Pointwise(in_channels + len(self.coordinates.axes), width)
        self.layers = nn.Sequential(
            *(
                self.layer(
                    Affine(width, self.max_wavenumber, periods, self.first_gain(depth)),
                    within_band(make_activation(activation, beta)),
                    last=index == depth - 1,
                )
                for index in range(depth)
            )
        )
        # The projection needs no inverse, and GELU is faster than softplus and aliases less.
        last = make_activation("gelu" if self.bregman else activation, beta)
        self.projection = within_band(Projection(width, last, out_channels))

    @abstractmethod
    def first_gain(self, depth: int) -> float:
        """The factor on the initial weights of A, with which a stack of this depth trains."""

    @abstractmethod
    def layer(self, affine: Affine, activation: nn.Module, last: bool) -> nn.Module:
        """One layer of the stack, which may be its `last`."""

    def forward(self, x: Tensor, frame: Frame | None = None) -> Tensor:
        frame = self.frame_of(x, frame)
        # The band's own grid holds every hidden function of an alias-free network exactly.
        x = self.coordinates(x, frame) if self.band is None else change_frame(x, frame, self.band)
        y = self.projection(self.layers(self.lifting(x)))
        return (y if self.band is None else change_frame(y, self.band, frame)).contiguous()

    def _band(self, bandlimits: list[int]) -> Frame:
        if not self.frame.periodic:
            raise UserError(
                f"An alias-free model needs periodic data, and this is on {self.frame}. "
                "Take fno or bfno with cure=wrapper."
            )
        return Frame.band(bandlimits)


class Projection(nn.Module):
    """A pointwise network of two layers, with twice the `width` between them."""

    def __init__(self, width: int, activation: nn.Module, out_channels: int) -> None:
        super().__init__()
        self.hidden, self.activation = Pointwise(width, 2 * width), activation
        self.output = Pointwise(2 * width, out_channels)

    def forward(self, v: Tensor) -> Tensor:
        return self.output(self.activation(self.hidden(v)))


class Layer(nn.Module):
    """A and σ. Each member of the family says how they update the hidden function."""

    def __init__(self, affine: Affine, activation: nn.Module) -> None:
        super().__init__()
        self.affine, self.activation = affine, activation
