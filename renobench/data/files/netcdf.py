"""What the stored numbers of a NetCDF variable stand for, by the CF conventions."""

from contextlib import suppress
from typing import Any

import h5py
import numpy as np

_ATTRIBUTES = {"scale_factor", "add_offset", "_Unsigned", "_FillValue", "missing_value"}
_ATTRIBUTES |= {"valid_min", "valid_max", "valid_range"}
# What the library stores for a masked or unwritten value, if the variable names nothing else.
_DEFAULT_FILLS = {"i2": 1 - 2**15, "i4": 1 - 2**31, "i8": 2 - 2**63, "f4": 15 * 2.0**119}
_DEFAULT_FILLS |= {"u2": 2**16 - 1, "u4": 2**32 - 1, "u8": 2**64 - 2, "f8": 15 * 2.0**119}


def unpacked(dataset: h5py.Dataset) -> h5py.Dataset | _Unpacked:
    """The `dataset` itself, unless its numbers need interpreting."""
    names = {*dataset.attrs}
    is_netcdf = "DIMENSION_LIST" in names and "_NCProperties" in dataset.file.attrs
    if dataset.dtype.kind not in "iuf" or not (is_netcdf or names & _ATTRIBUTES):
        return dataset
    stated = {name: np.ravel(dataset.attrs[name]) for name in names & _ATTRIBUTES}
    if is_netcdf and (fill := _DEFAULT_FILLS.get(dataset.dtype.str[1:])):
        stated.setdefault("_FillValue", np.array([fill], dataset.dtype))
    return _Unpacked(dataset, stated)


def scales_of(array: object) -> list[h5py.Dataset | None]:
    """For each axis, its dimension if it has one. Nothing for an array outside HDF5."""
    if isinstance(array, h5py.Dataset):
        return list(map(_scale, array.dims))
    return getattr(array, "scales", [])


def _scale(axis: Any) -> h5py.Dataset | None:
    with suppress(RuntimeError):  # A variable that h5py has copied out refers to nothing.
        if len(axis) and axis[0].is_scale:
            return axis[0]
    return None


def dimensions_of(array: object) -> list[str]:
    """For each axis, the name of its dimension, or "" unless that tells it from the others.

    Names come without their groups: train/ and test/ may each define their own lat and lon.
    """
    names = [((scale and scale.name) or "").rpartition("/")[2] for scale in scales_of(array)]
    return [name if names.count(name) == 1 else "" for name in names]


class _Unpacked:
    """Scaled and offset values, with NaN where they are missing."""

    def __init__(self, array: h5py.Dataset, stated: dict[str, np.ndarray]) -> None:
        self.array, self.shape, self.dtype = array, array.shape, array.dtype
        # The classic format has only signed integers, and marks those that stand for unsigned ones.
        is_unsigned = np.ravel(stated.get("_Unsigned", "")).astype(str)[0].lower() == "true"
        self.meant = np.dtype(self.dtype.str.replace("i", "u") if is_unsigned else self.dtype)
        # Adding −0.0 changes no number, not even the sign of a zero.
        self.scale, self.offset = stated.get("scale_factor", 1), stated.get("add_offset", -0.0)
        marks = {name: self._as_meant(numbers) for name, numbers in stated.items()}
        self.missing = [*marks.get("_FillValue", ()), *marks.get("missing_value", ())]
        # Fractional limits on stored integers are in the unpacked units, against the convention.
        kinds = "iuf" if self.dtype.kind == "f" else "iu"
        limits = {name: numbers for name, numbers in marks.items() if numbers.dtype.kind in kinds}
        self.low = limits.get("valid_min", limits.get("valid_range", [-np.inf]))[0]
        self.high = limits.get("valid_max", limits.get("valid_range", [np.inf]))[-1]

    @property
    def scales(self) -> list[h5py.Dataset | None]:
        return scales_of(self.array)

    def __getitem__(self, index: Any) -> np.ndarray:
        numbers = self.array[index].view(self.meant)
        is_missing = np.isin(numbers, self.missing) | (numbers < self.low) | (numbers > self.high)
        return np.where(is_missing, np.nan, numbers.astype(float) * self.scale + self.offset)

    def _as_meant(self, numbers: np.ndarray) -> np.ndarray:
        """A float64 −999.9 marks the nearest float32, and an unsigned byte's −1 marks 255."""
        is_own = numbers.dtype.str[1:] == self.dtype.str[1:]
        if is_own or numbers.dtype.kind == self.dtype.kind == "f":
            with np.errstate(over="ignore"):
                return numbers.astype(self.meant)
        return numbers
