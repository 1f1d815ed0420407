"""What our models share."""

from torch import Tensor, nn

from renobench.frames import Frame
from renobench.measures.wrapper import Wrapped
from renobench.support.errors import UserError


class Model(nn.Module):
    """What our models share. The defaults of a model's own arguments are in its conf/model file.

    Each is built from `dim` (the number of grid axes), `in_channels`, `out_channels`, its own
    arguments, and `frame`: the training frame, by default 61 periodic points per axis.

    `model(x, frame=None)` maps (batch, in_channels, *grid) to (batch, out_channels, *grid) on any
    grid. `frame` is that of `x`, and by default of the training frame's kind.
    """

    takes_frame = True

    def __init__(self, dim: int, frame: Frame | None) -> None:
        super().__init__()
        self.frame = frame or Frame.of("periodic", [61] * dim)
        if not (isinstance(self.frame, Frame) and self.frame.dim == dim):
            raise UserError(
                f"frame={frame} does not fit dim={dim}. "
                'Give both, as in dim=2, frame=Frame.of("periodic", (64, 64)).'
            )

    def frame_of(self, x: Tensor, frame: Frame | None) -> Frame:
        """The frame of the input `x`: the given one, or the training frame at its size."""
        if x.ndim != self.frame.dim + 2:
            raise UserError(
                f"This model takes (batch, channel, *grid) with {self.frame.dim} grid axes, "
                f"not the shape {tuple(x.shape)}."
            )
        return frame or self.frame.resized(x.shape[2:])


class FixedGridModel(Model):
    """A model whose network fits the training grid alone. Other grids reach it through eq. 3.6."""

    wrapped: Wrapped

    def forward(self, x: Tensor, frame: Frame | None = None) -> Tensor:
        return self.wrapped(x, self.frame_of(x, frame)).contiguous()
