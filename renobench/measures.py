"""ε and its companions across frames, in memory that does not grow with the samples."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import torch
from torch import Tensor, nn

from renobench.aliasing import aliasing_error, norms, relative, run_on
from renobench.allocator import expect_many_passes
from renobench.errors import UserError, one_line
from renobench.frames import Frame, Function, change_frame, shift
from renobench.precision import Levels, evaluating, in_float64, levels, placed
from renobench.results import TOLERANCE, Measures, finite
from renobench.samples import Samples, Split, chunks

EXTRAS = ("out_of_band", "shift_error")


def default_resolutions(training: int, dim: int = 2) -> list[int]:
    """Odd and even sizes around the `training` size: at 61, sixteen from 21 to 201."""
    around_61 = (21, 32, 41, 50, 72, 81, 96, 121, 144, 161, 182, 201)
    sizes = {round(training * n / 61) for n in around_61 if dim < 3 or n <= 121}
    return sorted(n for n in sizes | set(range(training - 1, training + 3)) if n >= 2)


def mean_error(model: nn.Module, split: Split, frame: Frame) -> float:
    """The mean relative L2 error on `frame`, with inputs and targets projected on it."""
    total = torch.zeros((), dtype=torch.float64)
    device = placed(total, model).device
    with evaluating(model):
        for part in chunks(len(split), max(frame.shape, split.frame.shape), device.type):
            values, target = placed(split.input[part], model), placed(split.target[part], model)
            if frame != split.frame:
                values, target = (change_frame(v, split.frame, frame) for v in (values, target))
            total = total + relative(run_on(model, values.clone(), frame) - target, target).sum()
    return float(total) / len(split)


def target_aliasing(split: Split, frame: Frame) -> float:
    """The mean of ‖y − Py‖/‖y‖ (Def. 2.2): the part of the targets that `frame` cannot hold."""
    total = 0.0
    for part in chunks(len(split), split.frame.shape):
        truth: Function = split.frame.synthesis(split.target[part].double())
        total += float((frame.aliasing_error(truth) / truth.norm()).nan_to_num().sum())
    return total / len(split)


@dataclass
class _Tally:
    """The sums over samples for one frame."""

    count: int
    sums: dict[str, Tensor] = field(default_factory=dict)
    reason: str = ""

    def add(self, scores: Iterator[tuple[str, Tensor]]) -> None:
        if self.reason:
            return
        try:
            for name, score in scores:
                self.sums[name] = self.sums.get(name, 0) + score.sum(0, dtype=torch.float64)
        except Exception as error:  # Any model may fail in any way on a new grid.
            if _is_out_of_memory(error):  # That is no property of the model.
                raise UserError(
                    "The model ran out of memory. Choose coarser resolutions, or a larger device."
                ) from error
            self.reason = one_line(error)


def _is_out_of_memory(error: Exception) -> bool:
    """On a processor, torch raises a plain RuntimeError."""
    kinds = MemoryError | torch.OutOfMemoryError
    return isinstance(error, kinds) or "DefaultCPUAllocator" in str(error)


def measure(
    model: nn.Module,
    inputs: Samples,
    frame: Frame,
    others: Sequence[Frame],
    *,
    targets: Samples | None = None,
    extras: Collection[str] = EXTRAS,
    tolerance: float = TOLERANCE,
    advance: Callable[[int], None] = lambda steps: None,
) -> list[Measures]:
    """Measure `model`, whose `inputs` lie on its training `frame`, on each of the `others`.

    With `targets`, the test error is taken against them, as if they were exact on every frame.
    A frame on which the model fails gets the reason, and one on which float32 cannot tell ε from
    round-off is measured again in float64. `advance` counts samples times frames.
    """
    expect_many_passes()
    with evaluating(model):
        blocks = (inputs[block] for block in chunks(len(inputs), frame.shape))
        first = placed(next(filter(Tensor.any, blocks), inputs[:1]), model)
        double = in_float64(model, first, frame)
        work = partial(_tallied, inputs, targets, frame, extras)
        tallies, sizes = work(model, double, first, others, advance)
        found = {f: _summary(tallies[f], sizes, frame, f, tolerance) for f in others}
        if double is not None:
            doubtful = [f for f in others if _is_doubtful(found[f], sizes, tolerance)]
            if doubtful:
                tallies, sizes = work(double, None, first.double(), doubtful, lambda steps: None)
                found |= {f: _summary(tallies[f], sizes, frame, f, tolerance) for f in doubtful}
    return [found[other] for other in others]


def _tallied(
    inputs: Samples,
    targets: Samples | None,
    frame: Frame,
    extras: Collection[str],
    model: nn.Module,
    double: nn.Module | None,
    like: Tensor,
    others: Sequence[Frame],
    advance: Callable[[int], None],
) -> tuple[dict[Frame, _Tally], Levels]:
    """One pass over the samples, with the type and on the device of `like`."""
    # Finest first: its freed memory then serves all the others.
    finest_first = sorted(others, key=lambda other: other.shape, reverse=True)
    tallies, total = {other: _Tally(len(inputs)) for other in finest_first}, torch.zeros(())
    for block in chunks(len(inputs), frame.shape, like.device.type):
        values = change_frame(inputs[block].to(like), frame, frame)  # See `discrepancy`.
        target = None if targets is None else targets[block].to(like)
        output = run_on(model, values.clone(), frame)
        total = total + torch.stack(levels(model, double, values, output, frame))
        for other, tally in tallies.items():
            for part in chunks(len(values), other.shape, like.device.type, scale=2):
                known = values[part], output[part], None if target is None else target[part]
                tally.add(_scores(model, *known, frame, other, extras))
            advance(len(values))
    return tallies, Levels(*total)


def _is_doubtful(measures: Measures, sizes: Levels, tolerance: float) -> bool:
    """Whether no fault is certain, and round-off could hide one or be all that was measured."""
    is_open = (
        measures.is_judged and measures.eps_l2 is not None and not measures.is_fault(tolerance)
    )
    return is_open and not sizes.resolve(tolerance)


def _scores(
    model: nn.Module,
    values: Tensor,
    output: Tensor,
    target: Tensor | None,
    frame: Frame,
    other: Frame,
    extras: Collection[str],
) -> Iterator[tuple[str, Tensor]]:
    """Each measure's value for each sample."""
    error, moved, other_output = aliasing_error(model, values, frame, other, output)
    own, native = frame.resized(output.shape[2:]), other.resized(other_output.shape[2:])
    yield "eps_l2", relative(error, output)
    yield "eps_l1", relative(error, output, p=1)
    yield "error", norms(error, start=2)
    if target is not None:
        truth = change_frame(target, own, native)
        yield "test_error", relative(other_output - truth, truth)
    if "out_of_band" in extras:
        inside = change_frame(change_frame(other_output, native, own), own, native)
        yield "out_of_band", relative(other_output - inside, other_output)
    if "shift_error" in extras and other.periodic:
        yield "shift_error", _shift_error(model, moved, other_output, frame, other)


