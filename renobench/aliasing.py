"""The discrete aliasing error (eq. 5.1), and the wrapper that makes it vanish (eq. 3.6)."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from renobench.errors import UserError
from renobench.frames import Frame, change_frame


def run_on(model: nn.Module, values: Tensor, frame: Frame) -> Tensor:
    """Run `model` natively on `frame`.

    A model with a true attribute `takes_frame` is told the frame. Any other is handed the values
    as they are, which makes sense only for values on a grid.
    """
    if getattr(model, "takes_frame", False):
        return model(values, frame)
    require_grid(frame)
    return model(values.contiguous())  # Many models call `view`.


def require_grid(frame: Frame) -> None:
    if not frame.is_grid:
        raise UserError("The model takes values on a grid, not Fourier coefficients.")


def discrepancy(output: Tensor, other_output: Tensor, frame: Frame, other: Frame) -> Tensor:
    """The last step of eq. 5.1: `output` less `other_output`, expressed on the former's frame.

    The outputs lie on frames of the kinds of `frame` and `other`, with whatever shapes they have.
    On a redundant frame only the part of `output` that stands for a function counts.
    """
    own, source = frame.resized(output.shape[2:]), other.resized(other_output.shape[2:])
    return change_frame(output, own, own) - change_frame(other_output, source, own)


class Aliasing(NamedTuple):
    error: Tensor  # ε(u, u′)(c), on the first frame
    input: Tensor  # c on the other frame
    output: Tensor  # u′ of that input


def aliasing_error(
    model: nn.Module, values: Tensor, frame: Frame, other: Frame, output: Tensor | None = None
) -> Aliasing:
    """ε(u, u′)(c) of eq. 5.1, where u is `model` on `frame` and u′ is `model` on `other`.

    `output` is u(c), if the caller has it already.
    """
    values = change_frame(values, frame, frame)
    moved = change_frame(values, frame, other)
    if output is None:
        output = run_on(model, values.clone(), frame)
    other_output = run_on(model, moved.clone(), other)  # A model may overwrite its input.
    return Aliasing(discrepancy(output, other_output, frame, other), moved, other_output)


def norms(values: Tensor, p: float = 2, start: int = 1) -> Tensor:
    """Norms over the axes from `start` on, in float64: raw units may be too small to square."""
    dtype = torch.promote_types(values.dtype, torch.float64)
    return torch.linalg.vector_norm(values.flatten(start), p, start, dtype=dtype)


def relative(error: Tensor, reference: Tensor, p: float = 2) -> Tensor:
    """‖error‖ / ‖reference‖ for each sample, over all channels and points.

    A reference that is zero everywhere counts as one everywhere, which gives the absolute error.
    """
    above, below = norms(error, p), norms(reference, p)
    ratio = above / below.masked_fill(below == 0, reference[0].numel() ** (1 / p))
    return ratio.to(torch.promote_types(error.dtype.to_real(), torch.float32))


class Wrapped(nn.Module):
    """Eq. 3.6: change to the model's own frame, run it there, and change back."""

    takes_frame = True

    def __init__(self, model: nn.Module, frame: Frame) -> None:
        super().__init__()
        self.model, self.frame = model, frame

    def forward(self, values: Tensor, frame: Frame | None = None) -> Tensor:
        frame = frame or self.frame.resized(values.shape[2:])
        output = run_on(self.model, change_frame(values, frame, self.frame), self.frame)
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
    return any(isinstance(module, Wrapped) for module in model.modules())
