"""The arguments of a user's call: which are functions on the grid, and each on any other grid."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from renobench.diagnostics.coordinates import CONVENTIONS, Coordinate, find_coordinate
from renobench.diagnostics.layout import Layout, Shape, find_grid
from renobench.frames import Frame
from renobench.frames.arguments import as_tensor, whole_numbers
from renobench.measures.precision import is_values
from renobench.measures.round_off import COORDINATE_ACCURACY
from renobench.support.errors import UserError

ROLES = ("field", "constant", "coordinates", *CONVENTIONS)

type Name = int | str  # An argument's index, or its keyword.


@dataclass(frozen=True)
class Argument:
    """One leaf of the call's arguments."""

    name: str
    value: Any
    layout: Layout | None = None  # None if it is passed on.
    along: Shape = ()  # The axes of the frame on which it lies.
    coordinates: Mapping[int, Coordinate] = field(default_factory=dict)  # By channel.
    field_channels: Shape = ()
    per_sample: bool = False  # Whether it is passed on in the same batches as the fields.

    def frame_in(self, frame: Frame) -> Frame:
        return Frame(tuple(frame.axes[axis] for axis in self.along))

    def on(self, fields: Tensor, frame: Frame) -> Tensor:
        """The argument on `frame`, given its `field_channels` there as (batch, channel, *grid)."""
        assert self.layout
        own = self.frame_in(frame)
        fields = fields if self.layout.batched else fields[:1]
        values = fields
        if self.coordinates:
            count = len(self.coordinates) + len(self.field_channels)
            values = fields.new_empty(len(fields), count, *own.shape)
            for channel, coordinate in self.coordinates.items():
                values[:, channel] = coordinate.on(own)
            if self.field_channels:
                values[:, self.field_channels] = fields
        tensor = self.layout.from_channels(values)
        return tensor if is_values(self.value) else tensor.round().to(self.value.dtype)

    def describe(self, frame: Frame) -> str:
        if self.layout is None:
            return "passed on, an entry for each sample" if self.per_sample else "passed on"
        layout = self.layout.describe(self.frame_in(frame).shape)
        formulas = " and ".join(dict.fromkeys(map(str, self.coordinates.values())))
        if not self.field_channels:
            return f"coordinates {layout}, made anew as {formulas}"
        text = f"a {'complex ' if self.layout.is_complex else ''}field {layout}, resampled"
        if self.coordinates:
            return f"{text}; its channels {[*self.coordinates]} are coordinates, {formulas}"
        return text if is_values(self.value) else f"{text} and rounded"


@dataclass(frozen=True)
class Arguments:
    """A call's arguments. `values` packs their fields in one tensor, and `on` unpacks it."""

    leaves: tuple[Argument, ...]
    structure: pytree.TreeSpec
    frame: Frame
    samples: int
    channels_last: bool

    @property
    def first_field(self) -> Argument:
        return next(leaf for leaf in self.leaves if leaf.field_channels)

    def values(self) -> Tensor:
        """The fields as real (sample, channel, *grid).

        If something is passed on for each sample, a last channel holds the sample's number. So
        any batch of these values, on any frame, tells which entries go with it.
        """
        parts = []
        for leaf in self.leaves:
            if leaf.layout and leaf.field_channels:
                values = leaf.layout.to_channels(leaf.value.detach(), self.frame.shape)
                values = values[:, leaf.field_channels] if leaf.coordinates else values
                values = values if values.is_floating_point() else values.float()
                parts.append(values.expand(self.samples, -1, *self.frame.shape))
        if any(leaf.per_sample for leaf in self.leaves):
            numbers = torch.arange(self.samples).view(-1, *[1] * (1 + self.frame.dim))
            parts.append(numbers.to(parts[0]).expand_as(parts[0][:, :1]))
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]

    def leaves_on(self, values: Tensor, frame: Frame) -> list[Any]:
        """The leaves of the call for a batch of `values` on `frame`, in their precision."""
        leaves, start = [], 0
        for leaf in self.leaves:
            value, stop = leaf.value, start + len(leaf.field_channels)
            if leaf.layout:
                value = leaf.on(values[:, start:stop], frame)
            elif isinstance(value, Tensor):
                if leaf.per_sample:
                    numbers = values[:, -1].flatten(1).mean(1).round().long()
                    value = value[numbers.to(value.device)]
                # A copy, because the model may overwrite it.
                dtype = values.dtype if value.is_floating_point() else value.dtype
                value = value.detach().to(values.device, dtype, copy=True)
            leaves.append(value)
            start = stop
        return leaves

    def on(self, values: Tensor, frame: Frame) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """The positional and keyword arguments for a batch of `values` on `frame`."""
        return pytree.tree_unflatten(self.leaves_on(values, frame), self.structure)

    def of_first_sample(self) -> Arguments:
        """The arguments with what the first sample is passed, so that `values` are fields alone."""
        leaves = (
            replace(leaf, value=leaf.value[:1], per_sample=False) if leaf.per_sample else leaf
            for leaf in self.leaves
        )
        return replace(self, leaves=tuple(leaves))

    def measures_of_the_grid(self) -> list[str]:
        """The names of the arguments that may be the grid's size or spacing, or a cell's volume."""
        shapes = self.frame.shape, [max(n - 1, 1) for n in self.frame.shape]
        cells = [length / n for length in (1, 2 * math.pi) for shape in shapes for n in shape]
        known = [*self.frame.shape, *cells, *(1 / math.prod(shape) for shape in shapes)]
        return [
            leaf.name
            for leaf in self.leaves
            if isinstance(leaf.value, Real | Tensor) and not leaf.coordinates
            if (value := torch.as_tensor(leaf.value)).layout is torch.strided and value.numel()
            if any(((value / number - 1).abs() < COORDINATE_ACCURACY).all() for number in known)
        ]

    def describe(self) -> dict[str, str]:
        """How each argument is read, by its name."""
        return {leaf.name: leaf.describe(self.frame) for leaf in self.leaves}


