"""What all readers share: the split, the training resolution, and the checks before training."""

import itertools
import operator
from abc import abstractmethod
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch

import renobench
from renobench.data.files.arrays import ArrayFile, open_file
from renobench.data.files.checking import checked_digests, require_open_ends
from renobench.data.files.contents import Contents, require_alike
from renobench.data.files.views import Field, Times, View, grid_of
from renobench.data.source import Dataset, Layout, Source, identity_of
from renobench.frames import Frame, Scattered
from renobench.measures.samples import Split
from renobench.support import storage
from renobench.support.errors import UserError
from renobench.support.options import DEFAULT
from renobench.support.schema import Count
from renobench.support.terminal import say

_TEST_SHARE = 0.2

Paths = str | Path | list[str | Path] | None


@dataclass(frozen=True, kw_only=True)
class Reader(Source):
    path: str | Path
    test_path: Paths = None  # Without one, the last samples are the test set.
    frame: str | list[str] | None = None  # Overrules what the reader finds.
    input_time: Times = DEFAULT
    target_time: Times = DEFAULT
    resolution: Count | None = None  # The file's own, unless set.
    n_train: Count | None = None
    n_test: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, value in vars(self).items():
            if key.endswith("path") and value:
                paths = [str(Path(path).expanduser().absolute()) for path in listed(value)]
                object.__setattr__(self, key, paths if isinstance(value, list) else paths[0])

    def open_file(self, path: str | Path) -> ArrayFile:
        return open_file(path)

    def reopen(self, cache: Path, identity: str, device: torch.device) -> Dataset:
        dataset = self.open(cache, device)
        if dataset.identity[-10:] != identity[-10:]:
            dataset.require_identity(identity)
        return replace(dataset, identity=identity)

    def inputs(self, cache: Path, device: torch.device) -> tuple[View, Frame]:
        view, frame = self._views[0][0], self._training_frame
        return replace(view, numbers=range(sum(view.counts)), frame=frame), frame

    def tested_on(self, path: str, target_path: str | None = None) -> Reader:
        return replace(self, test_path=path, n_train=len(self._views[0][0]))

    @abstractmethod
    def contents(self, file: ArrayFile) -> Contents: ...

    def files(self, path: Path) -> list[Path]:
        """The files that a path stands for. Their samples follow one another."""
        return [path]

    def paths(self) -> tuple[Path, list[Path]]:
        """Where the training set is, and each test set."""
        return Path(self.path), [Path(path) for path in listed(self.test_path)]

    def own_test(self, file: ArrayFile) -> Contents | None:
        """The test set that a file holds beside a training set, if it has one."""
        return None

    def frame_for(self, fields: Sequence[Field], kind: str | Sequence[str]) -> Frame:
        """The fields' frame: the user's choice, or else of this `kind`."""
        frame = Frame.of(self.frame or kind, grid_of(fields))
        if any(isinstance(axis, Scattered) for axis in frame.axes):
            raise UserError(
                "Scattered points need their positions. Use data=file with data.coordinates=[…] "
                "and data.frame=periodic or centres."
            )
        return frame

    def layout(self) -> Layout:
        inputs, targets = self._views[0]
        return Layout(self._training_frame, inputs.shape[1], targets.shape[1])

    def open(self, cache: Path, device: torch.device) -> Dataset:
        (train, *tests), frame = self._views, self._training_frame
        tests.sort(key=lambda pair: pair[0].native.shape)
        usable = (
            test
            for test in tests
            if all(map(operator.ge, test[0].native.shape, frame.shape, strict=True))
        )
        if (test := next(usable, None)) is None:
            raise UserError(
                f"The test data on {tests[-1][0].native} is coarser than the training grid {frame}."
                " Add a finer file to data.test_path, or lower data.resolution."
            )
        truths = tuple(_split(pair, pair[0].native) for pair in tests)
        splits = _split(train, frame), _split(test, frame)
        return Dataset(self.identity_now(cache), Path(self.path), *splits, truths)

    @cached_property
    def _sets(self) -> list[list[Contents]]:
        """The files of the training set, and of each test set."""
        path, test_paths = self.paths()
        train = [self.contents(self.open_file(file)) for file in self.files(path)]
        tests = [
            [self.own_test(file) or self.contents(file) for file in map(open_file, self.files(p))]
            for p in test_paths
        ]
        sets, first = [train, *tests], train[0]
        if not tests and (own_test := self.own_test(first.file)):
            sets.append([own_test])
        for key, time, unset, fields in (
            ("input_time", self.input_time, (0, None), first.inputs),
            ("target_time", self.target_time, (-1,), first.targets),
        ):
            if time not in unset and not any("time" in field.axes for field in fields):
                raise first.file.unclear(
                    f"data.{key} is set, but {fields[0]} has no time axis", "Name one in data.axes."
                )
        for files in sets:
            for other in files:
                require_alike(first, other, files[0].frame)
        for own, other in itertools.product(train, itertools.chain(*tests)):
            if own.file.path.samefile(other.file.path):
                raise UserError("data.test_path names the training file. Leave it out to split it.")
        if first.targets[0].file is first.file and {*map(str, first.inputs)} == {
            *map(str, first.targets)
        }:
            raise first.file.unclear(
                f"The input and the target are both {first.inputs[0]}",
                "Choose other arrays, or other times with data.input_time and data.target_time.",
            )
        return sets

    @cached_property
    def _views(self) -> list[tuple[View, View]]:
        """The inputs and targets of the training set and of each test set, on their own frames."""
        train, *tests = self._sets
        total, *counts = (sum(contents.count for contents in files) for files in self._sets)
        if tests:
            if (self.n_test or 0) > min(counts):
                raise UserError(f"A test file has only {min(counts)} samples. Lower data.n_test.")
            held_back, ranges = 0, [range(self.n_test or count) for count in counts]
        else:
            spare = total - (self.n_train or 0)
            held_back = self.n_test or max(min(round(_TEST_SHARE * total), spare), 1)
            tests, ranges = [train], [range(total - held_back, total)]
        n_train = self.n_train or max(total - held_back, 1)
        if n_train + held_back > total:
            raise train[0].file.unclear(
                f"{total} samples cannot give {n_train} for training and {held_back} for tests",
                "Lower data.n_train or data.n_test, or check which axis counts the samples.",
            )
        return [*map(_views_of, [train, *tests], [range(n_train), *ranges], strict=True)]

    @cached_property
    def _training_frame(self) -> Frame:
        native = self._sets[0][0].frame
        if self.resolution is not None and self.resolution > native.resolution:
            raise UserError(
                f"data.resolution={self.resolution} is finer than the file's {native}. "
                f"Choose {native.resolution} or less."
            )
        return native.at(self.resolution or native.resolution)

    def check(self, cache: Path) -> None:
        grids = Counter(inputs.native.shape for inputs, _ in self._views[1:])
        for shape in (shape for shape, count in grids.items() if count > 1):
            raise UserError(
                f"Two files of data.test_path have the grid {shape}. "
                "Keep one, and test on the other with eval.test_path."
            )

    def test_count(self) -> int:
        return len(self._views[1][0])

    def identity_now(self, cache: Path) -> str:
        """A hash of the chosen values. It is kept for as long as the files look untouched."""
        views = list(itertools.chain(*self._views))
        files = {field.file for view in views for fields in view.parts for field in fields}
        stamps = sorted((str(file.path), file.stamp) for file in files)
        facts = renobench.__version__, repr(self), stamps
        note, name = cache / f".{identity_of('checked', facts)}.json", Path(self.path).stem
        if not note.exists():
            for number, (pair, found) in enumerate(zip(self._views, itertools.cycle(self._sets))):
                role, chosen = "Testing" if number else "Training", pair[0].numbers
                say(f"{role} on samples {chosen[0]} to {chosen[-1]} of {found[0]}")
                require_open_ends(*pair)
            frames = [f.to_plain() for f in (self._training_frame, *(v.native for v in views))]
            identity = identity_of(name, [checked_digests(name, views), frames])
            storage.make_folder(cache)
            storage.write_json(note, {"identity": identity})
        return storage.read_json(note, "identity")["identity"]


def listed(items: Paths | list[str]) -> list[str]:
    """None, one or several names or paths, as a list of strings."""
    return list(map(str, items if isinstance(items, list) else [items] if items else []))


def _views_of(files: Sequence[Contents], numbers: range) -> tuple[View, View]:
    frame, counts = files[0].frame, [contents.count for contents in files]
    inputs = View([contents.inputs for contents in files], counts, numbers, frame, frame)
    return inputs, replace(inputs, parts=[contents.targets for contents in files])


def _split(views: tuple[View, View], frame: Frame) -> Split:
    return Split(replace(views[0], frame=frame), replace(views[1], frame=frame), frame)