def _shift_error(
    model: nn.Module, values: Tensor, output: Tensor, training: Frame, frame: Frame
) -> Tensor:
    """Shifting by half a cell before the model, against shifting after it."""
    pairs = zip(frame.axes, training.axes, strict=True)
    if not training.periodic or any(2 * a.bandlimit + 1 < min(a.modes, b.modes) for a, b in pairs):
        output = run_on(model, shift(values, frame, 0), frame)  # The input has a Nyquist mode.
    native = frame.resized(output.shape[2:])
    before = shift(run_on(model, shift(values, frame, 0.5), frame), native, 0)
    after = shift(output, native, 0.5 * native.resolution / frame.resolution)
    return relative(before - after, after)


def _summary(
    tally: _Tally, sizes: Levels, frame: Frame, other: Frame, tolerance: float
) -> Measures:
    means, reason = {}, tally.reason
    if not reason:
        error = tally.sums.pop("error")
        means = {name: float(total) / tally.count for name, total in tally.sums.items()}
        # Each channel is judged by itself, so that a large one cannot hide a fault in a small one.
        # One that does not vary is judged by its constant, and counts only if that is at fault.
        varies = 3 * sizes.variation > sizes.round_off  # That floor has a wide margin.
        reference = sizes.variation.where(varies, sizes.whole.where(sizes.whole > 0, error))
        ratios, floors = error / reference, sizes.round_off / reference
        faults = ratios > floors.clamp(min=tolerance)
        channels = torch.stack([faults, ratios, floors], dim=1)[faults | varies].tolist()
        if not math.isfinite(means["eps_l2"]):
            reason = "the output is not finite"
        elif not channels:
            reason = "the output is constant or random"
        else:
            _, means["eps_varying"], means["round_off"] = max(channels)
    return Measures(
        resolution=other.resolution,
        frame=other.name,
        shape="×".join(map(str, other.shape)),
        spans=other.spans(frame),
        is_training_frame=other == frame,
        reason=reason,
        **{name: finite(mean) for name, mean in means.items()},
    )
