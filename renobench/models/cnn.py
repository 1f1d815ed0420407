"""A plain convolutional network. Its kernels are fixed in cells, so they shrink on finer grids."""

import itertools

from torch import Tensor, nn

from renobench.frames import Frame
from renobench.models.activations import make_activation
from renobench.models.layers import Conv, Coordinates
from renobench.models.model import Model
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Count, Depth, Dimension


@option("model", "cnn")
class CNN(Model):
    """`depth` convolutions, each followed by σ, and a pointwise one to the output channels.

    Args:
        width: The channels of the hidden layers.
        depth: The number of convolutions.
        kernel_size: Their odd size, in cells.
        activation: The name of σ.
    """

    def __init__(
        self,
        dim: Dimension = 2,
        in_channels: Count = 1,
        out_channels: Count = 1,
        width: Count = DEFAULT,
        depth: Depth = DEFAULT,
        kernel_size: Count = DEFAULT,
        activation: str = DEFAULT,
        frame: Frame | None = None,
    ) -> None:
        super().__init__(dim, frame)
        self.coordinates = Coordinates(self.frame)
        self.layers = nn.Sequential()
        channels = [in_channels + len(self.coordinates.axes), *[width] * depth]
        for inputs, outputs in itertools.pairwise(channels):
            self.layers.append(Conv(inputs, outputs, kernel_size, self.frame))
            self.layers.append(make_activation(activation))
        self.projection = Conv(width, out_channels, 1, self.frame)

    def forward(self, x: Tensor, frame: Frame | None = None) -> Tensor:
        x = self.coordinates(x, self.frame_of(x, frame))
        return self.projection(self.layers(x)).contiguous()
