"""Generated data sets, cached as HDF5 under a name made from their settings."""

import json
import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, ClassVar

import h5py
import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from renobench.data.source import Dataset, Layout, Source, identity_of
from renobench.frames import Frame, change_frame
from renobench.kernels.chunks import chunks
from renobench.measures.samples import Split
from renobench.support import storage
from renobench.support.errors import UserError, one_line
from renobench.support.limits import require_disk, require_memory
from renobench.support.options import DEFAULT
from renobench.support.schema import Count, Dimension, Natural
from renobench.support.terminal import progress

_ARRAYS = ("input", "target")
_WORKING_BYTES_PER_VALUE = 200  # float64 fields, their spectra, and room to dealias


@dataclass(frozen=True, kw_only=True)
class Generator(Source):
    """A recipe for pairs of functions. The dataclass fields are its settings.

    Each sample has its own random stream, keyed by the seed, the split and its number. So it does
    not depend on how many others there are, and no test sample is a training sample.
    """

    n_train: Count = DEFAULT
    n_test: Natural = DEFAULT
    seed: Natural = DEFAULT

    exact: ClassVar[bool] = False  # Whether the stored frame holds the pairs whole.
    chunk_scale: ClassVar[int] = 1
    # Raise it when the same settings give other pairs, or a cached file may hold wrong ones.
    revision: ClassVar[int] = 0

    @abstractmethod
    def pairs(
        self, streams: Sequence[np.random.Generator], device: torch.device
    ) -> tuple[Tensor, Tensor]:
        """An input and a target for each random stream, on `truth_frame`."""

    def truth_frame(self) -> Frame:
        """Where `pairs` are made. If that is not the stored frame, the test pairs are kept too."""
        return self.layout().frame

    def open(self, cache: Path, device: torch.device) -> Dataset:
        path = self._path(cache)
        if not path.exists():
            with FileLock(storage.make_folder(cache) / f".{path.name}.lock"):
                if not path.exists():  # Another job may have made it while this one waited.
                    storage.remove_leftovers(path)
                    self._write(path, device)
        return self._read(path)

    def reopen(self, cache: Path, identity: str, device: torch.device) -> Dataset:
        if identity == self.identity_now(cache):
            return self.open(cache, device)
        if not (path := cache / f"{identity}.h5").exists():
            raise UserError(
                f"The run's data {path} is gone, and the {self.name} generator has changed since. "
                "Restore that file, name its folder with paths.data, or train a new run."
            )
        return self._read(path)

    def facts(self) -> dict[str, object]:
        """All that decides the pairs."""
        return asdict(self) | ({"revision": self.revision} if self.revision else {})

    def identity_now(self, cache: Path) -> str:
        return identity_of(self.name, self.facts())

    def _path(self, cache: Path) -> Path:
        return cache / f"{self.identity_now(cache)}.h5"

    def _groups(self) -> dict[str, tuple[int, Frame]]:
        """The sample count and the frame of each HDF5 group."""
        frame, truth = self.layout().frame, self.truth_frame()
        groups = {"train": (self.n_train, frame), "test": (self.n_test, frame)}
        if truth != frame:
            groups["truth"] = (self.n_test, truth)
        return {name: group for name, group in groups.items() if group[0]}

    def _shapes(self) -> dict[str, tuple[int, ...]]:
        layout: Layout = self.layout()
        return {
            f"{group}/{array}": (count, channels, *frame.shape)
            for group, (count, frame) in self._groups().items()
            for array, channels in zip(
                _ARRAYS, (layout.in_channels, layout.out_channels), strict=True
            )
        }

    def check(self, cache: Path) -> None:
        if self._path(cache).exists():
            return
        truth = self.truth_frame()
        size = _WORKING_BYTES_PER_VALUE * math.prod(truth.shape)
        require_memory(size, f"A sample on {truth}", "Lower data.resolution.")
        size = 4 * sum(map(math.prod, self._shapes().values()))
        require_disk(
            size,
            storage.make_folder(cache),
            "The data set",
            "Lower data.n_train, data.n_test or data.resolution.",
        )

    def _write(self, path: Path, device: torch.device) -> None:
        self.check(path.parent)
        name, groups, truth = self.name, self._groups(), self.truth_frame()
        with (
            storage.atomic(path) as temporary,
            h5py.File(temporary, "w", locking=False) as file,
            progress(f"Generating {name}", self.n_train + self.n_test) as advance,
        ):
            file.attrs["format_version"] = storage.FORMAT_VERSION
            file.attrs["settings"] = json.dumps({"name": name, **self.facts()})
            for key, shape in self._shapes().items():
                # The checksums turn a damaged file into an error, not into wrong numbers.
                file.create_dataset(key, shape, "f4", chunks=(1, *shape[1:]), fletcher32=True)
                file[key].attrs["frame"] = groups[key.split("/")[0]][1].name
            for stream, (count, homes) in enumerate(
                [(self.n_train, ["train"]), (self.n_test, ["test", "truth"])]
            ):
                for part in chunks(count, truth.shape, device.type, self.chunk_scale):
                    numbers = range(part.start, part.stop)
                    streams = [np.random.default_rng([i, stream, self.seed]) for i in numbers]
                    for array, values in zip(_ARRAYS, self.pairs(streams, device), strict=True):
                        if not values.float().isfinite().all():
                            raise UserError(f"The {name} {array}s blew up. Choose milder settings.")
                        for home in groups.keys() & homes:
                            stored = change_frame(values, truth, groups[home][1])
                            file[home][array][part] = stored.float().cpu().numpy()
                    advance(len(numbers))

    def _read(self, path: Path) -> Dataset:
        try:
            file = h5py.File(path, "r", locking=False)
            version = file.attrs["format_version"]
            whole = all(file[key].shape == shape for key, shape in self._shapes().items())
        except (OSError, KeyError, RuntimeError) as error:
            raise _damaged(path, one_line(error)) from error
        storage.check_version(version, path)
        if not whole:
            raise _damaged(path, "an array has the wrong shape")
        splits = {
            name: Split(_Cached(file[name]["input"]), _Cached(file[name]["target"]), frame)
            for name, (_, frame) in self._groups().items()
        }
        truths = (splits["truth"],) if "truth" in splits else ()
        return Dataset(path.stem, path, splits["train"], splits.get("test"), truths, self.exact)