def split_call(inputs: Any, kwargs: Mapping[str, Any] | None) -> tuple[tuple[Any, ...], dict]:
    """A tuple is the positional arguments, and anything else is the only one."""
    if not isinstance(kwargs, Mapping | None):
        raise UserError(f"kwargs must be a dict of keywords, not a {type(kwargs).__name__}.")
    if not isinstance(inputs, tuple):
        inputs = (inputs if isinstance(inputs, Mapping) else as_tensor(inputs),)
    return inputs, dict(kwargs or {})


def require_tolerance(tolerance: object) -> None:
    if not (isinstance(tolerance, Real) and 0 < float(tolerance) < math.inf):
        raise UserError(f"The tolerance must be a positive number, such as 1e-5, not {tolerance}.")


def grid_of(call: object, channels_last: bool) -> Shape:
    """The grid of the first tensor in `call` that has a batch, channels and a grid."""
    tensors = [leaf for leaf in pytree.tree_leaves(call) if isinstance(leaf, Tensor | np.ndarray)]
    shapes = [tuple(tensor.shape) for tensor in tensors]
    shape = next((shape for shape in shapes if len(shape) >= 3), max(shapes, key=len, default=()))
    if not 3 <= len(shape) <= 5 or 0 in shape:
        layout = "(batch, *grid, channel)" if channels_last else "(batch, channel, *grid)"
        raise UserError(
            f"The inputs must be {layout} with 1 to 3 grid axes, not of shape {shape}. "
            "For any other layout, give the grid's shape as grid=."
        )
    grid = shape[1:-1] if channels_last else shape[2:]
    if len(grid) == 3:  # So short an axis beside a plane holds time steps or channels.
        short = min(4, sorted(grid)[1] // 4)
        grid = grid[1:] if grid[0] <= short else grid
        grid = grid[:2] if channels_last and grid[-1] <= short else grid
    ends_in_channels = 2 * shape[-1] < min(shape[1:-1]) and (len(shape) > 3 or shape[-1] <= 4)
    if min(grid) < 2 or (ends_in_channels and not channels_last):
        raise UserError(
            f"The shape {shape} would have the unlikely grid {grid}. Give channels_last if the "
            "channels come last, or else the grid's shape as grid=, also for a flattened one."
        )
    return grid


def read_arguments(
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    frame: Frame,
    channels_last: bool = False,
    read: Mapping[Name, str] | None = None,
) -> Arguments:
    """Find the fields and coordinates on `frame` among the arguments of a call.

    A tensor is on the grid if it has the frame's shape on neighbouring axes, or its points on one
    axis. `read` overrules what is found: it gives one of `ROLES` by an index or a keyword.
    """
    paths, structure = pytree.tree_flatten_with_path((tuple(args), dict(kwargs)))
    roles = {str(name): role for name, role in (read or {}).items()}
    leaves = []
    for (_, key, *inner), value in paths:
        outer = str(key.idx if isinstance(key, pytree.SequenceKey) else key.key)  # type: ignore
        name = outer + pytree.keystr(tuple(inner))
        if outer in roles:
            roles.setdefault(name, roles[outer])
        leaves.append(Argument(name, as_tensor(value) if isinstance(value, np.ndarray) else value))
    _check(read or {}, [*map(str, range(len(args))), *kwargs, *(leaf.name for leaf in leaves)])

    axes = {
        leaf.name: find_grid(leaf.value.shape, frame.shape, channels_last)
        for leaf in leaves
        if isinstance(leaf.value, Tensor) and roles.get(leaf.name) != "constant"
    }
    batches = [leaf.value.shape for leaf in leaves if min(axes.get(leaf.name) or [0]) > 0]
    samples = max(batches, key=lambda shape: (len(shape), shape[0]), default=[1])[0]

    def reading(leaf: Argument, role: str | None) -> Argument:
        if leaf.name not in axes:
            return leaf
        return _read(leaf, axes[leaf.name], frame, samples, role)

    found = [reading(leaf, roles.get(leaf.name)) for leaf in leaves]
    if not any(leaf.field_channels for leaf in found):  # The input itself may be a ramp.
        found = [
            reading(leaf, roles.get(leaf.name, "field" if axes.get(leaf.name) else None))
            for leaf in leaves
        ]
    if not samples or not any(leaf.field_channels for leaf in found):
        shapes = [tuple(leaf.value.shape) for leaf in leaves if leaf.name in axes]
        raise UserError(f"No argument is a field on {frame}: the shapes are {shapes}. Check grid=.")
    return Arguments(tuple(found), structure, frame, samples, channels_last)


def as_grid(grid: int | Sequence[int]) -> Shape:
    sizes = tuple(whole_numbers(grid, "sizes of the grid"))
    if len(sizes) > 3 or min(sizes) < 2:
        raise UserError(f"The grid must have 1 to 3 axes of two points or more, not {grid}.")
    return sizes


def _check(read: Mapping[Name, str], names: list[str]) -> None:
    for name, role in read.items():
        if str(name) not in names:
            known = ", ".join(dict.fromkeys(names))
            raise UserError(f"read names the argument {name!r}, but the call has only: {known}.")
        if role not in ROLES:
            raise UserError(
                f"Cannot read an argument as {role!r}. Choose from: {', '.join(ROLES)}."
            )


def _read(leaf: Argument, axes: Shape, frame: Frame, samples: int, role: str | None) -> Argument:
    tensor = leaf.value
    if axes and not tensor.isfinite().all():
        raise UserError("The inputs hold NaN or infinite values. Remove those samples.")
    whole = tuple(range(frame.dim))
    if role != "field" and not tensor.is_complex():
        places = [(axes, whole)] if axes else _vectors(tensor, frame, samples)
        # A stack of coordinates may be as long as the batch, so it is tried both ways.
        for (place, along), count in itertools.product(places, (samples, None)):
            layout = Layout.of(tensor, place, count)
            found = _with_coordinates(replace(leaf, layout=layout, along=along), frame, role)
            is_mixed = axes and role is None and count and found.coordinates
            if is_mixed or not found.field_channels:
                return found
    if axes and role in (None, "field"):
        layout = Layout.of(tensor, axes, samples)
        channels = layout.to_channels(tensor, frame.shape).shape[1]
        return replace(leaf, layout=layout, along=whole, field_channels=tuple(range(channels)))
    if role:
        what = "a field" if role == "field" else "evenly spaced coordinates"
        raise UserError(
            f"Argument {leaf.name}, of shape {tuple(tensor.shape)}, is not {what} on {frame}. "
            "Check read= and grid=."
        )
    return replace(leaf, per_sample=tensor.shape[:1] == (samples,))


def _vectors(tensor: Tensor, frame: Frame, samples: int) -> list[tuple[Shape, Shape]]:
    """Where `tensor` may hold the coordinates of one axis alone: its own axis, and the frame's."""
    return [
        ((axis,), (frame.shape.index(size),))
        for axis, size in enumerate(tensor.shape)
        if size in frame.shape and tensor.numel() in (size, size * samples)
        if tensor.shape != (samples,)
    ]


def _with_coordinates(leaf: Argument, frame: Frame, role: str | None) -> Argument:
    assert leaf.layout
    own, convention = leaf.frame_in(frame), role if role in CONVENTIONS else None
    channels = leaf.layout.to_channels(leaf.value.detach(), own.shape).unbind(1)
    found = [
        find_coordinate(values, own, convention) if own.is_grid else None for values in channels
    ]
    return replace(
        leaf,
        coordinates={channel: coordinate for channel, coordinate in enumerate(found) if coordinate},
        field_channels=tuple(channel for channel, coordinate in enumerate(found) if not coordinate),
    )
