"""The U-Net: the convolutional baseline of the ReNO paper."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from renobench.frames import Frame
from renobench.models.activations import make_activation
from renobench.models.layers import Conv, Coordinates
from renobench.models.model import Model
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Count, Depth, Dimension

Resize = Callable[[Tensor, Sequence[int]], Tensor]


class Level(nn.Module):
    """One scale of a U: a block, the `levels` − 1 coarser scales, and a block that joins both."""

    def __init__(
        self,
        in_channels: int,
        width: int,
        levels: int,
        block: Callable[[int, int], nn.Module],
        resize: Resize,
    ) -> None:
        super().__init__()
        self.resize = resize
        self.encoder = block(in_channels, width)
        self.coarser = Level(width, 2 * width, levels - 1, block, resize) if levels > 1 else None
        self.decoder = block(3 * width, width) if levels > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        x = self.encoder(x)
        if self.coarser is None:
            return x
        below = self.coarser(self.resize(x, [math.ceil(n / 2) for n in x.shape[2:]]))
        return self.decoder(torch.cat([x, self.resize(below, x.shape[2:])], dim=1))


def _pool_or_repeat(x: Tensor, shape: Sequence[int]) -> Tensor:
    if math.prod(shape) >= math.prod(x.shape[2:]):
        return functional.interpolate(x, list(shape))
    pool = (functional.max_pool1d, functional.max_pool2d, functional.max_pool3d)[len(shape) - 1]
    return pool(x, 2, ceil_mode=True)


@option("model", "unet")
class UNet(Model):
    """`depth` scales, each half as fine and twice as wide as the last, with max pooling.

    It normalises groups of channels within each sample: without that it fails to memorise noise,
    and batch statistics would belong to one grid.

    Args:
        width: The channels of the finest scale.
        depth: The number of scales.
        activation: The name of σ.
    """

    def __init__(
        self,
        dim: Dimension = 2,
        in_channels: Count = 1,
        out_channels: Count = 1,
        width: Count = DEFAULT,
        depth: Depth = DEFAULT,
        activation: str = DEFAULT,
        frame: Frame | None = None,
    ) -> None:
        super().__init__(dim, frame)

        def block(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(
                Conv(inputs, outputs, 3, self.frame),
                nn.GroupNorm(4 if outputs % 8 == 0 else 1, outputs),
                make_activation(activation),
                Conv(outputs, outputs, 3, self.frame),
                nn.GroupNorm(4 if outputs % 8 == 0 else 1, outputs),
                make_activation(activation),
            )

        self.coordinates = Coordinates(self.frame)
        channels = in_channels + len(self.coordinates.axes)
        self.levels = Level(channels, width, depth, block, _pool_or_repeat)
        self.projection = Conv(width, out_channels, 1, self.frame)

    def forward(self, x: Tensor, frame: Frame | None = None) -> Tensor:
        x = self.coordinates(x, self.frame_of(x, frame))
        return self.projection(self.levels(x)).contiguous()
