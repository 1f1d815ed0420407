"""A model's error against known targets, and the part of the targets that a grid cannot hold."""

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from renobench.frames import Frame, change_frame
from renobench.kernels.chunks import batch_size, even_slices, pieces
from renobench.measures.batch import Batch, run_on
from renobench.measures.memory import in_batches_that_fit
from renobench.measures.precision import device_of, evaluating, placed
from renobench.measures.samples import Split
from renobench.measures.scale import ErrorScale
from renobench.measures.wrapper import Wrapped


@dataclass(frozen=True)
class Errors:
    """Means over samples of the relative L2 errors of `ErrorScale`."""

    error: float
    varying: float  # relative to the target's variation
    channels: tuple[float, ...]
    channels_varying: tuple[float, ...]
    error_se: float | None  # Their standard errors, from two samples on.
    varying_se: float | None


def errors(model: nn.Module, split: Split, scale: ErrorScale) -> Errors:
    """The errors of `model` on the split's own frame."""
    measures = (
        scale.relative,
        scale.relative_to_variation,
        scale.relative_by_channel,
        scale.varying_by_channel,
    )

    def measured(size: int) -> Tensor:
        parts = []
        for batch, target in _batches(model, split, split.frame, size):
            error = run_on(model, batch) - target
            parts.append(torch.column_stack([of(error, target, split.frame) for of in measures]))
        return torch.cat(parts)

    with evaluating(model):
        largest = batch_size(split.frame.shape, [], device_of(model).type)
        table = in_batches_that_fit(measured, min(largest, len(split)))
    error, varying = table[:, :2].mean(0).tolist()
    channels, channels_varying = map(tuple, table[:, 2:].mean(0).view(2, -1).tolist())
    spreads = (table[:, :2].std(0) / math.sqrt(len(table))).tolist() if len(table) > 1 else None
    return Errors(error, varying, channels, channels_varying, *(spreads or (None, None)))


def errors_on(
    model: nn.Module, split: Split, scale: ErrorScale, frame: Frame, training: Frame, size: int
) -> dict[str, float]:
    """The mean errors on any `frame`, in batches of `size`, under their names in `Measures`.

    Inputs and targets are projected on that frame. If it is finer than the `training` frame, the
    error is also split at the training band, and set beside that of eq. 3.6: the prediction on the
    training frame, interpolated.
    """
    sums: dict[str, Tensor] = defaultdict(lambda: torch.zeros((), dtype=torch.float64))
    for batch, target in _batches(model, split, frame, size):
        parts = {"test_error": run_on(model, batch) - target}
        if math.prod(frame.shape) > math.prod(training.shape):
            inside = change_frame(
                change_frame(parts["test_error"], frame, training), training, frame
            )
            parts["in_band_error"], parts["beyond_band_error"] = (
                inside,
                parts["test_error"] - inside,
            )
            parts["interpolation_error"] = run_on(Wrapped(model, training), batch) - target
        for name, error in parts.items():
            for key, values in scale.named(name, error, target, frame):
                sums[key] = sums[key] + values.sum()
    return {name: float(total) / len(split) for name, total in sums.items()}


def _batches(
    model: nn.Module, split: Split, frame: Frame, size: int
) -> Iterator[tuple[Batch, Tensor]]:
    """The split on `frame` and on the model's device, with each batch's targets."""
    for part in even_slices(len(split), size):
        whole = split[part].map(lambda values: placed(values, model))
        for piece in pieces(model, len(whole), frame.shape, whole.input.device.type):
            batch = whole[piece] if frame == split.frame else whole[piece].on(frame)
            assert batch.target is not None
            yield Batch(batch.input, frame), batch.target


def target_aliasing(split: Split, frame: Frame, scale: ErrorScale) -> float:
    """The mean of ‖y − Py‖/‖y‖ (Def. 2.2): the part of the targets that `frame` cannot hold."""
    total = 0.0
    for targets in split.targets():
        truth = split.frame.synthesis(scale.scaled(targets))
        typical = math.sqrt(targets.shape[1])
        total += float(scale.ratio(frame.aliasing_error(truth), truth.norm(), typical).sum())
    return total / len(split)
