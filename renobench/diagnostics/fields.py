"""Which tensors of a forward pass are functions on a grid, from their shapes on two grids."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from torch import Tensor

from renobench.diagnostics import names
from renobench.diagnostics.layout import Layout, Shape, changed_axes, find_grid
from renobench.diagnostics.tape import Tape, Value
from renobench.frames import Frame, change_frame
from renobench.measures.aliasing import discrepancy
from renobench.measures.precision import is_values

type Frames = tuple[Frame, Frame]


@dataclass(frozen=True)
class Field:
    """A value of one tape, and its `twin` on another. One without `frames` has no grid."""

    twin: Value
    layout: Layout
    frames: Frames | None

    def channels(self, tensor: Tensor, side: int = 0) -> Tensor:
        """The value, or with `side=1` its twin, as (batch, channel, *grid)."""
        return self.layout.to_channels(tensor, self.frames[side].shape if self.frames else ())

    def to_twin(self, tensor: Tensor) -> Tensor:
        """The same function on the twin's grid."""
        if not self.frames:
            return tensor
        return self.layout.from_channels(change_frame(self.channels(tensor), *self.frames))

    def from_twin(self, tensor: Tensor) -> Tensor:
        """The projection of a function on the twin's grid."""
        if not self.frames:
            return tensor
        return self.layout.from_channels(change_frame(self.channels(tensor, 1), *self.frames[::-1]))

    def difference(self, tensor: Tensor, twin: Tensor) -> Tensor:
        """Eq. 5.1 for these two outputs, as (batch, channel, *grid)."""
        ours, theirs = self.channels(tensor), self.channels(twin, 1)
        return discrepancy(ours, theirs, *self.frames) if self.frames else ours - theirs


def find_fields(tape: Tape, finer: Tape) -> dict[Value, Field]:
    """The values of `tape` that can be compared between grids, in order.

    Those are functions on a grid of any size and layout, and tensors of a fixed size, such as
    means. Spectra, masks, matrices between points and the margins of stencils are not. `finer` is
    the tape on a grid about twice as fine, so that every hidden grid has grown.
    """
    hidden = spectra(tape) | _parts_of_stencils(tape, finer)
    axes = {
        value: changed_axes(value.meta.shape, twin.meta.shape)
        for value, twin in _twins(tape, finer)
        if value not in hidden or value in tape.outputs
    }
    return _fields(tape, finer, axes)


def fields_on(tape: Tape, other: Tape, found: Mapping[Value, Field]) -> dict[Value, Field]:
    """The fields that were `found`, with their twins on any `other` tape."""
    return _fields(tape, other, {value: field.layout.axes for value, field in found.items()})


