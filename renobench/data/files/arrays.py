"""The named arrays in a file, whatever its format. Files are only ever read."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Protocol

import h5py
import numpy as np
import torch

from renobench.data.files.netcdf import dimensions_of, scales_of, unpacked
from renobench.support.errors import UserError, one_line

_MAX_LISTED = 16
# What it takes to rebuild a NumPy array or number, and no more.
_NUMPY_PARTS: list[Any] = [
    np.ndarray,
    np.dtype,
    *(a.__reduce__()[0] for a in (np.empty(0), np.float64())),
]
_NUMPY_PARTS += [type(np.dtype(code)) for code in "?bhilBHILefd"]


class Array(Protocol):
    """Takes a tuple with a slice for each axis."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, index: Any, /) -> np.ndarray: ...


class ArrayFile:
    """A file's numeric arrays by name. Groups such as Sample_0, Sample_1, … appear as `*`."""

    def __init__(self, path: Path, stamp: object, content: Any = None) -> None:
        self.content = content
        self.path, self.stamp = path, stamp
        self.hdf5: Any = None
        try:
            found = dict(self._arrays())
        except UserError:
            raise
        except Exception as error:  # Each format's reader has errors of its own.
            raise UserError(
                f"Cannot read {path}: it is damaged, or holds more than plain arrays "
                f"({one_line(error).partition('. ')[0]}). Save it again as arrays or tensors."
            ) from error
        self.arrays = {n: a for n, a in found.items() if a.dtype.kind in "biuf" and a.shape}
        self.unreal = [name for name, array in found.items() if array.dtype.kind in "cOV"]

    def __getitem__(self, name: str) -> Array:
        if name.strip("/") not in self.arrays:
            raise self.unclear(f"There is no real array {name!r}", "Name one of these.")
        return self.arrays[name.strip("/")]

    def variables(self) -> list[str]:
        """The arrays that are not NetCDF's dimensions."""
        members = self.hdf5 or {}
        return [name for name in self.arrays if not getattr(members.get(name), "is_scale", False)]

    def unclear(self, cause: str, remedy: str) -> UserError:
        """An error that shows what the file holds."""
        listed = [f"{name} {tuple(array.shape)}" for name, array in self.arrays.items()]
        shown = ", ".join(listed[:_MAX_LISTED]) + ", …" * (len(listed) > _MAX_LISTED)
        if self.unreal:
            remedy += (
                f" Complex arrays, cells and records ({', '.join(self.unreal[:_MAX_LISTED])}) "
                "are not read: save their parts as real arrays."
            )
        return UserError(f"{cause}. {self.path} holds: {shown or 'no real arrays'}. {remedy}")

    def require_unchanged(self) -> None:
        if self.content is None and _stamp(self.path) != self.stamp:
            raise UserError(f"{self.path} has changed while in use. Start a new run.")

    def _arrays(self) -> Iterator[tuple[str, Any]]:
        suffix = self.path.suffix.lower()
        if self.content is not None:
            yield from _members(self.content, "")
        elif h5py.is_hdf5(self.path):
            self.hdf5 = h5py.File(self.path, "r", locking=False, rdcc_nbytes=2**26)
            for name, array in _datasets(self.hdf5):
                from_matlab = suffix == ".mat" or "MATLAB_class" in getattr(array, "attrs", ())
                yield name, _Reversed(array) if from_matlab else array
        elif suffix == ".npy":
            yield self.path.stem, np.load(self.path, mmap_mode="r", allow_pickle=False)
        elif suffix == ".npz":
            with np.load(self.path, allow_pickle=False) as archive:
                for name in archive:
                    with suppress(ValueError):  # Pickled notes beside the arrays stay unread.
                        yield name, np.asarray(archive[name])
        elif suffix in (".pt", ".pth"):
            with torch.serialization.safe_globals(_NUMPY_PARTS):
                content = torch.load(self.path, map_location="cpu", weights_only=True)
            yield from ((name or self.path.stem, array) for name, array in _members(content, ""))
        elif suffix == ".mat":
            from scipy.io import loadmat

            yield from _members(loadmat(self.path), "")
        else:
            raise UserError(
                f"{self.path} is not a whole HDF5, NetCDF-4 (not 3), .npy, .npz, .pt or .mat file. "
                "Check the download, or save the arrays in one of these formats."
            )


