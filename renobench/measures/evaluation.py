"""ε and its companions across frames, in memory that does not grow with the samples."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor, nn

from renobench.frames import Frame, change_frame, shift
from renobench.kernels.chunks import batch_size, even_slices, pieces
from renobench.measures.aliasing import aliasing_error
from renobench.measures.batch import Batch, run_on
from renobench.measures.errors import errors_on
from renobench.measures.memory import in_batches_that_fit, is_out_of_memory
from renobench.measures.norms import norms, relative
from renobench.measures.precision import device_of, evaluating, placed
from renobench.measures.results import TOLERANCE, Measures, finite
from renobench.measures.round_off import Levels, in_float64, levels
from renobench.measures.samples import Samples, Split
from renobench.measures.scale import ErrorScale
from renobench.support.errors import one_line

EXTRAS = ("out_of_band", "shift_error")


@dataclass(frozen=True)
class Truth:
    """What a data set adds to its inputs."""

    scale: ErrorScale
    pairs: Mapping[Frame, Split] = field(default_factory=dict)  # to test on, for each frame


def measure(
    model: nn.Module,
    inputs: Samples,
    frame: Frame,
    others: Sequence[Frame],
    *,
    count: int | None = None,
    truth: Truth | None = None,
    extras: Collection[str] = EXTRAS,
    tolerance: float = TOLERANCE,
    advance: Callable[[int], None] = lambda steps: None,
) -> list[Measures]:
    """Measure `model` on each of the `others`. Every frame sees the same batches.

    Args:
        inputs: (sample, channel, *grid) on the model's training `frame`.
        count: ε is measured on so many of the first inputs; by default on all.
        truth: Gives the test errors, and the units of the channels.
        extras: The measures to take beside ε.
        tolerance: A frame on which float32 cannot resolve this is measured again in float64.
        advance: Is told of progress, in samples times frames, for ε and for the test pairs.

    Returns:
        The measures on each of the `others`. One on which the model fails gets the reason.
    """

    def measured(size: int) -> list[Measures]:
        measurement = _Measurement(
            inputs, min(count or len(inputs), len(inputs)), frame, size, truth, extras, tolerance
        )
        batches = (
            batch.map(lambda values: placed(values, model)) for batch in measurement.batches()
        )
        first = next(batches)
        first = first if first.input.any() else next((b for b in batches if b.input.any()), first)
        double = in_float64(model, first)
        found, sizes = measurement.run(model, double, first.input, others, advance)
        doubtful = [other for other in others if _is_doubtful(found[other], sizes, tolerance)]
        if double is not None and doubtful:
            found |= measurement.run(
                double, None, first.input.double(), doubtful, lambda steps: None
            )[0]
        for other in others:
            found[other] = measurement.with_test_errors(found[other], model, other)
            advance(len(truth.pairs[other]) if truth and other in truth.pairs else 0)
        return [found[other] for other in others]

    largest = batch_size(frame.shape, [other.shape for other in others], device_of(model).type)
    with evaluating(model):
        return in_batches_that_fit(measured, min(largest, len(inputs)))


def _is_doubtful(measures: Measures, sizes: Levels, tolerance: float) -> bool:
    """Whether no fault is certain, and round-off could hide one or be all that was measured."""
    is_open = (
        measures.is_judged and measures.eps_l2 is not None and not measures.is_fault(tolerance)
    )
    return is_open and not sizes.resolve(tolerance)


@dataclass
class _Tally:
    """The sums over samples for one frame."""

    sums: dict[str, Tensor] = field(default_factory=dict)
    reason: str = ""

    def add(self, scores: Iterator[tuple[str, Tensor]]) -> None:
        if self.reason:
            return
        try:
            for name, score in scores:
                self.sums[name] = self.sums.get(name, 0) + score.sum(0, dtype=torch.float64)
        except Exception as error:  # Any model may fail in any way on a new grid.
            if is_out_of_memory(error):
                raise
            self.reason = one_line(error)


@dataclass(frozen=True)
class _Measurement:
    """The arguments of `measure`, for one batch `size`."""

    inputs: Samples
    count: int
    frame: Frame
    size: int
    truth: Truth | None
    extras: Collection[str]
    tolerance: float

    def batches(self) -> Iterator[Batch]:
        return (Batch(self.inputs[part], self.frame) for part in even_slices(self.count, self.size))

    def run(
        self,
        model: nn.Module,
        double: nn.Module | None,
        like: Tensor,
        others: Sequence[Frame],
        advance: Callable[[int], None],
    ) -> tuple[dict[Frame, Measures], Levels]:
        """One pass over the samples, with the type and on the device of `like`."""
        # Finest first: its freed memory then serves all the others.
        finest_first = sorted(others, key=lambda other: other.shape, reverse=True)
        tallies, total = {other: _Tally() for other in finest_first}, torch.zeros(())
        for batch in self.batches():
            batch = batch.map(lambda values: values.to(like)).on(self.frame)  # See `discrepancy`.
            output = run_on(model, batch)
            total = total + torch.stack(levels(model, double, batch, output))
            for other, tally in tallies.items():
                for piece in pieces(model, len(batch), other.shape, like.device.type):
                    tally.add(self._scores(model, batch[piece], output[piece], other))
                advance(len(batch))
        sizes = Levels(*total)
        return {other: self._summary(tallies[other], sizes, other) for other in others}, sizes

    def with_test_errors(self, measures: Measures, model: nn.Module, other: Frame) -> Measures:
        if self.truth is None or other not in self.truth.pairs or measures.eps_l2 is None:
            return measures
        pairs, scale = self.truth.pairs[other], self.truth.scale
        found = errors_on(model, pairs, scale, other, self.frame, self.size)
        means: dict[str, Any] = {name: finite(mean) for name, mean in found.items()}
        return replace(measures, **means)

    def _scores(
        self, model: nn.Module, batch: Batch, output: Tensor, other: Frame
    ) -> Iterator[tuple[str, Tensor]]:
        """Each measure's value for each sample."""
        error, moved, other_output = aliasing_error(model, batch, other, output)
        own, native = self.frame.resized(output.shape[2:]), other.resized(other_output.shape[2:])
        yield "eps_l2", relative(error, output)
        yield "eps_l1", relative(error, output, p=1)
        yield "error", norms(error, start=2)
        if "out_of_band" in self.extras:
            inside = change_frame(change_frame(other_output, native, own), own, native)
            yield self._errors("out_of_band", inside, other_output, native)[0]
        if "shift_error" in self.extras and other.periodic:
            shifted = _shifted_before_and_after(model, moved, other_output, self.frame)
            yield from self._errors("shift_error", *shifted, native)

    def _errors(
        self, name: str, values: Tensor, reference: Tensor, frame: Frame
    ) -> list[tuple[str, Tensor]]:
        """The relative error. With a data set's scale, also that against the variation."""
        if self.truth is None:
            return [(name, relative(values - reference, reference))]
        return self.truth.scale.named(name, values - reference, reference, frame)

    def _summary(self, tally: _Tally, sizes: Levels, other: Frame) -> Measures:
        means, reason = {}, tally.reason
        if not reason:
            error = tally.sums.pop("error")
            means = {name: float(total) / self.count for name, total in tally.sums.items()}
            if not math.isfinite(means["eps_l2"]):
                reason = "the output is not finite"
            elif worst := _worst_channel(error, sizes, self.tolerance):
                means["eps_varying"], means["round_off"] = worst
            else:
                reason = "the output is constant or random"
        return Measures(
            resolution=other.resolution,
            frame=other.name,
            shape="×".join(map(str, other.shape)),
            spans=other.spans(self.frame),
            is_training_frame=other == self.frame,
            samples=self.count,
            reason=reason,
            **{name: finite(mean) for name, mean in means.items()},
        )