def activation_fields(tape: Tape, channels_last: bool) -> dict[Value, Field]:
    """For a model that runs on one grid alone: the inputs and outputs of its activations.

    An activation runs on any grid, so each is its own twin on one twice as fine. Its grid is
    taken to be the model's, or that divided by a whole number.
    """
    fields, hidden, shape = {}, spectra(tape), tape.frame.shape
    factors = [k for k in range(1, min(shape) // 2 + 1) if not any(n % k for n in shape)]
    for operation in tape.operations:
        if operation.name not in names.ACTIVATIONS or not operation.from_input:
            continue
        value = operation.outputs[0]
        for grid in ([n // k for n in shape] for k in factors if value not in hidden):
            axes = find_grid(value.meta.shape, grid, channels_last)
            # So many channels are too common to be taken for a coarser, flattened grid.
            if axes and 0 not in axes and (len(axes) > 1 or axes == (1,) or (*grid,) == shape):
                frames = tape.frame.resized(grid), tape.frame.resized([2 * n for n in grid])
                for each in (operation.inputs[0], value):
                    fields[each] = Field(each, Layout.of(each.meta, axes, tape.samples), frames)
                break
    return fields


def spectra(tape: Tape) -> set[Value]:
    """The values between an FFT and its inverse. Any other complex tensor may be a field."""
    transformed: dict[Value, int] = {}
    for operation in tape.operations:
        if operation.from_input:
            inputs = [value for value in operation.inputs if value.from_input]
            largest = max(inputs, key=lambda value: value.meta.numel(), default=None)
            count = (transformed[largest] if largest else 0) + names.transformed_axes(operation)
            transformed |= dict.fromkeys(operation.outputs, count)
    return {value for value, count in transformed.items() if count}


def _twins(tape: Tape, other: Tape) -> Iterator[tuple[Value, Value]]:
    """The values that come from the input, each with that of the same operation on `other`."""
    twins = {operation.key: operation.outputs for operation in other.operations}
    outputs = dict(zip(tape.outputs, other.outputs, strict=True))
    for operation in tape.operations:
        found = twins.get(operation.key, [])
        for number, value in enumerate(operation.outputs if operation.from_input else ()):
            twin = outputs.get(
                value, found[number] if len(found) == len(operation.outputs) else None
            )
            if twin and is_values(value.meta) and twin.meta.ndim == value.meta.ndim:
                yield value, twin


def _fields(tape: Tape, other: Tape, axes: Mapping[Value, Shape]) -> dict[Value, Field]:
    fields: dict[Value, Field] = {}
    grids = _Grids(tape.frame, other.frame, tape.samples)
    for value, twin in _twins(tape, other):
        if value not in axes or {*changed_axes(value.meta.shape, twin.meta.shape)} - {*axes[value]}:
            continue
        layout = Layout.of(value.meta, axes[value], tape.samples)
        sizes = layout.sizes(value.meta), layout.sizes(twin.meta)
        if value.source.name in names.RESHAPES and value not in tape.outputs:
            before = fields.get(value.source.inputs[0])
            grids.note_reshape(sizes, before.frames if before else None)
        frames = grids.frames(*sizes) if layout.axes else None
        if (frames or not layout.axes) and value.meta.numel():
            fields[value] = Field(twin, layout, frames)
    return fields


class _Grids:
    """Reads the sizes of a tensor's grid axes, on two tapes, as two frames."""

    def __init__(self, frame: Frame, other: Frame, samples: int) -> None:
        self.frame, self.other, self.samples = frame, other, samples
        self.by_points = {_points(frame.shape, other.shape): (frame, other)}
        self.false: set[tuple[Shape, Shape]] = set()

    def frames(self, sizes: Shape, twin_sizes: Shape) -> Frames | None:
        is_matrix = len(sizes) > 1 and self.by_points.keys() >= {
            *zip(sizes, twin_sizes, strict=True)
        }
        if is_matrix or (sizes, twin_sizes) in self.false:
            return None
        points = _points(sizes, twin_sizes)
        if len(sizes) == self.frame.dim and min(*sizes, *twin_sizes) > 1:
            self.by_points[points] = self.frame.resized(sizes), self.other.resized(twin_sizes)
        elif len(sizes) > 1:
            return None
        # A flattened grid is one that was met before. The batch may be flattened with it.
        each = points[0] / self.samples, points[1] / self.samples
        return self.by_points.get(points) or self.by_points.get(each)  # type: ignore[arg-type]

    def note_reshape(self, sizes: tuple[Shape, Shape], before: Frames | None) -> None:
        """A reshape that lengthens some axes and not others has merged them with the batch's."""
        if len(sizes[0]) == self.frame.dim and _points(*sizes) not in self.by_points:
            old = (before or [self.frame])[0].shape
            factors = {size / was for size, was in zip(sizes[0], old, strict=True)}
            if math.prod(sizes[0]) > math.prod(old) and (len(factors) > 1 or len(old) == 1):
                self.false.add(sizes)


def _points(sizes: Shape, twin_sizes: Shape) -> tuple[int, int]:
    return math.prod(sizes), math.prod(twin_sizes)


def _parts_of_stencils(tape: Tape, finer: Tape) -> set[Value]:
    """Values that belong to the operation which reads them: margins, shifted slices and points."""
    twins = dict(_twins(tape, finer))
    grids = {value: grid_sizes(value, twin) for value, twin in twins.items()}

    def is_cut_from(value: Value, whole: Value) -> bool:
        """Whether the two differ by a fixed number of cells, or by whole axes."""
        ours, theirs = grids[value], grids.get(whole, grids[value])
        return ours != theirs and (len(ours) < len(theirs) or growth(ours) == growth(theirs))

    slices = {
        v for v in twins if v.source.name in names.SLICES and is_cut_from(v, v.source.inputs[0])
    }
    counts = Counter(value.source.inputs[0] for value in slices)
    parts = {
        value
        for value in slices
        if counts[whole := value.source.inputs[0]] > 1 or len(grids[value]) < len(grids[whole])
    }
    feeds_stencil: set[Value] = set()
    for value in reversed(twins):
        if value.readers and all(
            names.has_window(reader)
            or reader.outputs[0] in parts
            or (reader.name in names.MOVES | names.PADS and reader.outputs[0] in feeds_stencil)
            for reader in value.readers
        ):
            feeds_stencil.add(value)
    for value in twins:
        name, inputs = value.source.name, value.source.inputs
        is_padded = name in names.PADS and any(is_cut_from(value, each) for each in inputs)
        if value in feeds_stencil and (is_padded or (name in names.MOVES and inputs[0] in parts)):
            parts.add(value)
    return parts


def grid_sizes(value: Value, twin: Value) -> list[tuple[int, int]]:
    """The two sizes of each axis that differs between a value and its twin."""
    return [(a, b) for a, b in zip(value.meta.shape, twin.meta.shape, strict=False) if a != b]


def growth(sizes: list[tuple[int, int]]) -> list[int]:
    """A padding leaves this as it is, and a stride does not."""
    return [theirs - ours for ours, theirs in sizes]