def open_file(path: Path | str) -> ArrayFile:
    path = Path(path)
    if not path.is_file():
        raise UserError(f"There is no file {path}. Check data.path and the other data paths.")
    return _opened(path, _stamp(path))


_opened = lru_cache(maxsize=8)(ArrayFile)


def _stamp(path: Path) -> tuple[int, ...]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


def natural_order(name: str) -> list[Any]:
    """A sort key that puts Sample_2 before Sample_10."""
    return [int(part) if i % 2 else part.lower() for i, part in enumerate(re.split(r"(\d+)", name))]


def _datasets(group: h5py.Group, prefix: str = "") -> Iterator[tuple[str, Any]]:
    names = [name for name in group if not name.startswith("#")]  # MATLAB's bookkeeping
    numbered = [name for name in names if re.fullmatch(r"(?i)(sample[_-]?)?\d+", name)]
    numbered.sort(key=natural_order)
    # Bare numbers that start higher, such as 64 and 128, are no samples.
    counts_samples = numbered and not (numbered[0].isdigit() and int(numbered[0]) > 1)
    if counts_samples and isinstance(group[numbered[0]], h5py.Group):
        samples = [group[name] for name in numbered]
        for name, _ in _datasets(samples[0]):
            yield f"{prefix}*/{name}", _Stacked(samples, name)
        names = sorted(set(names) - set(numbered))
    for name in names:
        if isinstance(member := group.get(name), h5py.Group):
            yield from _datasets(member, f"{prefix}{name}/")
        elif isinstance(member, h5py.Dataset):
            yield prefix + name, unpacked(member)


def _members(content: Any, name: str) -> Iterator[tuple[str, np.ndarray]]:
    if isinstance(content, torch.Tensor):
        yield (
            name,
            (content.float() if content.dtype == torch.bfloat16 else content).numpy(force=True),
        )
    elif isinstance(content, np.ndarray) and content.dtype.names and content.size == 1:
        struct = dict(zip(content.dtype.names, content.item(), strict=True))  # MATLAB's
        yield from _members(struct, name)
    elif isinstance(content, np.ndarray):
        yield name, content
    elif isinstance(content, Mapping | list | tuple):
        for key, part in content.items() if isinstance(content, Mapping) else enumerate(content):
            yield from _members(part, f"{name}/{key}".lstrip("/"))


class _Reversed:
    """A MATLAB 7.3 array with MATLAB's order of axes, which HDF5 stores back to front."""

    def __init__(self, array: Array) -> None:
        self.array, self.shape, self.dtype = array, array.shape[::-1], array.dtype

    def __getitem__(self, index: Any) -> np.ndarray:
        return self.array[index[::-1]].T


class _Stacked:
    """One array from each sample's group, along a new first axis."""

    def __init__(self, groups: list[h5py.Group], name: str) -> None:
        self.groups, self.name = groups, name
        first = unpacked(groups[0][name])
        self.shape, self.dtype = (len(groups), *first.shape), first.dtype
        self.scales = [None, *scales_of(first)]
        self.names = dimensions_of(first)  # Once, because HDF5 searches the file for each.
        self.checked: set[str] = set()

    def __getitem__(self, index: Any) -> np.ndarray:
        return np.stack([self._of(group)[index[1:]] for group in self.groups[index[0]]])

    def _of(self, group: h5py.Group) -> Array:
        array = group.get(self.name)
        if array is None or array.shape != self.shape[1:] or self._is_transposed(array):
            along = f" along {', '.join(self.names)}" * all(self.names)
            raise UserError(
                f"{group.name} in {group.file.filename} has no {self.name} of the shape "
                f"{self.shape[1:]}{along}, as the first sample has. Mend or remove that sample."
            )
        return unpacked(array)

    def _is_transposed(self, array: h5py.Dataset) -> bool:
        """Whether a dimension of the first sample, or the group's own of its name, has moved."""
        if not any(self.names) or len(self.names) < 2 or array.name in self.checked:
            return False
        scales = scales_of(array)
        for place, (name, first) in enumerate(zip(self.names, self.scales[1:], strict=True)):
            others = filter(None, scales[:place] + scales[place + 1 :])
            if name and any(other in (first, array.parent.get(name)) for other in others):
                return True
        self.checked.add(array.name)
        return False
