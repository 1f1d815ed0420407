"""Generated data sets, cached as HDF5 under a name made from their settings."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch
from filelock import FileLock
from torch import Tensor

from renobench.data.cache import Group, new_file, read_splits
from renobench.data.source import Dataset, Layout, Source, identity_of
from renobench.frames import Frame, change_frame
from renobench.kernels.chunks import chunks
from renobench.measures.precision import full_precision
from renobench.support import storage
from renobench.support.code import module_hashes
from renobench.support.errors import UserError
from renobench.support.limits import require_disk, require_memory
from renobench.support.options import DEFAULT
from renobench.support.schema import Count, Dimension, Natural
from renobench.support.terminal import progress

_OPTIONAL_FACTS = ("code", "revision", "n_val")  # At zero, they are no part of the identity.
_WORKING_BYTES_PER_VALUE = 200  # float64 fields, their spectra, and room to dealias


@dataclass(frozen=True, kw_only=True)
class Generator(Source):
    """A recipe for pairs of functions. The dataclass fields are its settings.

    Each sample has its own random stream, keyed by the seed, the split and its number. So it does
    not depend on how many others there are, and no sample is in two splits.
    """

    n_train: Count = DEFAULT
    n_val: Natural = DEFAULT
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

    def coarsened(self, inputs: Tensor, targets: Tensor, frame: Frame) -> tuple[Tensor, Tensor]:
        """Pairs from `truth_frame` as they are stored on `frame`."""
        truth = self.truth_frame()
        return change_frame(inputs, truth, frame), change_frame(targets, truth, frame)

    def verify(self, inputs: Tensor, targets: Tensor) -> None:
        """Refuse settings that give wrong pairs, by a costly check of the first few."""

    def open(self, cache: Path, device: torch.device) -> Dataset:
        path = self._path(cache)
        if not path.exists():
            lock = storage.make_folder(cache) / f".{path.name}.lock"
            with FileLock(lock), ExitStack() as stack:
                stack.callback(lock.unlink, missing_ok=True)  # filelock's waiters then try anew.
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
        code = module_hashes([type(self).__module__])  # Ours have their revision instead.
        facts = asdict(self) | {"revision": self.revision, "code": code}
        return {key: value for key, value in facts.items() if value or key not in _OPTIONAL_FACTS}

    def has_validation(self) -> bool:
        return self.n_val > 0

    def identity_now(self, cache: Path) -> str:
        return identity_of(self.name, self.facts())

    def _path(self, cache: Path) -> Path:
        return cache / f"{self.identity_now(cache)}.h5"

    def _groups(self) -> dict[str, Group]:
        layout, truth = self.layout(), self.truth_frame()
        counts = {"train": self.n_train, "val": self.n_val, "test": self.n_test}
        sets = {name: (count, layout.frame) for name, count in counts.items()}
        if truth != layout.frame:
            sets["truth"] = (self.n_test, truth)
        channels = layout.in_channels, layout.out_channels
        return {name: Group(n, channels, frame) for name, (n, frame) in sets.items() if n}

    def check(self, cache: Path) -> None:
        if self._path(cache).exists():
            return
        truth = self.truth_frame()
        size = _WORKING_BYTES_PER_VALUE * math.prod(truth.shape)
        require_memory(size, f"A sample on {truth}", "Choose coarser grids.")
        size = 4 * sum(
            math.prod(s) for group in self._groups().values() for s in group.shapes.values()
        )
        require_disk(
            size,
            storage.make_folder(cache),
            "The data set",
            "Lower data.n_train, data.n_val, data.n_test or data.resolution.",
        )

    def _write(self, path: Path, device: torch.device) -> None:
        self.check(path.parent)
        groups, settings = self._groups(), {"name": self.name, **self.facts()}
        with (
            new_file(path, settings, groups) as store,
            progress(f"Generating {self.name}", self.n_train + self.n_val + self.n_test) as advance,
            full_precision(),
        ):
            splits = (
                (self.n_train, ["train"]),
                (self.n_test, ["test", "truth"]),
                (self.n_val, ["val"]),
            )
            for split, (count, names) in enumerate(splits):
                for part in chunks(count, self.truth_frame().shape, device.type, self.chunk_scale):
                    numbers = range(part.start, part.stop)
                    streams = [np.random.default_rng([i, split, self.seed]) for i in numbers]
                    pairs = self.pairs(streams, device)
                    if not all(values.float().isfinite().all() for values in pairs):
                        raise UserError(f"The {self.name} pairs blew up. Choose milder settings.")
                    if part.start == 0:
                        self.verify(*pairs)
                    for name in groups.keys() & names:
                        store(name, part, *self.coarsened(*pairs, groups[name].frame))
                    advance(len(numbers))

    def _read(self, path: Path) -> Dataset:
        splits = read_splits(path, self._groups())
        truths = (splits["truth"],) if "truth" in splits else ()
        train, val, test = splits["train"], splits.get("val"), splits.get("test")
        return Dataset(path.stem, path, train, test, truths, self.exact, val)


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


@dataclass(frozen=True, kw_only=True)
class RefinedGenerator(Generator):
    """Pairs that a solver makes on a finer grid, of `truth_resolution`, than the stored one."""

    truth_resolution: Count = DEFAULT

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.truth_resolution <= (resolution := self.layout().frame.resolution):
            raise UserError(
                f"The solver's grid of {self.truth_resolution} points must be finer than the "
                f"stored one. Set data.truth_resolution={2 * resolution}."
            )

    def truth_frame(self) -> Frame:
        return self.layout().frame.at(self.truth_resolution)
