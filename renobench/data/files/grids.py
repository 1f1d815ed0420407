"""From the coordinates in a file to the frame of its values."""

import math

import numpy as np

from renobench.frames import Axis, Space
from renobench.frames.kinds import make_axis
from renobench.frames.uneven import Chebyshev, ChebyshevExtrema, Uneven
from renobench.support.errors import UserError


def axis_at(coordinates: np.ndarray, periodic: bool, kind: str | None = None) -> Axis:
    """The axis whose values lie at `coordinates`. `kind` says which, if they are evenly spaced."""
    size, steps = len(coordinates), np.diff(coordinates)
    if size < 2 or not ((steps > 0).all() or (steps < 0).all()):
        raise UserError("The file's coordinates neither rise nor fall steadily. Sort the points.")
    unit = (coordinates - coordinates[0]) / (coordinates[-1] - coordinates[0])

    def lies_at(points: np.ndarray) -> bool:
        points = (points - points[0]) / (points[-1] - points[0])
        return bool(np.abs(unit - points).max() < max(0.02 * np.diff(points).min(), 1e-6))

    if lies_at(np.arange(size)):
        return make_axis(kind or _even_kind(coordinates, periodic), size)
    for axis in () if periodic else (Chebyshev(size), ChebyshevExtrema(size)):
        if lies_at(axis.points()):
            return axis
    # The domain is taken to reach half a mean spacing beyond the outer points.
    return Uneven.at((unit * (size - 1) + 0.5) / size, Space.FOURIER if periodic else Space.COSINE)


def _even_kind(coordinates: np.ndarray, periodic: bool) -> str:
    """The reading of evenly spaced points that gives the domain the roundest ends."""
    first, last = sorted([coordinates[0], coordinates[-1]])
    step = (last - first) / (len(coordinates) - 1)
    ends = {"centres": (first - step / 2, last + step / 2), "open_nodes": (first, last + step)}
    ends["nodes"] = (first, last)
    kind = min(ends, key=lambda name: sum(_digits(end, step) for end in ends[name]))
    return kind if not periodic else "periodic_centres" if kind == "centres" else "periodic"


def _digits(value: float, step: float) -> int:
    """How many decimals it takes to write `value`, or its ratio to π, well within a `step`."""
    for digits in range(8):
        for unit in (1, math.pi)[: 2 if digits < 2 else 1]:
            if abs(round(value / unit, digits) * unit - value) < 0.01 * step:
                return digits
    return 8


def same_domain(a: np.ndarray, b: np.ndarray) -> bool:
    """Whether two sets of coordinates cover one interval, to within the coarser one's spacing."""
    spacing = max(np.abs(np.diff(x)).max() for x in (a, b))
    return bool(max(abs(a[0] - b[0]), abs(a[-1] - b[-1])) <= 1.01 * spacing)
