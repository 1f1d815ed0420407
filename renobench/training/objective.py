"""What one training step minimises: the loss, and the cures that act through it."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field
from torch import Tensor, nn

from renobench.aliasing import aliasing_error, relative, run_on
from renobench.errors import UserError, one_line
from renobench.frames import Frame, change_frame
from renobench.options import NonNegative
from renobench.samples import chunks
from renobench.training.losses import Loss


@dataclass(frozen=True)
class Cure:
    wrap: bool = False  # Run the model through eq. 3.6.
    penalty: NonNegative = 0.0  # λ: adds λ·ε, on a grid up to twice as fine, to the loss.
    # Each batch is moved to one of these multiples of the training resolution.
    scales: tuple[Annotated[float, Field(gt=0, le=16)], ...] = ()


def backpropagate(
    model: nn.Module,
    batch: tuple[Tensor, Tensor],
    frame: Frame,
    loss: Loss,
    cure: Cure,
    random: np.random.Generator,
    piece_scale: int | None,
) -> Tensor:
    """Add the gradient of the batch's mean objective to the model, and return its summed loss.

    With a `piece_scale` the batch goes in pieces, which keeps hidden tensors small. That is right
    only for a model that treats its samples independently.
    """
    n, count = frame.resolution, len(batch[0])
    grid = frame.at(max(round(n * random.choice(cure.scales)), 2)) if cure.scales else frame
    other = frame.at(int(random.integers(n + 1, 2 * n + 1))) if cure.penalty else None
    largest = max(grid.shape, other.shape if other else ())
    pieces = (
        chunks(count, largest, batch[0].device.type, piece_scale) if piece_scale else [slice(None)]
    )
    total = batch[0].new_zeros(())
    for piece in pieces:
        values, target = (change_frame(array[piece], frame, grid) for array in batch)
        try:
            output = run_on(model, values.clone(), grid)
        except RuntimeError as failure:
            raise UserError(
                f"The model fails on inputs (batch, channel, *grid) = {tuple(values.shape)}: "
                f"{one_line(failure)}. Check that it takes this layout, and fits the device."
            ) from failure
        if output.shape != target.shape:
            raise UserError(
                f"The model's output has the shape {tuple(output.shape)}, and the target "
                f"{tuple(target.shape)}. Both must be (batch, channel, *grid)."
            )
        objective = fit = loss(output, target, grid).sum()
        if other is not None:
            error = aliasing_error(model, values, grid, other, output).error
            # Relative to the target, as the loss is. Relative to the output it would trap a
            # model whose output is still small.
            objective = fit + cure.penalty * relative(error, target).sum()
        (objective / count).backward()
        total += fit.detach()
    return total