@dataclass(frozen=True, kw_only=True)
class PeriodicGenerator(Generator):
    """One channel in and out, on a periodic grid that holds the inputs' bandlimit."""

    dim: Dimension = DEFAULT
    resolution: Count = DEFAULT
    bandlimit: Count = DEFAULT

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.resolution < 2 * self.bandlimit + 1:
            raise UserError(
                f"A grid of {self.resolution} points is too coarse for the bandlimit "
                f"{self.bandlimit}. Set data.resolution={2 * self.bandlimit + 1} or more, "
                f"or data.bandlimit={(self.resolution - 1) // 2} or less."
            )

    def layout(self) -> Layout:
        return Layout(Frame.of("periodic", [self.resolution] * self.dim), 1, 1)


class _Cached:
    """An array of a cache file, read as its samples are asked for."""

    def __init__(self, array: h5py.Dataset) -> None:
        self.array, self.shape = array, array.shape

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Tensor:
        try:
            if isinstance(index, slice):
                return torch.from_numpy(self.array[index])
            return torch.from_numpy(np.stack([self.array[int(i)] for i in index]))
        except (OSError, RuntimeError) as error:
            raise _damaged(Path(self.array.file.filename), one_line(error)) from error


def _damaged(path: Path, cause: str) -> UserError:
    return UserError(f"The data file {path} is damaged ({cause}). Delete it, and it is made again.")
