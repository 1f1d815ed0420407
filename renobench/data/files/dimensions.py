"""Named dimensions, as NetCDF has them, by which the axes of several arrays are matched."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from renobench.data.files.array import Dimension
from renobench.data.files.field import GRID_AXES, AxisName, Field
from renobench.data.files.grids import same_domain
from renobench.support.errors import UserError

_AUTOMATIC = re.compile(r"(phony_)?dim_\d+")


def matched(field: Field, references: Sequence[Field]) -> Field:
    """`field`, with each dimension on the axis that it has in the `references`.

    Names decide, then CF's `standard_name` and `axis`. The other dimensions take the remaining
    axes in order, except that several named axes of the grid must differ in size, which decides.
    """
    axes, unplaced = placed_axes(field, references)
    unplaced = [i for i in unplaced if axes[i] in GRID_AXES and _is_named(field, i)]
    for reference in references[-1:]:
        roles = {axes[i] for i in unplaced}
        theirs = [i for i, axis in enumerate(reference.axes) if axis in roles]
        if len(theirs) < 2 or not all(_is_named(reference, i) for i in theirs):
            continue
        by_size = [
            {each.array.shape[i]: i for i in places}
            for each, places in ((field, unplaced), (reference, theirs))
        ]
        if any(len(places) < len(unplaced) for places in by_size):
            raise UserError(
                f"Nothing tells how the dimensions {_described(field, unplaced)} match "
                f"{_described(reference, theirs)}. Give them the same names, or give their "
                "coordinates CF's attribute axis or standard_name."
            )
        for (_, own), (_, other) in zip(
            *(sorted(places.items()) for places in by_size), strict=True
        ):
            axes[own] = reference.axes[other]
    return replace(field, axes=axes)


def placed_axes(field: Field, references: Sequence[Field]) -> tuple[list[AxisName], list[int]]:
    """The field's axes by the labels of its dimensions, and the positions that no label decided."""
    free: list[AxisName] = list(field.axes)
    placed: dict[int, AxisName] = {}
    for key in ("name", "standard_name", "axis"):
        labels, roles = field.array.labels(key), {}
        for reference in references:
            known = reference.array.labels(key)
            # An automatic name tells only a position, unless one array has been transposed since.
            is_transposed = known != labels and sorted(known) == sorted(labels)
            for label, axis in zip(known, reference.axes, strict=True):
                if label and (is_transposed or not _AUTOMATIC.fullmatch(label)):
                    roles[label] = axis
        for position, label in enumerate(labels):
            if position not in placed and label in roles and roles[label] in free:
                placed[position] = free.pop(free.index(roles[label]))
    positions = range(len(field.axes))
    return [placed.get(i) or free.pop(0) for i in positions], [
        i for i in positions if i not in placed
    ]


def require_aligned(field: Field, reference: Field, same_points: bool) -> None:
    """Refuse coordinates that run against the reference's, or with `same_points` lie elsewhere."""
    ours, theirs = _coordinates(field), _coordinates(reference)
    for axis in ours.keys() & theirs.keys():
        (own, a), (other, b) = ours[axis], theirs[axis]
        is_reversed = (a[-1] > a[0]) != (b[-1] > b[0])
        is_same = own.name == other.name or "" != own.standard_name == other.standard_name
        if is_reversed or (same_points and is_same and not same_domain(a, b)):
            raise UserError(
                f"{own.name} runs from {a[0]:g} to {a[-1]:g} for {field.name} in "
                f"{field.file.path}, but from {b[0]:g} to {b[-1]:g} for {reference.name} in "
                f"{reference.file.path}. Save both on the same coordinates, or rename a dimension "
                "that is meant to differ."
            )


def coordinate_names(names: Sequence[str], field: Field, reference: Field) -> list[str]:
    """The `names` of the reference's coordinates, x first, as the file of `field` spells them."""
    roles = dict(zip(reference.array.labels(), reference.axes, strict=True))
    own = dict(zip(field.axes, field.array.labels(), strict=True))
    found = []
    for name, axis in zip(names, GRID_AXES, strict=False):
        if (role := roles.get(name.rpartition("/")[2], axis)) != axis:
            raise UserError(
                f"{name} is the axis {role} of {reference.name}, not {axis}. "
                "List data.coordinates in the order x, y, z."
            )
        is_renamed = name in roles and name not in field.file.arrays
        found.append(own.get(axis) or name if is_renamed else name)
    return found


def _is_named(field: Field, position: int) -> bool:
    name = field.array.labels()[position]
    return bool(name) and not _AUTOMATIC.fullmatch(name)


def _described(field: Field, positions: Sequence[int]) -> str:
    names = ", ".join(field.array.labels()[i] for i in positions)
    return f"({names}) of {field.name} in {field.file.path}"


def _coordinates(field: Field) -> dict[AxisName, tuple[Dimension, np.ndarray]]:
    """The dimension and positions of each grid axis. A dimension without positions stores zeros."""
    found = {
        axis: (dimension, line.whole())
        for axis, dimension in zip(field.axes, field.array.dimensions, strict=False)
        if axis in GRID_AXES and (line := dimension.coordinate)
        if line.dtype.kind in "iuf" and len(line.shape) == 1
    }
    return {axis: (d, x) for axis, (d, x) in found.items() if len(x) and np.ptp(x) > 0}
