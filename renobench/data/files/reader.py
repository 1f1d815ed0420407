"""What all readers share: the split, the training resolution, and the checks before training."""

import hashlib
import operator
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from renobench import storage
from renobench.data.files.arrays import ArrayFile, open_file
from renobench.data.files.grids import axis_at, same_domain
from renobench.data.files.views import AxisName, Field, Times, View, grid_of, sample_count
from renobench.data.source import Dataset, Layout, Source, identity_of
from renobench.errors import UserError
from renobench.frames import Frame, Scattered, Space
from renobench.options import Count
from renobench.samples import Split, chunks
from renobench.terminal import progress, say

_TEST_SHARE = 0.2


@dataclass(frozen=True)
class Contents:
    """What a reader finds in one file."""

    inputs: Sequence[Field]
    targets: Sequence[Field]
    frame: Frame
    coordinates: Sequence[np.ndarray] = ()

    @property
    def count(self) -> int:
        return sample_count([*self.inputs, *self.targets])

    def located(self, file: ArrayFile, names: Sequence[str], keep_kind: bool) -> "Contents":
        """These contents with the frame that the coordinate arrays `names` show."""
        coordinates = []
        for name in names:  # Where each sample has its own, the first stands for all.
            leading = (slice(1),) * (sum(n > 1 for n in file[name].shape) > 1)
            whole = (slice(None),) * (len(file[name].shape) - len(leading))
            coordinates.append(np.ravel(file[name][leading + whole]).astype(float))
        if tuple(map(len, coordinates)) != self.frame.shape:
            raise file.unclear(
                f"The coordinates {', '.join(names)} do not fit the grid {self.frame.shape}",
                "Name the arrays and their axes with data=file.",
            )
        axes = (
            axis_at(points, axis.space is Space.FOURIER, axis.kind if keep_kind else None)
            for points, axis in zip(coordinates, self.frame.axes, strict=True)
        )
        return replace(self, frame=Frame(tuple(axes)), coordinates=coordinates)


