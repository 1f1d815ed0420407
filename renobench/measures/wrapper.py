"""The wrapper that makes any model's aliasing error vanish (eq. 3.6)."""

from collections.abc import Iterable, Sequence

from torch import Tensor, nn

from renobench.frames import Frame, change_frame
from renobench.measures.batch import Batch, run_on
from renobench.support.errors import UserError


class Wrapped(nn.Module):
    """Eq. 3.6: change to the model's own frame, run it there, and change back."""

    takes_frame = True

    def __init__(self, model: nn.Module, frame: Frame) -> None:
        super().__init__()
        self.model, self.frame = model, frame

    def forward(self, values: Tensor, frame: Frame | None = None) -> Tensor:
        frame = frame or self.frame.resized(values.shape[2:])
        output = run_on(self.model, Batch(values, frame).on(self.frame))
        return change_frame(output, self.frame, frame)

    def extra_repr(self) -> str:
        return f"on {self.frame}"


class ChannelsLast(nn.Module):
    """Gives the layout (batch, channel, *grid) to a `model` of (batch, *grid, channel)."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        y = self.model(x.movedim(1, -1).contiguous())
        return y.movedim(-1, 1) if isinstance(y, Tensor) and y.ndim == x.ndim else y


class WrappedChannelsLast(Wrapped):
    def forward(self, values: Tensor, frame: Frame | None = None) -> Tensor:
        return super().forward(values.movedim(-1, 1), frame).movedim(1, -1)


def wrap(model: nn.Module, frame: Frame | Sequence[int], *, channels_last: bool = False) -> Wrapped:
    """Make ε vanish for any model, given its training frame or the shape of that grid.

    A shape stands for a periodic grid, unless the model is one of ours and knows its frame.
    The model still aliases on that frame, as its unchanged shift error shows.
    With `channels_last`, the model and its wrapper take (batch, *grid, channel).
    """
    own = frame if isinstance(frame, Frame) else frame_for(model, frame)
    return WrappedChannelsLast(ChannelsLast(model), own) if channels_last else Wrapped(model, own)


def frame_for(model: nn.Module, shape: Sequence[int]) -> Frame:
    """A frame of this `shape`: of the model's own kind if it has one, and else periodic."""
    if not isinstance(shape, Iterable):
        raise UserError(f"{shape} is not the shape of a grid. Give a size for each axis.")
    own = getattr(model, "frame", None)
    return own.resized(shape) if isinstance(own, Frame) else Frame.of("periodic", shape)


def is_wrapped(model: nn.Module) -> bool:
    """Whether any part of the model runs through eq. 3.6."""
    return any(isinstance(module, Wrapped) for module in model.modules())
