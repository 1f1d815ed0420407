"""Why a step depends on its grid, and which of its operations is to blame."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from renobench.diagnostics import names, probes
from renobench.diagnostics.fields import Field, grid_sizes, growth, spectra
from renobench.diagnostics.findings import Cause
from renobench.diagnostics.layout import Layout, changed_axes
from renobench.diagnostics.steps import Gap, Pair, Step, gap_between, unless_it_fails
from renobench.diagnostics.tape import (
    COORDINATES,
    INPUT,
    STORED,
    Operation,
    Value,
    stored,
    upstream,
)
from renobench.frames import Frame
from renobench.measures.round_off import TABLE_ACCURACY


class Blame(NamedTuple):
    operation: Operation
    cause: Cause


def _blame(operation: Operation, kind: str, evidence: str) -> Blame:
    return Blame(operation, Cause(kind, evidence))


class Explainer:
    """Names the cause of an error, by the step's operations or else by experiment.

    `pair` has a grid about twice as fine as the model's own.
    """

    def __init__(self, pair: Pair, tolerance: float) -> None:
        self.pair, self.tolerance, self.spectra = pair, tolerance, spectra(pair.tape)
        self.ours = {operation.key: operation for operation in pair.tape.operations}
        self.theirs = {operation.key: operation for operation in pair.other.operations}

    def explain(self, step: Step, gaps: Mapping[Pair, Gap]) -> Blame:
        """The blame for a step that has these errors on other grids."""
        operations = self.pair.operations(step)
        twins = self.pair.twin_operations([step.end], step.start)
        if any(op.is_untraced for op in operations):
            text = "It gets a tensor from code outside torch, with all the errors made up to there."
            return _blame(step.end.source, "unknown", text)
        for entry in (op for op in operations if op.name == INPUT):
            text = "It gets coordinates or a mask, which are another function on each grid."
            return _blame(next(iter(entry.outputs[0].readers), entry), "position", text)
        unmatched = [op for op in twins if op.key not in self.ours]
        unmatched += [op for op in operations if op.key not in self.theirs]
        if unmatched := [op for op in unmatched if op.name not in names.MOVES]:
            return _blame(unmatched[0], "unknown", "It runs on some grids and not on others.")
        with unless_it_fails():  # An experiment that the step cannot take shows nothing.
            found = self._by_name(operations) or self._position(step, operations)
            if found := found or self._by_experiment(step, operations, gaps):
                return found
        return _blame(_main(operations), "unknown", "No experiment on it explains the error.")

    def _by_name(self, operations: list[Operation]) -> Blame | None:
        """The blame for an operation that works in cells. On a spectrum, none does."""
        found = []
        for op in operations:
            if self.spectra & {*op.inputs, *op.outputs} or op.key not in self.theirs:
                continue
            before, after = self._sizes(op)
            by_value = any(index.from_input for index in op.inputs[1:])  # As in x[x > 0].
            is_slice = op.name in names.SLICES and before != after and not by_value
            is_strided = is_slice and any(
                getattr(leaf, "step", 1) not in (None, 1) for leaf in op.leaves
            )
            keeps_most = 2 * op.outputs[0].meta.numel() > op.inputs[0].meta.numel()
            if (
                names.is_resampler(op)
                or is_strided
                or (names.has_window(op) and _strides(before, after))
            ):
                found.append(
                    _blame(op, "resampling", "It changes the number of points, cell by cell.")
                )
            elif (
                names.has_window(op)
                or op.name in names.SHIFTS
                or (op.name == "pad" and before == after)
            ):
                found.append(
                    _blame(op, "stencil", "Its reach is fixed in cells, so it shrinks with them.")
                )
            elif is_slice and len(after) < len(before) and keeps_most:
                found.append(_blame(op, "fixed_grid", "It crops every grid to one size."))
            elif is_slice and op.outputs[0] not in self.pair.fields:
                found.append(
                    _blame(op, "stencil", "It picks points by their index, not their place.")
                )
            elif is_slice or (op.name in names.PADS and before != after):
                found.append(_blame(op, "padding", _PADS))
        # A padding may be the margin of a stencil, and a stencil the filter before a stride.
        order = "fixed_grid", "resampling", "stencil", "padding"
        return min(found, key=lambda blame: order.index(blame.cause.kind), default=None)

    def _sizes(self, operation: Operation) -> list[list[tuple[int, int]]]:
        """The sizes on both tapes of the grid axes of its largest input, and of its output."""
        twin = self.theirs[operation.key]
        inputs = zip(operation.inputs, twin.inputs, strict=False)
        ends = operation.outputs[0], twin.outputs[0]
        first = max(inputs, key=lambda p: (p[0].from_input, p[0].meta.numel()), default=ends)
        return [grid_sizes(*first), grid_sizes(*ends)]

    def _constants(self, operation: Operation) -> list[tuple[Value, Value]]:
        """Its inputs that follow the grid and not the model's input, each with its twin."""
        twin = self.theirs.get(operation.key, operation)
        return [
            (ours, theirs)
            for ours, theirs in zip(operation.inputs, twin.inputs, strict=False)
            if not ours.from_input and ours.meta.shape != theirs.meta.shape and _varies(theirs)
        ]

    def _maker(self, constant: Value, reader: Operation) -> Operation:
        """The first operation on the way to a twin's `constant` that follows the grid."""
        for operation in upstream([constant], constants=True):
            ours, [made, *_] = self.ours.get(operation.key), operation.outputs
            if (not ours or ours.outputs[0].meta.shape != made.meta.shape) and _varies(made):
                return reader if operation.name in (STORED, COORDINATES) else operation
        return reader

    def _position(self, step: Step, operations: list[Operation]) -> Blame | None:
        on_grid = any(self.pair.fields[value].frames for value in self.pair.inputs(step))
        for op in operations:
            # A matrix that acts on the grid's axes is a transform, not a field.
            if self.spectra.intersection(op.inputs) or (op.name in names.PRODUCTS and on_grid):
                continue
            for ours, theirs in self._constants(op):
                if not self._is_one_function(ours, theirs):
                    maker = self._maker(theirs, op)
                    if maker.name in names.SLICES:
                        text = "It crops a table with an entry for each point, so they move."
                        return _blame(maker, "fixed_grid", text)
                    text = "It makes a function of position that is another one on each grid."
                    return _blame(maker, "position", text)
        return None

    def _is_one_function(self, ours: Value, theirs: Value) -> bool:
        frame, other = self.pair.tape.frame, self.pair.other.frame
        with suppress(ValueError, RuntimeError):  # It need not be a function at all.
            layout = Layout.of(ours.meta, changed_axes(ours.meta.shape, theirs.meta.shape), None)
            sizes = layout.sizes(ours.meta), layout.sizes(theirs.meta)
            if len(layout.axes) == frame.dim:
                frame, other = frame.resized(sizes[0]), other.resized(sizes[1])
            elif sizes[0] != (math.prod(frame.shape),):
                axis = Frame((frame.axes[frame.shape.index(sizes[0][0])],))
                frame, other = axis, axis.resized(sizes[1])
            gap = gap_between(Field(theirs, layout, (frame, other)), stored(ours), stored(theirs))
            return gap.error < max(self.tolerance, TABLE_ACCURACY)
        return False

    def _by_experiment(
        self, step: Step, operations: list[Operation], gaps: Mapping[Pair, Gap]
    ) -> Blame | None:
        pair, main = self.pair, _main(operations)
        if len(operations) == 1 and main.name in names.ACTIVATIONS:
            return _blame(main, "pointwise", _POINTWISE)
        is_spectral = any(map(names.transformed_axes, operations))
        makers = [self._maker(twin, op) for op in operations for _, twin in self._constants(op)]
        if evidence := _parity(step, gaps, is_spectral):
            shifts = [op for op in operations if op.name == "fftshift"]
            return _blame(shifts[-1] if len(shifts) > 1 else main, "parity", evidence)
        if not is_spectral and (found := self._resizing(step, main)):
            return found
        if probes.needs_nyquist(pair, step):
            text = (
                "It weighs the Nyquist mode of an even grid differently, and is clean without it."
            )
            return _blame(main, "nyquist", text)
        if names.is_unbiased(main) and not pair.fields[step.end].frames:
            text = "It divides by one less than the number of points. Give it correction=0."
            return _blame(main, "scale", text)
        if factor := probes.scale_factor(pair, step):
            before, after = pair.tape.frame.resolution, pair.other.frame.resolution
            return _blame(
                next(iter(self._given_the_size(operations) or makers), main),
                "scale",
                f"Its output is {factor:.3g} times as large on {after} points as on {before}, "
                f"which is like n^{math.log(factor) / math.log(after / before):.2g}.",
            )
        if found := self._resizing(step, main):
            return found
        if probes.is_nonlinear(pair, step):
            if is_spectral or main.name in names.RECURRENT:
                return None
            return _blame(
                main, "pointwise", "It is nonlinear, so it makes high modes that fold back."
            )
        if main.name in names.OVERWRITES:
            return _blame(main, "stencil", "It overwrites points by their index, not their place.")
        if not pair.tape.frame.periodic and (is_spectral or main.name in names.PERIODIC):
            text = "It joins distant points as if the grid were periodic, which it is not."
            return _blame(main, "boundary", text)
        if is_spectral and makers:
            text = "Its filter is set in cycles per cell, so its reach shrinks with the cells."
            return _blame(makers[0], "stencil", text)
        return None

    def _given_the_size(self, operations: list[Operation]) -> list[Operation]:
        """The products and quotients with a Python number that follows the grid."""
        return [
            op
            for op in operations
            if op.name in ("mul", "div", "rmul", "truediv")
            and op.arguments(lambda value: None)
            != self.theirs[op.key].arguments(lambda value: None)
        ]

    def _resizing(self, step: Step, main: Operation) -> Blame | None:
        """The blame for a step whose output is on another grid than all its inputs."""
        fields = self.pair.fields
        end, grids = fields[step.end].frames, [fields[v].frames for v in self.pair.inputs(step)]
        if not end or end in grids or not (start := next(filter(None, grids), None)):
            return None
        margins = [
            [b - a for a, b in zip(before.shape, after.shape, strict=True)]
            for before, after in zip(start, end, strict=True)
        ]
        if margins[0] == margins[1]:
            return _blame(main, "padding", _PADS)
        text = (
            f"It changes the number of points, from {start[0].resolution} to {end[0].resolution}."
        )
        return _blame(main, "resampling", text)