@dataclass(frozen=True, kw_only=True)
class Reader(Source):
    path: str
    test_path: str | list[str] | None = None  # Without one, the last samples are the test set.
    frame: str | list[str] | None = None  # Overrules what the reader finds.
    input_time: Times = 0
    target_time: Times = -1
    resolution: Count | None = None  # The file's own, unless set.
    n_train: Count | None = None
    n_test: Count | None = None

    @abstractmethod
    def contents(self, file: ArrayFile) -> Contents: ...

    def files(self, path: Path) -> list[Path]:
        """The files that a path stands for. Their samples follow one another."""
        return [path]

    def paths(self) -> tuple[Path, list[Path]]:
        """Where the training set is, and each test set."""
        return Path(self.path), [Path(path) for path in listed(self.test_path)]

    def evolving(
        self, file: ArrayFile, names: Sequence[str], axes: Sequence[AxisName]
    ) -> tuple[list[Field], list[Field]]:
        """The same arrays at the input's time and at the target's."""
        return (
            [Field(file, name, axes, self.input_time) for name in names],
            [Field(file, name, axes, self.target_time) for name in names],
        )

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
        train = self._splits[0]
        return Layout(self._training_frame, train.input.shape[1], train.target.shape[1])

    def open(self, cache: Path, device: torch.device) -> Dataset:
        (train, *tests), frame = self._splits, self._training_frame
        usable = [test for test in tests if all(map(operator.ge, test.frame.shape, frame.shape))]
        test = min(usable, key=lambda split: split.frame.shape, default=None)
        if test is None:
            raise UserError(
                f"The test data on {tests[0].frame} is coarser than the training grid {frame}. "
                "Add a finer file to data.test_path, or lower data.resolution."
            )
        truths = tuple(split for split in tests if split.frame != frame)
        return Dataset(
            self._identity(cache), Path(self.path), _on(train, frame), _on(test, frame), truths
        )

    @cached_property
    def _sets(self) -> list[list[Contents]]:
        """The files of the training set, and of each test set."""
        train, tests = self.paths()
        sets = [[self.contents(open_file(f)) for f in self.files(path)] for path in [train, *tests]]
        first = sets[0][0]
        for files in sets:
            for other in files:
                _require_alike(first, other, files[0].frame)
        for own, other in (
            (own, other) for own in sets[0] for files in sets[1:] for other in files
        ):
            if own.inputs[0].file.path.samefile(other.inputs[0].file.path):
                raise UserError(
                    "data.test_path names the training file. Leave it out to split that."
                )
        if (
            set(map(str, first.inputs)) == set(map(str, first.targets))
            and first.inputs[0].file is first.targets[0].file
        ):
            raise first.inputs[0].file.unclear(
                f"The input and the target are both {first.inputs[0]}",
                "Choose other arrays, or other times with data.input_time and data.target_time.",
            )
        return sets

    @cached_property
    def _splits(self) -> list[Split]:
        """The training set and each test set, on their own frames."""
        train, *tests = self._sets
        total = sum(contents.count for contents in train)
        if tests:
            counts = [sum(contents.count for contents in files) for files in tests]
            n_test, held_back = self.n_test or 0, 0
            if n_test > min(counts):
                raise UserError(f"A test file has only {min(counts)} samples. Lower data.n_test.")
            ranges = [range(n_test or count) for count in counts]
        else:
            spare = total - (self.n_train or 0)
            held_back = self.n_test or max(min(round(_TEST_SHARE * total), spare), 1)
            tests, ranges = [train], [range(total - held_back, total)]
        n_train = self.n_train or max(total - held_back, 1)
        if n_train + held_back > total:
            raise (
                train[0]
                .inputs[0]
                .file.unclear(
                    f"{total} samples cannot give {n_train} for training and {held_back} for tests",
                    "Lower data.n_train or data.n_test, or check which axis counts the samples.",
                )
            )
        return [*map(_split, [train, *tests], [range(n_train), *ranges])]

    @cached_property
    def _training_frame(self) -> Frame:
        native = self._splits[0].frame
        if self.resolution is not None and self.resolution > native.resolution:
            raise UserError(
                f"data.resolution={self.resolution} is finer than the file's {native}. "
                f"Choose {native.resolution} or less."
            )
        return native.at(self.resolution or native.resolution)

    def _identity(self, cache: Path) -> str:
        """A hash of the chosen values. It is kept for as long as the files look untouched."""
        files = {f.file for s in self._sets for c in s for f in [*c.inputs, *c.targets]}
        stamps = sorted((str(file.path), file.stamp) for file in files)
        name = Path(self.path).stem
        note = (
            cache / f".{identity_of('checked', [type(self).__name__, asdict(self), stamps])}.json"
        )
        if not note.exists():
            first = self._sets[0][0]
            inputs, targets = (
                ", ".join(map(str, fields)) for fields in (first.inputs, first.targets)
            )
            say(f"Reading {inputs} → {targets} on the frame {first.frame}")
            frames = [
                frame.to_plain()
                for frame in (self._training_frame, *(s.frame for s in self._splits))
            ]
            identity = identity_of(name, [self._digest(name), frames])
            storage.make_folder(cache)
            storage.write_json(note, {"identity": identity})
        return storage.read_json(note, "identity")["identity"]

    def _digest(self, name: str) -> list[str]:
        """Read every chosen sample once, refusing any that is not finite."""
        digests = []
        with progress(f"Checking {name}", 2 * sum(map(len, self._splits))) as advance:
            for view in (view for split in self._splits for view in (split.input, split.target)):
                assert isinstance(view, View)
                digest = hashlib.sha256(repr(view.shape).encode())
                for part in chunks(len(view), view.shape[1:], scale=64):
                    values = view[part].numpy()
                    if not (finite := np.isfinite(values).reshape(len(values), -1).all(1)).all():
                        raise view.not_finite(part.start + int(finite.argmin()))
                    digest.update(values.data)
                    advance(len(values))
                digests.append(digest.hexdigest())
        return digests


def listed(paths: str | list[str] | None) -> list[str]:
    return [paths] if isinstance(paths, str) else paths or []


def _split(files: Sequence[Contents], numbers: range) -> Split:
    frame, counts = files[0].frame, [contents.count for contents in files]
    inputs = View([contents.inputs for contents in files], counts, numbers, frame, frame)
    return Split(inputs, replace(inputs, parts=[contents.targets for contents in files]), frame)


def _on(split: Split, frame: Frame) -> Split:
    assert isinstance(split.input, View) and isinstance(split.target, View)
    return Split(replace(split.input, frame=frame), replace(split.target, frame=frame), frame)


def _require_alike(first: Contents, other: Contents, frame: Frame) -> None:
    """Refuse a file that is not more of the same problem, on `frame`."""

    def facts(contents: Contents) -> dict[str, object]:
        return {
            "input channels": sum(field.channels for field in contents.inputs),
            "target channels": sum(field.channels for field in contents.targets),
            "function spaces": [str(space) for space in contents.frame.spaces],
        }

    found = [
        f"its {key} are {value}, not {facts(first)[key]}"
        for key, value in facts(other).items()
        if value != facts(first)[key]
    ]
    if other.frame != frame:
        found.append(f"it is on {other.frame}, not {frame}")
    if not found:
        if other.frame.shape != first.frame.at(other.frame.resolution).shape:
            found.append(f"its grid {other.frame} is not in proportion to {first.frame}")
        if not all(map(same_domain, first.coordinates, other.coordinates)):
            found.append("its coordinates cover another domain")
    if found:
        raise UserError(
            f"{other.inputs[0].file.path} does not match {first.inputs[0].file.path}: "
            f"{'; '.join(found)}. Use files of one problem."
        )