def _worst_channel(error: Tensor, sizes: Levels, tolerance: float) -> list[float] | None:
    """ε and its round-off floor, relative to the variation of the channel that is most at fault.

    Each channel is judged by itself, so that a large one cannot hide a fault in a small one. One
    that does not vary is judged by its constant, and counts only if that is at fault.
    """
    reference = sizes.reference(error)
    ratios, floors = error / reference, sizes.round_off / reference
    faults = ratios > floors.clamp(min=tolerance)
    channels = torch.stack([faults, ratios, floors], dim=1)[faults | sizes.varies].tolist()
    return max(channels)[1:] if channels else None


def _shifted_before_and_after(
    model: nn.Module, batch: Batch, output: Tensor, training: Frame
) -> tuple[Tensor, Tensor]:
    """The model's output with a shift of half a cell before it, and with that shift after it."""
    frame = batch.frame

    def run_shifted(cells: float) -> Tensor:
        return run_on(model, batch.map(lambda values: shift(values, frame, cells)))

    pairs = zip(frame.axes, training.axes, strict=True)
    if not training.periodic or any(2 * a.bandlimit + 1 < min(a.modes, b.modes) for a, b in pairs):
        output = run_shifted(0)  # The input has a Nyquist mode, which cannot move.
    native = frame.resized(output.shape[2:])
    after = shift(output, native, 0.5 * native.resolution / frame.resolution)
    return shift(run_shifted(0.5), native, 0), after
