"""What one training step minimises: the loss, and the cures that act through it."""

import math
from dataclasses import dataclass

import numpy as np
from torch import Tensor, nn

from renobench.frames import Frame
from renobench.kernels.chunks import pieces
from renobench.measures.aliasing import aliasing_error
from renobench.measures.batch import Batch, run_on
from renobench.measures.samples import Split
from renobench.measures.scale import ErrorScale
from renobench.runs.settings import Cure
from renobench.support.errors import UserError, one_line
from renobench.training.losses import Norm


@dataclass(frozen=True)
class Objective:
    """The mean over a batch of the relative error in `norm`, with the `cure`."""

    norm: Norm
    cure: Cure
    scale: ErrorScale
    typical: float  # the RMS of that norm over the scaled training targets

    @classmethod
    def on(cls, training: Split, norm: Norm, cure: Cure) -> Objective:
        scale = ErrorScale.of(training)
        sizes = (norm(scale.scaled(targets), training.frame) for targets in training.targets())
        squares = sum(float(size.square().sum()) for size in sizes)
        return cls(norm, cure, scale, math.sqrt(squares / len(training)) or 1.0)

    def draw_frames(self, frame: Frame, random: np.random.Generator) -> tuple[Frame, Frame | None]:
        """The frame of one step's loss, and the one on which its ε is penalised."""
        n, scales = frame.resolution, self.cure.scales
        grid = frame.at(max(round(n * random.choice(scales)), 2)) if scales else frame
        return grid, frame.at(int(random.integers(n + 1, 2 * n + 1))) if self.cure.penalty else None

    def backpropagate(
        self, model: nn.Module, batch: Batch, frame: Frame, other: Frame | None = None
    ) -> tuple[Tensor, Tensor]:
        """Add the objective's gradient on `frame` to the model, with ε against the `other`.

        Returns:
            The objective, and the loss alone, summed over the samples.
        """
        largest = max(frame.shape, other.shape if other else ())
        objectives, losses = [], []
        for piece in pieces(model, len(batch), largest, batch.input.device.type):
            part = batch[piece] if frame is batch.frame else batch[piece].on(frame)
            output, target = _output_and_target(model, part)
            total = loss = self.scale.relative(
                output - target, target, frame, self.norm, self.typical
            ).sum()
            if other is not None:
                error = aliasing_error(model, part, other, output).error
                # Relative to the target, as the loss is. Relative to the output it would trap a
                # model whose output is still small.
                total = loss + self.cure.penalty * self.scale.relative(error, target, frame).sum()
            (objective := total / len(batch)).backward()
            objectives.append(objective.detach())
            losses.append(loss.detach())
        return sum(objectives[1:], objectives[0]), sum(losses[1:], losses[0])


def _output_and_target(model: nn.Module, batch: Batch) -> tuple[Tensor, Tensor]:
    assert batch.target is not None
    try:
        output = run_on(model, batch)
    except RuntimeError as failure:
        raise UserError(
            f"The model fails on inputs (batch, channel, *grid) = {tuple(batch.input.shape)}: "
            f"{one_line(failure)}. Check that it takes this layout, and fits the device."
        ) from failure
    if output.shape != batch.target.shape:
        raise UserError(
            f"The model's output has the shape {tuple(output.shape)}, and the target "
            f"{tuple(batch.target.shape)}. Both must be (batch, channel, *grid)."
        )
    return output, batch.target