_PADS = "It pads or crops in whole cells, so each grid gets another domain."
_POINTWISE = "It is a pointwise nonlinearity, whose high modes fold back."


def _main(operations: Sequence[Operation]) -> Operation:
    """The operation that stands for a step: its inverse FFT, its activation or its first work."""
    inverses = [op for op in operations if names.transformed_axes(op) < 0]
    bends = [op for op in operations if op.name in names.ACTIVATIONS | {"softmax"}]
    work = [op for op in operations if op.name not in names.MOVES | names.SLICES]
    return next(iter(inverses[::-1] or bends or work), operations[-1])


def _strides(before: list[tuple[int, int]], after: list[tuple[int, int]]) -> bool:
    """Whether a window moves by several cells, given the sizes of its grids on both tapes."""
    if len(before) == len(after):
        return growth(before) != growth(after)
    fewer, more = sorted(math.prod(size for _, size in sizes) for sizes in (before, after))
    return 2 * fewer <= more  # One of the grids is flattened.


def _varies(constant: Value) -> bool:
    values = stored(constant).to_dense().flatten()
    return bool((values != values[:1]).any())


def _parity(step: Step, gaps: Mapping[Pair, Gap], is_spectral: bool) -> str | None:
    """The evidence, if the error is large on the grids of one parity alone."""
    errors: tuple[list[float], list[float]] = [], []  # On the same parity, and on the other.
    for pair, gap in gaps.items():
        grids = [frames for v in pair.inputs(step) if (frames := pair.fields[v].frames)]
        if not grids:
            return None
        start, size = (frame.shape[-1] for frame in grids[0])
        if size != start:
            errors[(size - start) % 2].append(gap.error)
        ends = zip(grids[0], pair.fields[step.end].frames or (), strict=False)
        loses_a_point = any(a.shape[-1] % 2 and a.shape[-1] - 1 == b.shape[-1] for a, b in ends)
        if loses_a_point and step.end.source.name.startswith("irfft"):
            return "It follows the grid's parity: an odd grid loses its last point."
    # A spectrum that is moved by one mode is wrong at its edge on the grids of either parity.
    if not all(errors) or min(errors[1]) <= (2.5 if is_spectral else 100) * max(errors[0]):
        return None
    bad, good = ("even", "odd") if start % 2 else ("odd", "even")
    return (
        f"It follows the grid's parity: from {start} points, the error is {min(errors[1]):.2g} "
        f"or more on {bad} grids and at most {max(errors[0]):.1e} on {good} ones."
    )
