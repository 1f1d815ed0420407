"""`data=file`: any arrays, with whatever their shapes leave in doubt said in the config."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from renobench.data.files.arrays import ArrayFile, open_file
from renobench.data.files.contents import Contents
from renobench.data.files.dimensions import matched, require_aligned, require_order
from renobench.data.files.reader import Paths, Reader, listed
from renobench.data.files.views import GRID_AXES, AxisName, Field
from renobench.frames import KINDS, Scattered
from renobench.support.errors import UserError
from renobench.support.options import option

_USUAL_NAMES = (
    ("x", "y"),
    ("input", "target"),
    ("inputs", "targets"),
    ("input", "output"),
    ("a", "u"),
)
_MAX_GUESSED_CHANNELS, _MIN_GUESSED_POINTS = 4, 8
_SPLIT = re.compile(r"(?:train|test)(?:ing)?", re.IGNORECASE)


@option("data", "file")
@dataclass(frozen=True, kw_only=True)
class File(Reader):
    input: str | list[str] | None = None  # Several arrays become channels.
    target: str | list[str] | None = None
    target_path: str | Path | None = None  # If the targets have a file of their own.
    test_target_path: Paths = None  # The same, for each of `test_path`.
    axes: list[AxisName] | None = None
    target_axes: list[AxisName] | None = None  # If they are not `axes`.
    coordinates: list[str] | None = None  # For each grid axis, the array with its positions.

    def contents(self, file: ArrayFile) -> Contents:
        other = self._target_file(file)
        return self._contents(file, other, *self._names(file, other))

    def tested_on(self, path: str, target_path: str | None = None) -> Reader:
        if self.target_path and not target_path:
            raise UserError("This run's targets have their own file. Add eval.test_target_path.")
        if target_path and not self.target_path:
            raise UserError("This run's targets lie with its inputs. Drop eval.test_target_path.")
        n_train = len(self._views[0][0])
        return replace(self, test_path=path, test_target_path=target_path, n_train=n_train)

    def own_test(self, file: ArrayFile) -> Contents | None:
        """The arrays with "test" in their names where the chosen ones have "train"."""
        other = self._target_file(file)
        inputs, targets = self._names(file, other)
        twins = _test_twins(file, inputs), _test_twins(other, targets)
        if all(twins) and not {*twins[0], *twins[1]} & {*inputs, *targets}:
            return self._contents(file, other, *twins)
        return None

    def _contents(
        self, file: ArrayFile, other: ArrayFile, inputs: list[str], targets: list[str]
    ) -> Contents:
        fields = (
            [self._input(file, name, self._leads[:1]) for name in inputs],
            [self._target(other, name, self._leads) for name in targets],
        )
        first, *others = *fields[0], *fields[1]
        require_aligned(first, self._leads[0], same_points=False)
        for field in others:
            require_aligned(field, first, same_points=True)
        require_order(first, self.coordinates or [])
        if self.frame is None:
            kinds = [kind for kind, axis in KINDS.items() if not issubclass(axis, Scattered)]
            raise file.unclear(
                "The file does not say where its values lie",
                "Add data.frame=periodic for periodic values at j/n. Non-periodic values take "
                "centres at (j+½)/n, nodes at j/(n−1), or open_nodes at j/n. "
                f"All frames: {', '.join(kinds)}.",
            )
        contents = Contents(*fields, self.frame_for([*fields[0], *fields[1]], self.frame))
        return (
            contents.located(file, self.coordinates, keep_kind=True)
            if self.coordinates
            else contents
        )

    @cached_property
    def _leads(self) -> tuple[Field, Field]:
        """The first training input and target, which the named dimensions of all others follow."""
        file = self.open_file(self.path)
        other = self._target_file(file)
        [input_name, *_], [target_name, *_] = self._names(file, other)
        first = self._input(file, input_name, [])
        if not self.target_axes:
            return first, self._target(other, target_name, [first])
        target = self._target(other, target_name, [])
        named = matched(target.array, target.axes, [first])
        if {a for a, b in zip(named, target.axes, strict=True) if a != b} - {"time", "channel"}:
            raise UserError(
                f"By the names of its dimensions, {target_name} lies beside {first} "
                f"with data.target_axes=[{','.join(named)}]. Write that, or rename them."
            )
        return first, target

    def _input(self, file: ArrayFile, name: str, leads: Sequence[Field]) -> Field:
        axes = _axes(file, name, self.axes, "axes")
        return Field(file, name, matched(file[name], axes, leads), self.input_time)

    def _target(self, file: ArrayFile, name: str, leads: Sequence[Field]) -> Field:
        axes = _axes(file, name, self.target_axes or self.axes, "target_axes")
        return Field(file, name, matched(file[name], axes, leads), self.target_time)

    def _target_file(self, file: ArrayFile) -> ArrayFile:
        if self.target_path is None:
            if self.test_target_path:
                raise UserError("data.test_target_path needs data.target_path. Add it.")
            return file
        inputs = [str(self.path), *listed(self.test_path)]
        targets = [str(self.target_path), *listed(self.test_target_path)]
        if len(inputs) != len(targets):
            raise UserError(
                "With data.target_path, each data.test_path needs a data.test_target_path."
            )
        return open_file(targets[list(map(Path, inputs)).index(file.path)])

    def _names(self, file: ArrayFile, other: ArrayFile) -> tuple[list[str], list[str]]:
        """The arrays that the user named, each file's only one, or a pair with the usual names."""
        pairs = [(folder + a, folder + b) for a, b in _USUAL_NAMES for folder in ("", "train/")]
        usual = [(a, b) for a, b in pairs if a in file.arrays and b in other.arrays]
        # Beside an array with more axes, x and y are likely to be its coordinates.
        most = max((len(array.shape) for array in other.arrays.values()), default=0)
        usual = [
            (a, b) for a, b in usual if max(len(file[a].shape), len(other[b].shape)) >= max(most, 2)
        ]
        names = []
        for side, (source, given) in enumerate([(file, self.input), (other, self.target)]):
            if given:
                names.append(listed(given))
            elif len(variables := source.variables()) == 1:
                names.append(variables)
            elif len(usual) == 1 and not (self.input or self.target):
                names.append([usual[0][side]])
            else:
                raise source.unclear(
                    "It is not clear which arrays to use", "Add data.input=NAME data.target=NAME."
                )
        return names[0], names[1]


