"""What all readers share: the split, the training resolution, and the checks before training."""

import itertools
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Literal

import torch

from renobench.data.files.array_file import ArrayFile, open_file
from renobench.data.files.checking import checked_digest, require_open_ends
from renobench.data.files.contents import Contents, require_alike
from renobench.data.files.field import Field, LayoutError, grid_of
from renobench.data.files.selection import Selection, Selections, Survey, survey
from renobench.data.files.splitting import Splitter
from renobench.data.files.views import View
from renobench.data.source import Dataset, Layout, Source, is_as_fine, require_unchanged
from renobench.frames import Frame, Scattered
from renobench.measures.samples import Samples
from renobench.support.errors import UserError
from renobench.support.options import DEFAULT
from renobench.support.schema import Count, Natural
from renobench.support.terminal import say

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
        n_train: How many of the first samples train. By default, all that are not held out.
        n_val: How many samples validate: by default the publisher's, or a tenth of those that
            train. They come on top of `n_train` as far as the file has them. 0 for none.
        n_test: How many samples test. By default, all of a test file, or else a fifth.
        split: "ordered" takes the samples as they lie, and "random" shuffles them first.
        seed: That of the shuffle.
    """

    path: str | Path
    test_path: Paths = None
    frame: str | list[str] | None = None
    resolution: Count | None = None
    n_train: Count | None = None
    n_val: Natural | None = None
    n_test: Count | None = None
    split: Literal["ordered", "random"] = DEFAULT
    seed: Natural = DEFAULT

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

    def own_validation(self) -> list[Contents]:
        """The files of the publisher's validation set, if there is one."""
        return []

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
        inputs, targets = self._selections.train.views
        return Layout(self._training_frame(inputs.native), inputs.shape[1], targets.shape[1])

    def check(self, cache: Path) -> None:
        grids = Counter(test.frame.shape for test in self._selections.tests)
        for shape in (shape for shape, count in grids.items() if count > 1):
            raise UserError(
                f"Two files of data.test_path have the grid {shape}. "
                "Keep one, and test on the other with eval.test_path."
            )

    def has_validation(self) -> bool:
        return self._selections.val is not None

    def test_count(self) -> int:
        return len(self._selections.tests[0].numbers)

    def identity_now(self, cache: Path) -> str:
        return self._survey(cache).identity

    def open(self, cache: Path, device: torch.device) -> Dataset:
        found = self._survey(cache)
        for held_out, copies in zip(self._selections.held_out, found.copies, strict=True):
            if len(copies) < len(held_out.numbers):
                continue
            if held_out is self._selections.val:
                raise UserError(
                    f"All {len(copies)} validation samples in {held_out.path} are also training "
                    "samples. Remove the duplicates, or change data.n_val or data.split."
                )
            raise UserError(
                f"All {len(copies)} test samples in {held_out.path} are also training or "
                "validation samples, so none is left. Name a file with other samples for tests."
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
        files = self.contents_at(path, self.input_contents)
        for other in files:
            require_alike(files[0], other, files[0].frame)
        view = Selection(files, range(sum(contents.count for contents in files))).views[0]
        require_open_ends(view)
        checked_digest(replace(view, numbers=view.numbers[:_PROBED_SAMPLES]))
        return view

    def tested_on(self, path: str, target_path: str | None = None) -> Reader:
        train, val = self._selections.train, self._selections.val
        n_train, n_val = len(train.numbers), len(val.numbers) if val else 0
        return replace(self, n_train=n_train, n_val=n_val, test_path=path)

    def _survey(self, cache: Path) -> Survey:
        frame = self.layout().frame
        tests = self._selections.tests
        if not any(is_as_fine(test.frame, frame) for test in tests):
            raise UserError(
                f"The test data on {tests[-1].frame} is coarser than the training grid {frame}. "
                "Add a finer file to data.test_path, or lower data.resolution."
            )
        return survey(Path(self.path).stem, self._selections, frame, cache)

    def _dataset(self, identity: str, copies: Sequence[Sequence[int]]) -> Dataset:
        selections, frame = self._selections, self.layout().frame
        val, tests = None, []
        for chosen, places in zip(selections.held_out, copies, strict=True):
            is_val = chosen is selections.val
            if places:
                role, others = (
                    ("validation", "training") if is_val else ("test", "training or validation")
                )
                say(
                    f"Leaving out {len(places)} of the {len(chosen.numbers)} {role} samples in "
                    f"{chosen.path.name}, which are also {others} samples."
                )
            if is_val:
                val = chosen.without(places).split(frame)
            elif len(places) < len(chosen.numbers):
                tests.append(chosen.without(places))
        tests.sort(key=lambda test: test.frame.shape)
        nearest = next((test.split(frame) for test in tests if is_as_fine(test.frame, frame)), None)
        truths = tuple(test.split(test.frame) for test in tests)
        train = selections.train.split(frame)
        return Dataset(identity, Path(self.path), train, nearest, truths, val=val)

    def contents_at(
        self, path: Path, read: Callable[[ArrayFile], Contents | None]
    ) -> list[Contents]:
        """What `read` finds in each of the files that `path` stands for, checked."""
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

    @cached_property
    def _selections(self) -> Selections:
        path, test_paths = self.paths()
        train = self.contents_at(path, self.contents)
        tests = [
            self.contents_at(test_path, lambda file: self.own_test(file) or self.contents(file))
            for test_path in test_paths
        ]
        for own, other in itertools.product(train, itertools.chain(*tests)):
            if own.file.path.resolve() == other.file.path.resolve():
                raise UserError("data.test_path names the training file. Leave it out to split it.")
        if not tests and (own_test := self.contents_at(path, self.own_test)):
            tests = [own_test]
        for files in [train, *tests]:
            for other in files:
                require_alike(train[0], other, files[0].frame)
        val = [] if self.n_val == 0 else self.own_validation()
        for other in val:
            require_alike(train[0], other, train[0].frame)
        splitter = Splitter(self.n_train, self.n_val, self.n_test, self.split, self.seed)
        return splitter.select(train, val, tests)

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
