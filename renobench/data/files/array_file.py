"""The named arrays in a file, whatever its format. Files are only ever read."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import lru_cache
from operator import attrgetter
from pathlib import Path

import numpy as np

from renobench.data.files.array import Array, Dimension, Group, Index, member
from renobench.data.files.formats import open_root
from renobench.data.source import identity_of
from renobench.support.errors import UserError, one_line

_MAX_LISTED = 16
_SAMPLE_GROUP = re.compile(r"(?i)sample[_-]?\d+(?P<suffix>_.+)?|\d+")
_CONTENT_STATUS = attrgetter("st_ino", "st_size", "st_mtime_ns")  # A chmod changes none of these.


class ArrayFile:
    """A file's real arrays by name. Groups such as Sample_0, Sample_1, … appear as `*`.

    `stamp` changes whenever the values may have. With a `root`, nothing is read from `path`.
    """

    def __init__(self, path: Path, stamp: str, root: Group | None = None) -> None:
        self.path, self.stamp = path, stamp
        self._status = _CONTENT_STATUS(path.stat()) if root is None else None
        try:
            self.root, self._release = open_root(path) if root is None else (root, None)
            found = dict(self._arrays(self.root))
        except UserError:
            raise
        except Exception as error:  # Each format's reader has errors of its own.
            raise UserError(
                f"Cannot read {path}: it is damaged, or holds more than plain arrays "
                f"({one_line(error).partition('. ')[0]}). Save it again as arrays or tensors."
            ) from error
        self.arrays = {name: array for name, array in found.items() if _is_real(array)}
        self.unreal = [name for name, array in found.items() if array.dtype.kind in "cOV"]

    def __getitem__(self, name: str) -> Array:
        array = self.arrays.get(name.strip("/")) or member(self.root, name.strip("/"))
        if not (isinstance(array, Array) and _is_real(array)):
            star = " A * stands for groups named 0, 1, … or sample_0, sample_1, …"
            remedy = f"Name one of these.{star if '*' in name else ''}"
            raise self.unclear(f"There is no real array {name!r}", remedy)
        return array

    def variables(self) -> list[str]:
        """The names of the arrays that are not the coordinates of a dimension."""
        return [name for name, array in self.arrays.items() if not array.is_coordinate]

    def unclear(self, cause: str, remedy: str) -> UserError:
        """An error that lists what the file holds."""
        listing = [f"{name} {array.shape}" for name, array in self.arrays.items()]
        if len(listing) > _MAX_LISTED:
            listing[_MAX_LISTED:] = ["…"]
        if self.unreal:
            remedy += (
                f" Complex arrays, cells and records ({', '.join(self.unreal[:_MAX_LISTED])}) "
                "are not read: save their parts as real arrays."
            )
        holds = ", ".join(listing) or "no real arrays"
        return UserError(f"{cause}. {self.path} holds: {holds}. {remedy}")

    def require_unchanged(self) -> None:
        if self._status and _CONTENT_STATUS(self.path.stat()) != self._status:
            raise UserError(f"{self.path} has changed while in use. Start a new run.")

    def release(self) -> None:
        """Give up any lock on the file until the next read, so that its owner can write to it."""
        if self._release:
            self._release()

    def _arrays(self, group: Group, prefix: str = "") -> Iterator[tuple[str, Array]]:
        series = _sample_series(group)
        for pattern, names in series.items():
            samples = {prefix + name: g for name in names if isinstance(g := group[name], Mapping)}
            for name, first in self._arrays(next(iter(samples.values()))):
                yield f"{prefix}{pattern}/{name}", self._stacked(samples, name, first)
        stacked = {name for names in series.values() for name in names}
        for name in (name for name in group if name not in stacked):
            if isinstance(found := group[name], Mapping):
                yield from self._arrays(found, f"{prefix}{name}/")
            elif found is not None:
                yield prefix + name, found

    def _stacked(self, samples: Mapping[str, Group], name: str, first: Array) -> Array:
        """The array `name` of each sample's group, along a new first axis."""
        keys, labels = list(samples), first.labels()

        def is_like_first(array: Array) -> bool:
            pairs = zip(array.labels(), labels, strict=False)
            is_transposed = any(own and own != label and own in labels for own, label in pairs)
            return array.shape == first.shape and not is_transposed

        def of_sample(key: str) -> Array:
            if isinstance(array := member(samples[key], name), Array) and is_like_first(array):
                return array
            along = f" along {', '.join(labels)}" if all(labels) else ""
            raise UserError(
                f"{key} in {self.path} has no {name} of the shape {first.shape}{along}, "
                "as the first sample has. Mend or remove that sample."
            )

        def read(index: Index) -> np.ndarray:
            chosen, *rest = index if isinstance(index, tuple) else [index]
            return np.stack([of_sample(key)[tuple(rest)] for key in keys[chosen]])

        dimensions = (Dimension(), *first.dimensions) if first.dimensions else ()
        return Array((len(keys), *first.shape), first.dtype, read, dimensions, first.is_coordinate)


def open_file(path: Path | str) -> ArrayFile:
    """The arrays in a file, or in a zarr folder."""
    path = Path(path).absolute()
    if not path.exists():
        raise UserError(f"There is no file {path}. Check data.path and the other data paths.")
    is_zarr = any((path / name).exists() for name in ("zarr.json", ".zgroup", ".zarray"))
    if path.is_dir() and not is_zarr:
        raise UserError(f"{path} is a folder, but no zarr store. Name a file in it.")
    statuses = [part.stat() for part in [path, *sorted(path.rglob("*"))]]
    stamp = identity_of("stamp", [(*_CONTENT_STATUS(s), s.st_ctime_ns) for s in statuses])
    return _opened(path, stamp)


_opened = lru_cache(maxsize=8)(ArrayFile)


def natural_order(name: str) -> list[int | str]:
    """A sort key that puts Sample_2 before Sample_10."""
    return [int(part) if i % 2 else part.lower() for i, part in enumerate(re.split(r"(\d+)", name))]


def _sample_series(group: Group) -> dict[str, list[str]]:
    """The names of the groups that each hold a sample, under `*`, or `*_t_5` for Sample_0_t_5."""
    series = defaultdict(list)
    for match in filter(None, map(_SAMPLE_GROUP.fullmatch, sorted(group, key=natural_order))):
        series[f"*{match['suffix'] or ''}"].append(match[0])
    return {
        pattern: names
        for pattern, names in series.items()
        # Bare numbers that start higher, such as 64 and 128, are no samples.
        if isinstance(group[names[0]], Mapping) and not (names[0].isdigit() and int(names[0]) > 1)
    }


def _is_real(array: Array) -> bool:
    return array.dtype.kind in "biuf" and bool(array.shape)
