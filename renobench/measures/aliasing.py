"""The discrete aliasing error (eq. 5.1)."""

from dataclasses import replace
from typing import NamedTuple

from torch import Tensor, nn

from renobench.frames import Frame, change_frame
from renobench.measures.batch import Batch, run_on


def discrepancy(output: Tensor, other_output: Tensor, frame: Frame, other: Frame) -> Tensor:
    """The last step of eq. 5.1: `output` less `other_output`, expressed on the former's frame.

    The outputs lie on frames of the kinds of `frame` and `other`, with whatever shapes they have.
    On a redundant frame only the part of `output` that stands for a function counts.
    """
    own, source = frame.resized(output.shape[2:]), other.resized(other_output.shape[2:])
    return change_frame(output, own, own) - change_frame(other_output, source, own)


class Aliasing(NamedTuple):
    error: Tensor  # ε(u, u′)(c), on the first frame
    batch: Batch  # c on the other frame
    output: Tensor  # u′ of that batch


def aliasing_error(
    model: nn.Module, batch: Batch, other: Frame, output: Tensor | None = None
) -> Aliasing:
    """ε(u, u′)(c) of eq. 5.1, where u is `model` on the batch's frame and u′ is it on `other`.

    `output` is u(c), if the caller has it already.
    """
    batch = replace(batch, target=None).on(batch.frame)  # See `discrepancy`.
    moved = batch.on(other)
    if output is None:
        output = run_on(model, batch)
    other_output = run_on(model, moved)
    return Aliasing(discrepancy(output, other_output, batch.frame, other), moved, other_output)
