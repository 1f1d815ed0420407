"""The HDF5 files in which generated data sets are cached."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np
import torch
from torch import Tensor

from renobench.frames import Frame
from renobench.measures.samples import Split
from renobench.support import storage
from renobench.support.errors import UserError, one_line
from renobench.support.hdf5 import new_hdf5


@dataclass(frozen=True)
class Group:
    """One split in a file: `count` pairs on `frame`, with so many input and target `channels`."""

    count: int
    channels: tuple[int, int]
    frame: Frame

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        arrays = zip(("input", "target"), self.channels, strict=True)
        return {name: (self.count, channels, *self.frame.shape) for name, channels in arrays}


@contextmanager
def new_file(
    path: Path, settings: Mapping[str, object], groups: Mapping[str, Group]
) -> Iterator[Callable[[str, slice, Tensor, Tensor], None]]:
    """Write `path` whole or not at all. Yields `store(group, samples, inputs, targets)`."""

    def store(group: str, samples: slice, inputs: Tensor, targets: Tensor) -> None:
        file[group]["input"][samples] = inputs.float().cpu().numpy()
        file[group]["target"][samples] = targets.float().cpu().numpy()
        check()

    with new_hdf5(path) as (file, check):
        file.attrs["settings"] = json.dumps(settings)
        for name, group in groups.items():
            for array, shape in group.shapes.items():
                # The checksums turn a damaged file into an error, not into wrong numbers.
                file.create_dataset(
                    f"{name}/{array}", shape, "f4", chunks=(1, *shape[1:]), fletcher32=True
                ).attrs["frame"] = group.frame.name
        yield store


def read_splits(path: Path, groups: Mapping[str, Group]) -> dict[str, Split]:
    """The `groups` of a file, whose samples are read as they are asked for."""
    try:
        file = h5py.File(path, "r", driver="stdio", locking=False)
        version = file.attrs["format_version"]
        is_whole = all(
            file[name][array].shape == shape
            for name, group in groups.items()
            for array, shape in group.shapes.items()
        )
    except (OSError, KeyError, RuntimeError) as error:
        raise _damaged(path, one_line(error)) from error
    storage.check_version(version, path)
    if not is_whole:
        raise _damaged(path, "an array has the wrong shape")
    return {
        name: Split(_Cached(file[name]["input"]), _Cached(file[name]["target"]), group.frame)
        for name, group in groups.items()
    }


class _Cached:
    """An array of a cache file, as `Samples`."""

    def __init__(self, array: h5py.Dataset) -> None:
        self.array, self.shape = array, array.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: slice | Iterable[int]) -> Tensor:
        try:
            if isinstance(index, slice):
                return torch.from_numpy(self.array[index])
            return torch.from_numpy(np.stack([self.array[int(i)] for i in index]))
        except (OSError, RuntimeError) as error:
            raise _damaged(Path(self.array.file.filename), one_line(error)) from error


def _damaged(path: Path, cause: str) -> UserError:
    return UserError(f"The data file {path} is damaged ({cause}). Delete it, and it is made again.")
