"""An array in a file, whatever the format, and the groups in which arrays lie."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

type Index = slice | tuple[slice, ...]
type Group = Mapping[str, Array | Group | None]  # None stands for a member of any other kind.


@dataclass(frozen=True)
class Dimension:
    """What a file says of one axis of an array. What it does not say is empty."""

    name: str = ""  # Without its group: train/ and test/ may each define their own lat and lon.
    coordinate: Array | None = None
    standard_name: str = ""  # CF's, such as "longitude"
    axis: str = ""  # CF's X, Y, Z or T


@dataclass(frozen=True)
class Array:
    """Numbers that are read only as they are asked for, with a slice for each axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Index], np.ndarray]
    dimensions: tuple[Dimension, ...] = ()  # One for each axis, or none.
    is_coordinate: bool = False

    @classmethod
    def of(cls, values: np.ndarray) -> Array:
        return cls(values.shape, values.dtype, values.__getitem__)

    def __getitem__(self, index: Index) -> np.ndarray:
        return self.read(index)

    def whole(self) -> np.ndarray:
        """All the values, in float64."""
        return np.asarray(self.read((slice(None),) * len(self.shape)), float)

    def labels(self, key: str = "name") -> list[str]:
        """That attribute of each axis's dimension, or "" unless it tells the axis from the rest."""
        labels = [getattr(dimension, key) for dimension in self.dimensions]
        return [x if labels.count(x) == 1 else "" for x in labels] or [""] * len(self.shape)


def member(group: Group, path: str) -> Array | Group | None:
    """What lies at a `path` such as "train/x", if anything does."""
    name, _, rest = path.partition("/")
    found = group.get(name)
    if not rest:
        return found
    return member(found, rest) if isinstance(found, Mapping) else None
