"""Each file format, as groups of arrays. No format may unpickle more than arrays."""

import struct
import zipfile
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

import h5py
import numpy as np
import torch

from renobench.data.files.array import Array, Group
from renobench.data.files.hdf5 import HDF5Group
from renobench.data.files.netcdf import open_netcdf, open_zarr
from renobench.support.errors import UserError

# What it takes to rebuild a NumPy array or number, and no more.
_NUMPY_PARTS: list = [
    np.ndarray,
    np.dtype,
    *(a.__reduce__()[0] for a in (np.empty(0), np.float64())),
    *(type(np.dtype(code)) for code in "?bhilBHILefd"),
]


def open_root(path: Path) -> tuple[Group, Callable[[], None] | None]:
    """The top group of a file and, if reading locks the file, what releases it."""
    if path.is_dir():
        return open_zarr(path), None
    if h5py.is_hdf5(path):
        # HDF5 shares a file among all who open it with one driver, and they must agree on locks.
        file = h5py.File(path, "r", driver="stdio", locking=False, rdcc_nbytes=2**26)
        if "_NCProperties" in file.attrs:
            with suppress(OSError):  # A NetCDF file that h5py has edited may be only HDF5 now.
                return open_netcdf(path, "netcdf4")
        return HDF5Group(file), None
    with path.open("rb") as start:
        magic = start.read(4)
    if magic.startswith(b"CDF"):
        # SciPy notices a file that is cut short, where the NetCDF library would read zeros.
        return open_netcdf(path, "netcdf4" if magic == b"CDF\x05" else "scipy")
    match path.suffix.lower():
        case ".npy":
            return {path.stem: _mapped(path)}, None
        case ".npz":
            return _npz(path), None
        case ".pt" | ".pth":
            with torch.serialization.safe_globals(_NUMPY_PARTS):
                content = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
        case ".mat":
            from scipy.io import loadmat

            content = loadmat(path)
        case _:
            raise UserError(
                f"{path} is not a whole HDF5, NetCDF, .npy, .npz, .pt or .mat file. "
                "Check the download, or save the arrays in one of these formats."
            )
    root = _member(content)
    return (root if isinstance(root, Mapping) else {path.stem: root}), None


def as_numpy(tensor: torch.Tensor) -> np.ndarray:
    return (tensor.float() if tensor.dtype == torch.bfloat16 else tensor).numpy(force=True)


def _member(content: object) -> Array | Group | None:
    """Arrays in memory, with dicts, lists and MATLAB's structs as their groups."""
    match content:
        case torch.Tensor():
            return Array.of(as_numpy(content))
        case np.ndarray() if content.dtype.names and content.size == 1:
            return _member(dict(zip(content.dtype.names, content.item(), strict=True)))
        case np.ndarray():
            return Array.of(content)
        case Mapping():
            return {str(key): _member(value) for key, value in content.items()}
        case list() | tuple():
            return _member(dict(enumerate(content)))
    return None


def _npz(path: Path) -> Group:
    arrays = {}
    with np.load(path, allow_pickle=False) as archive, path.open("rb") as file:
        if damaged := archive.zip.testzip():
            raise zipfile.BadZipFile(f"{damaged} has the wrong checksum")
        for name, entry in zip(archive.files, archive.zip.infolist(), strict=True):
            with suppress(ValueError):  # Pickled notes beside the arrays stay unread.
                if entry.compress_type == zipfile.ZIP_STORED:
                    # A zip entry's header ends with the lengths of the two fields that follow it.
                    file.seek(entry.header_offset + 26)
                    lengths = struct.unpack("<2H", file.read(4))
                    arrays[name] = _mapped(path, file.tell() + sum(lengths))
                else:
                    arrays[name] = Array.of(np.asarray(archive[name]))
    return arrays


def _mapped(path: Path, start: int = 0) -> Array:
    """The array that is stored in the .npy format from the byte `start` on."""
    with path.open("rb") as file:
        file.seek(start)
        is_first_version = np.lib.format.read_magic(file) == (1, 0)
        shape, is_fortran, dtype = (
            np.lib.format.read_array_header_1_0(file)
            if is_first_version
            else np.lib.format.read_array_header_2_0(file)
        )
        offset = file.tell()
    if dtype.hasobject:
        raise ValueError("it holds pickled objects")

    def mapping() -> np.ndarray:
        # A mapping that outlived its read would keep every page that it had touched in memory.
        return np.memmap(path, dtype, "r", offset, shape, "F" if is_fortran else "C")

    return Array(mapping().shape, dtype, lambda index: mapping()[index])
