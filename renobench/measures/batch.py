"""A batch of functions, and the one way in which a model is called on it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from renobench.frames import Frame, change_frame
from renobench.support.errors import UserError


@dataclass(frozen=True)
class Batch:
    """All that a model is given and judged by, for some samples.

    Training, evaluation and the audit pass nothing else around. So a further kind of input needs
    a field here, a line in `map` and `on`, and an argument in `run_on`.
    """

    input: Tensor  # (sample, channel, *frame.shape)
    frame: Frame
    target: Tensor | None = None  # likewise, where it is known

    def __len__(self) -> int:
        return len(self.input)

    def __getitem__(self, samples: slice) -> Batch:
        return self.map(lambda values: values[samples])

    def map(self, function: Callable[[Tensor], Tensor]) -> Batch:
        """The batch with `function` applied to each tensor, as for a change of device."""
        target = None if self.target is None else function(self.target)
        return Batch(function(self.input), self.frame, target)

    def on(self, frame: Frame) -> Batch:
        """The same functions on another `frame`, or their projections where it cannot hold them."""
        moved = self.map(lambda values: change_frame(values, self.frame, frame))
        return Batch(moved.input, frame, moved.target)


def run_on(model: nn.Module, batch: Batch) -> Tensor:
    """Run `model` natively on the batch's frame, and return its (sample, channel, *grid).

    A model with a true attribute `takes_frame` is told the frame. Any other is handed the values
    alone, which makes sense only for values on a grid.
    """
    # Many models call `view`, and some overwrite their input.
    values = batch.input.clone(memory_format=torch.contiguous_format)
    if getattr(model, "takes_frame", False):
        return model(values, batch.frame)
    require_grid(batch.frame)
    return model(values)


def require_grid(frame: Frame) -> None:
    """Refuse a frame of coefficients."""
    if not frame.is_grid:
        raise UserError("The model takes values on a grid, not Fourier coefficients.")
