"""The named dimensions of NetCDF variables, by which the axes of several arrays are matched."""

import re
from collections.abc import Sequence

import numpy as np

from renobench.data.files.arrays import Array
from renobench.data.files.grids import same_domain
from renobench.data.files.netcdf import dimensions_of, scales_of, unpacked
from renobench.data.files.views import GRID_AXES, AxisName, Field
from renobench.support.errors import UserError

_AUTOMATIC = re.compile(r"(phony_)?dim_\d+")


def matched(array: Array, axes: Sequence[AxisName], leads: Sequence[Field]) -> list[AxisName]:
    """`axes`, with each dimension on its axis in the last of the `leads` to have it.

    The other dimensions take the remaining axes in order.
    """
    names = dimensions_of(array)
    roles: dict[str, AxisName] = {}
    for lead in leads:
        known = dimensions_of(lead.array)
        # An automatic name tells only a position, unless one array has been transposed since.
        is_transposed = known != names and sorted(known) == sorted(names)
        for name, axis in zip(known, lead.axes, strict=False):
            if name and (is_transposed or not _AUTOMATIC.fullmatch(name)):
                roles[name] = axis
    free, placed = list(axes), {}
    for position, name in enumerate(names if len(names) == len(axes) else ()):
        if name in roles and roles[name] in free:
            placed[position] = free.pop(free.index(roles[name]))
    return [placed.get(position) or free.pop(0) for position in range(len(axes))]


def require_aligned(field: Field, lead: Field, same_points: bool) -> None:
    """Refuse coordinates that run against the `lead`'s, or with `same_points` lie elsewhere."""
    ours, theirs = _coordinates(field), _coordinates(lead)
    for axis in ours.keys() & theirs.keys():
        (name, a), (lead_name, b) = ours[axis], theirs[axis]
        is_reversed = (a[-1] > a[0]) != (b[-1] > b[0])
        if is_reversed or (same_points and name == lead_name and not same_domain(a, b)):
            raise UserError(
                f"{name} runs from {a[0]:g} to {a[-1]:g} for {field.name} in {field.file.path}, "
                f"but from {b[0]:g} to {b[-1]:g} for {lead.name} in {lead.file.path}. "
                "Save both on the same coordinates, or rename a dimension that is meant to differ."
            )


def require_order(field: Field, coordinates: Sequence[str]) -> None:
    """Refuse a list of `coordinates` that puts a dimension of the `field` on another axis."""
    roles = dict(zip(dimensions_of(field.array), field.axes, strict=False))
    for name, axis in zip(coordinates, GRID_AXES, strict=False):
        if (role := roles.get(name.rpartition("/")[2], axis)) != axis:
            raise UserError(
                f"{name} is the axis {role} of {field.name}, not {axis}. "
                "List data.coordinates in the order x, y, z."
            )


def _coordinates(field: Field) -> dict[AxisName, tuple[str, np.ndarray]]:
    """The name and positions of each grid axis. A dimension without positions stores zeros."""
    axes = zip(field.axes, dimensions_of(field.array), scales_of(field.array), strict=False)
    found = {
        axis: (name, np.asarray(unpacked(scale)[:], float))
        for axis, name, scale in axes
        if axis in GRID_AXES and scale and scale.dtype.kind in "iuf" and scale.ndim == 1
    }
    return {axis: (name, x) for axis, (name, x) in found.items() if len(x) and np.ptp(x) > 0}