def _test_twins(file: ArrayFile, names: list[str]) -> list[str]:
    """For all `names` or none: strain_test for strain_train, and X_Test for X_Training."""

    def is_twin(name: str, other: str) -> bool:
        same_stem = _SPLIT.split(name.strip("/")) == _SPLIT.split(other)
        return same_stem and other.lower().count("test") > name.lower().count("test")

    twins = [[other for other in file.arrays if is_twin(name, other)] for name in names]
    return [found[0] for found in twins] if all(twins) else []


def _axes(file: ArrayFile, name: str, given: list[AxisName] | None, key: str) -> list[AxisName]:
    shape = file[name].shape
    if given:
        if "sample" not in given:
            raise file.unclear(f"data.{key} names no sample axis", "Add one to the list.")
        # An array may lack the time or the channel axis of its partner, if it is clear which.
        options = [
            [a for a in given if a not in gone]
            for gone in ((), ("time",), ("channel",), ("time", "channel"))
        ]
        fitting = {tuple(axes) for axes in options if len(axes) == len(shape)}
        return list(fitting.pop()) if len(fitting) == 1 else given
    # Certain enough: samples, then a few channels or none, then a square grid.
    axes: list[AxisName] = ["sample"]
    for position, size in enumerate(shape[1:]):
        is_channel = size == 1 or (
            position == 0 and size <= _MAX_GUESSED_CHANNELS and len(shape) > 2
        )
        axes.append("channel" if is_channel else "x")
    grid = [size for size, axis in zip(shape, axes, strict=True) if axis == "x"]
    names = iter(GRID_AXES)
    if len(set(grid)) == 1 and len(grid) <= 3 and grid[0] >= _MIN_GUESSED_POINTS and shape[0] > 1:
        return [next(names) if axis == "x" else axis for axis in axes]
    example = ["sample", *GRID_AXES[: max(len(shape) - 2, 1)], "channel", "time"][
        : max(len(shape), 2)
    ]
    raise file.unclear(
        f"The shape {tuple(shape)} of {name} leaves its axes in doubt",
        "Name them with sample, time, channel, x, y and z, "
        f"as in data.{key}=[{','.join(example)}].",
    )
