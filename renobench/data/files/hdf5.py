"""Plain HDF5 files, which include MATLAB's v7.3 and the NetCDF-4 of libraries before 2016."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import h5py
import numpy as np

from renobench.data.files.array import Array, Dimension, Group, Index
from renobench.data.files.netcdf import decoded, dimension_of


class HDF5Group(Mapping[str, "Array | Group | None"]):
    """A group whose members are opened only as they are asked for. `h5` is h5py's group."""

    def __init__(self, h5: h5py.Group, root: HDF5Group | None = None) -> None:
        self.h5, self._root = h5, self if root is None else root

    def __iter__(self) -> Iterator[str]:
        return (name for name in self.h5 if not name.startswith("#"))  # MATLAB's bookkeeping

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __getitem__(self, name: str) -> Array | Group | None:
        found = self.h5.get(name) if name else None
        if isinstance(found, h5py.Group):
            return HDF5Group(found, self._root)
        return self._root._array(found) if isinstance(found, h5py.Dataset) else None

    def _array(self, dataset: h5py.Dataset) -> Array:
        array, attributes = _values(dataset), set(dataset.attrs)
        if "MATLAB_class" in attributes or self.h5.filename.lower().endswith(".mat"):
            return _reversed(array)
        if "DIMENSION_LIST" in attributes:
            return replace(array, dimensions=tuple(map(self._dimension, dataset.dims)))
        return replace(array, is_coordinate="CLASS" in attributes and dataset.is_scale)

    def _dimension(self, scales: h5py._hl.dims.DimensionProxy) -> Dimension:
        with suppress(RuntimeError):  # A variable that h5py has copied out refers to nothing.
            if len(scales) and (name := self._scale_names.get(scale := scales[0])):
                return dimension_of(name, _values(scale), scale.attrs)
        return Dimension()

    @cached_property
    def _scale_names(self) -> dict[h5py.Dataset, str]:
        """Found in one walk, because HDF5 searches the whole file for the name of each."""
        names = {}

        def note(path: str, found: object) -> None:
            if isinstance(found, h5py.Dataset) and found.is_scale:
                names[found] = path.rpartition("/")[2]

        self.h5.visititems(note)
        return names


def _values(dataset: h5py.Dataset) -> Array:
    return decoded(Array(dataset.shape or (), dataset.dtype, dataset.__getitem__), dataset.attrs)


def _reversed(array: Array) -> Array:
    """The array with MATLAB's order of axes, which HDF5 stores back to front."""

    def read(index: Index) -> np.ndarray:
        return array[index[::-1] if isinstance(index, tuple) else index].T

    return Array(array.shape[::-1], array.dtype, read)
