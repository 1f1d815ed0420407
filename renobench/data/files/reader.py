"""What all readers share: the split, the training resolution, and the checks before training."""

import itertools
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import torch

from renobench.data.files.array_file import ArrayFile, open_file
from renobench.data.files.checking import checked_digest, require_open_ends
from renobench.data.files.contents import Contents, require_alike
from renobench.data.files.field import Field, LayoutError, grid_of
from renobench.data.files.selection import Selection, Survey, survey
from renobench.data.files.views import View
from renobench.data.source import Dataset, Layout, Source, is_as_fine, require_unchanged
from renobench.frames import Frame, Scattered
from renobench.measures.samples import Samples
from renobench.support.errors import UserError
from renobench.support.schema import Count
from renobench.support.terminal import say

_TEST_SHARE = 0.2
_PROBED_SAMPLES = 16

Paths = str | Path | list[str | Path] | None


@dataclass(frozen=True, kw_only=True)
class Reader(Source):
    """Pairs in files. A subclass says in `contents` which arrays of a file they are.

    Attributes:
        path: The file of the training set.
        test_path: A test file, or one for each resolution. Without one, the last samples test.
        frame: Where the values lie, for all axes or for each. It overrules what the file says.
        resolution: The size of a coarser grid to train on, which is reached by projection.
        n_train: How many of the first samples train. By default, all that do not test.
        n_test: How many samples test. By default, all of a test file, or else a fifth.
    """

    path: str | Path
    test_path: Paths = None
    frame: str | list[str] | None = None
    resolution: Count | None = None
    n_train: Count | None = None
    n_test: Count | None = None

    layout_remedy: ClassVar[str] = "Read it with data=file, which lets you name arrays and axes."

    def __post_init__(self) -> None:
        super().__post_init__()
        for key, value in vars(self).items():
            if key.endswith("path") and value:
                paths = [str(Path(path).expanduser().absolute()) for path in listed(value)]
                object.__setattr__(self, key, paths if isinstance(value, list) else paths[0])

    @abstractmethod
    def contents(self, file: ArrayFile) -> Contents:
        """The inputs, the targets and the frame of one file."""

    def input_contents(self, file: ArrayFile) -> Contents:
        """The same without the targets, which the file may lack."""
        return replace(self.contents(file), targets=())

    def own_test(self, file: ArrayFile) -> Contents | None:
        """The test set that a file holds beside a training set, if it has one."""
        return None

    def require_valid(self, contents: Contents) -> None:
        """Refuse contents that a subclass's settings do not fit."""

    def paths(self) -> tuple[Path, list[Path]]:
        """Where the training set is, and each test set."""
        return Path(self.path), [Path(path) for path in listed(self.test_path)]

    def files(self, path: Path) -> list[ArrayFile]:
        """The files that a path stands for. Their samples follow one another."""
        return [open_file(path)]

    def frame_for(self, fields: Sequence[Field], kind: str | Sequence[str]) -> Frame:
        """The fields' frame: the user's choice, or else of this `kind`."""
        frame = Frame.of(self.frame or kind, grid_of(fields))
        if any(isinstance(axis, Scattered) for axis in frame.axes):
            raise UserError(
                "Scattered points need their positions. Set data.frame=periodic or centres, and "
                "let data=file read the coordinates."
            )
        return frame

    def layout(self) -> Layout:
        inputs, targets = self._selections[0].views
        return Layout(self._training_frame(inputs.native), inputs.shape[1], targets.shape[1])

    def check(self, cache: Path) -> None:
        grids = Counter(test.frame.shape for test in self._selections[1:])
        for shape in (shape for shape, count in grids.items() if count > 1):
            raise UserError(
                f"Two files of data.test_path have the grid {shape}. "
                "Keep one, and test on the other with eval.test_path."
            )

    def test_count(self) -> int:
        return len(self._selections[1].numbers)

    def identity_now(self, cache: Path) -> str:
        return self._survey(cache).identity

    def open(self, cache: Path, device: torch.device) -> Dataset:
        found = self._survey(cache)
        for test, copies in zip(self._selections[1:], found.copies, strict=True):
            if len(copies) == len(test.numbers):
                raise UserError(
                    f"All {len(copies)} test samples in {test.path} are also training samples, "
                    "so none is left to test on. Name a file with other samples as the test set."
                )
        return self._dataset(found.identity, found.copies)

    def reopen(self, cache: Path, identity: str, device: torch.device) -> Dataset:
        found, name = self._survey(cache), identity.rpartition("-")[0]
        # A file may have been renamed, and a run may have been tested with the copies.
        today, with_copies = (
            f"{name}-{each.rpartition('-')[2]}" for each in (found.identity, found.with_copies)
        )
        if identity != with_copies:
            require_unchanged(self.path, today, identity)
        return self._dataset(today, found.copies)

    def inputs(self, cache: Path, device: torch.device) -> tuple[Samples, Frame]:
        view = self.inputs_in(self.paths()[0])
        frame = self._training_frame(view.native)
        return replace(view, frame=frame), frame

    def inputs_in(self, path: Path) -> View:
        """All the inputs in any file that is laid out like this one, on that file's own frame."""
        files = self._contents_at(path, self.input_contents)
        for other in files:
            require_alike(files[0], other, files[0].frame)
        view = Selection(files, range(sum(contents.count for contents in files))).views[0]
        require_open_ends(view)
        checked_digest(replace(view, numbers=view.numbers[:_PROBED_SAMPLES]))
        return view

    def tested_on(self, path: str, target_path: str | None = None) -> Reader:
        return replace(self, test_path=path, n_train=self._train_count)

    @property
    def _train_count(self) -> int:
        return len(self._selections[0].numbers)

    def _survey(self, cache: Path) -> Survey:
        frame = self.layout().frame
        tests = self._selections[1:]
        if not any(is_as_fine(test.frame, frame) for test in tests):
            raise UserError(
                f"The test data on {tests[-1].frame} is coarser than the training grid {frame}. "
                "Add a finer file to data.test_path, or lower data.resolution."
            )
        return survey(Path(self.path).stem, self._selections, frame, cache)

    def _dataset(self, identity: str, copies: Sequence[Sequence[int]]) -> Dataset:
        (train, *selections), frame = self._selections, self.layout().frame
        tests = []
        for test, places in zip(selections, copies, strict=True):
            if places:
                say(
                    f"Leaving out {len(places)} of the {len(test.numbers)} test samples in "
                    f"{test.path.name}, which are also training samples."
                )
            if len(places) < len(test.numbers):
                tests.append(test.without(places))
        tests.sort(key=lambda test: test.frame.shape)
        nearest = next((test.split(frame) for test in tests if is_as_fine(test.frame, frame)), None)
        truths = tuple(test.split(test.frame) for test in tests)
        return Dataset(identity, Path(self.path), train.split(frame), nearest, truths)

    def _contents_at(
        self, path: Path, read: Callable[[ArrayFile], Contents | None]
    ) -> list[Contents]:
        files = self.files(path)
        try:
            found = list(filter(None, map(read, files)))
            for contents in found:
                self.require_valid(contents)
        except LayoutError as error:
            raise error.file.unclear(str(error), self.layout_remedy) from None
        finally:
            for file in files:
                file.release()
        return found

    def _sets(self) -> list[list[Contents]]:
        """The files of the training set, and of each test set that is not a part of it."""
        path, test_paths = self.paths()
        train = self._contents_at(path, self.contents)
        tests = [
            self._contents_at(test_path, lambda file: self.own_test(file) or self.contents(file))
            for test_path in test_paths
        ]
        for own, other in itertools.product(train, itertools.chain(*tests)):
            if own.file.path.resolve() == other.file.path.resolve():
                raise UserError("data.test_path names the training file. Leave it out to split it.")
        if not tests and (own_test := self._contents_at(path, self.own_test)):
            tests = [own_test]
        for files in [train, *tests]:
            for other in files:
                require_alike(train[0], other, files[0].frame)
        return [train, *tests]

    @cached_property
    def _selections(self) -> list[Selection]:
        """The training set, and then each test set."""
        train, *tests = sets = self._sets()
        total, *counts = (sum(contents.count for contents in files) for files in sets)
        if tests:
            if (self.n_test or 0) > min(counts):
                raise UserError(f"A test file has only {min(counts)} samples. Lower data.n_test.")
            held_out, ranges = 0, [range(self.n_test or count) for count in counts]
        else:
            spare = total - (self.n_train or 0)
            held_out = self.n_test or max(min(round(_TEST_SHARE * total), spare), 1)
            tests, ranges = [train], [range(total - held_out, total)]
        n_train = self.n_train or max(total - held_out, 1)
        if n_train + held_out > total:
            raise train[0].file.unclear(
                f"{total} samples cannot give {n_train} for training and {held_out} for tests",
                "Lower data.n_train or data.n_test, or check which axis counts the samples.",
            )
        return [Selection(train, range(n_train)), *map(Selection, tests, ranges, strict=True)]

    def _training_frame(self, native: Frame) -> Frame:
        if self.resolution is not None and self.resolution > native.resolution:
            raise UserError(
                f"data.resolution={self.resolution} is finer than the file's {native}. "
                f"Choose {native.resolution} or less."
            )
        return native.at(self.resolution or native.resolution)


def listed(items: Paths | list[str]) -> list[str]:
    """None, one or several names or paths, as a list of strings."""
    return list(map(str, items if isinstance(items, list) else [items] if items else []))
