"""The convolutional neural operator of Raonić et al. (arXiv 2302.01178)."""

from collections.abc import Sequence

from torch import Tensor, nn

from renobench.frames import Frame, change_frame
from renobench.measures.wrapper import Wrapped
from renobench.models.activations import make_activation
from renobench.models.layers import Conv, Coordinates
from renobench.models.model import FixedGridModel
from renobench.models.unet import Level
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Count, Depth, Dimension


class Oversampled(nn.Module):
    """Upsample by two, act, and downsample."""

    def __init__(self, inner: nn.Module, frame: Frame) -> None:
        super().__init__()
        self.inner, self.frame = inner, frame

    def forward(self, x: Tensor) -> Tensor:
        fine = _resized(x, [2 * n for n in x.shape[2:]], self.frame)
        return _resized(self.inner(fine), x.shape[2:], self.frame)


def _resized(x: Tensor, shape: Sequence[int], like: Frame) -> Tensor:
    return change_frame(x, like.resized(x.shape[2:]), like.resized(shape))


@option("model", "cno")
class CNO(FixedGridModel):
    """A U-Net whose activations are oversampled and whose scales change by ideal filters.

    Unlike the published model it has no batch normalisation and no residual blocks on the skips.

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
        self.wrapped = Wrapped(
            _Network(in_channels, out_channels, width, depth, activation, self.frame), self.frame
        )


class _Network(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, width: int, depth: int, activation: str, frame: Frame
    ) -> None:
        super().__init__()

        def block(inputs: int, outputs: int) -> nn.Module:
            return nn.Sequential(
                Conv(inputs, outputs, 3, frame),
                Oversampled(make_activation(activation), frame),
                Conv(outputs, outputs, 3, frame),
            )

        self.frame, self.coordinates = frame, Coordinates(frame)
        channels = inputs + len(self.coordinates.axes)
        self.levels = Level(channels, width, depth, block, self._resize)
        self.projection = Conv(width, outputs, 1, frame)

    def _resize(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return _resized(x, shape, self.frame)

    def forward(self, x: Tensor) -> Tensor:
        return self.projection(self.levels(self.coordinates(x, self.frame)))
