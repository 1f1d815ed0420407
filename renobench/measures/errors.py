"""A model's error against known targets, and the part of the targets that a grid cannot hold."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from renobench.frames import Frame
from renobench.kernels.chunks import batch_size, even_slices, pieces
from renobench.measures.batch import run_on
from renobench.measures.precision import device_of, evaluating, placed
from renobench.measures.samples import Split
from renobench.measures.scale import ErrorScale


@dataclass(frozen=True)
class Errors:
    """Means over samples of the relative L2 errors of `ErrorScale`."""

    error: float
    varying: float  # relative to the target's variation
    channels: tuple[float, ...]


def errors(
    model: nn.Module,
    split: Split,
    scale: ErrorScale,
    frame: Frame | None = None,
    size: int | None = None,
) -> Errors:
    """The errors of `model` on `frame`, by default the split's, in batches of at most `size`.

    Inputs and targets are projected on that frame.
    """
    frame, device = frame or split.frame, device_of(model).type
    total = torch.zeros((), dtype=torch.float64)
    with evaluating(model):
        for part in even_slices(len(split), size or batch_size(split.frame.shape, [], device)):
            whole = split[part].map(lambda values: placed(values, model))
            for piece in pieces(model, len(whole), frame.shape, device):
                batch = whole[piece] if frame == split.frame else whole[piece].on(frame)
                assert batch.target is not None
                total = total + _summed(run_on(model, batch), batch.target, frame, scale)
    error, varying, *channels = (total / len(split)).tolist()
    return Errors(error, varying, tuple(channels))


def _summed(output: Tensor, target: Tensor, frame: Frame, scale: ErrorScale) -> Tensor:
    measures = scale.relative, scale.relative_to_variation, scale.relative_by_channel
    return torch.column_stack([of(output - target, target, frame) for of in measures]).sum(0)


def target_aliasing(split: Split, frame: Frame, scale: ErrorScale) -> float:
    """The mean of ‖y − Py‖/‖y‖ (Def. 2.2): the part of the targets that `frame` cannot hold."""
    total = 0.0
    for targets in split.targets():
        truth = split.frame.synthesis(scale.scaled(targets))
        typical = math.sqrt(targets.shape[1])
        total += float(scale.ratio(frame.aliasing_error(truth), truth.norm(), typical).sum())
    return total / len(split)
