"""The axes by their names."""

from renobench.frames.axes import Axis, Coefficients
from renobench.frames.uneven import Chebyshev, ChebyshevExtrema, Jittered, Scattered, Uneven
from renobench.frames.uniform import (
    CellAverage,
    Centres,
    Nodes,
    OpenNodes,
    Periodic,
    PeriodicCentres,
)
from renobench.support.errors import UserError

KINDS: dict[str, type[Axis]] = {
    axis.kind: axis
    for axis in (
        *(Periodic, PeriodicCentres, CellAverage, Coefficients),
        *(Centres, Nodes, OpenNodes, Chebyshev, ChebyshevExtrema, Jittered, Scattered, Uneven),
    )
}


def make_axis(kind: str, size: int, like: Axis | None = None) -> Axis:
    """An axis by its name. Uneven points fit the functions of `like`, or else periodic ones."""
    if kind not in KINDS:
        raise UserError(f"Unknown frame {kind!r}. Choose from: {', '.join(KINDS)}.")
    axis = KINDS[kind]
    if issubclass(axis, Scattered):
        return axis.like(like or Periodic(size), size)
    return axis(size)
