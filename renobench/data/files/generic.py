"""`data=file`: any arrays, with whatever their shapes leave in doubt said in the config."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from renobench.data.files.array_file import ArrayFile, open_file
from renobench.data.files.contents import Contents
from renobench.data.files.dimensions import coordinate_names, matched, placed_axes, require_aligned
from renobench.data.files.field import GRID_AXES, AxisName, Field
from renobench.data.files.reader import Paths, Reader, listed
from renobench.data.files.trajectories import TrajectoryReader
from renobench.frames import KINDS, Scattered
from renobench.support.errors import UserError
from renobench.support.options import option

_USUAL_PAIRS = [
    (group + a, group + b)
    for group in ("", "train/")
    for a, b in map(str.split, ["x y", "input target", "inputs targets", "input output", "a u"])
]
_MAX_GUESSED_CHANNELS, _MIN_GUESSED_POINTS = 4, 8
_SPLIT = re.compile(r"(?:train|test)(?:ing)?|val(?:id(?:ation)?)?", re.IGNORECASE)


@option("data", "file")
@dataclass(frozen=True, kw_only=True)
class File(TrajectoryReader):
    """Arrays in an HDF5, NetCDF, zarr, .npy, .npz, .pt or .mat file. `frame` is required.

    Attributes:
        input: The name of an array, or several that become channels. Usual names are found.
        target: The same for the targets.
        target_path: The file of the targets, if they have one of their own.
        test_target_path: The same, for each of `test_path`.
        axes: The role of each axis, out of sample, time, channel, x, y and z.
        target_axes: Those of the targets, if they are not `axes`.
        coordinates: For each axis of the grid, the array with its positions.
    """

    input: str | list[str] | None = None
    target: str | list[str] | None = None
    target_path: str | Path | None = None
    test_target_path: Paths = None
    axes: list[AxisName] | None = None
    target_axes: list[AxisName] | None = None
    coordinates: list[str] | None = None

    layout_remedy = (
        "Check data.input, data.target and data.coordinates, and name each axis once in data.axes "
        "or data.target_axes, using x before y."
    )

    def contents(self, file: ArrayFile) -> Contents:
        other = self._target_file(file)
        return self._pairs(file, other, *self._names(file, other))

    def input_contents(self, file: ArrayFile) -> Contents:
        def inputs_of(file: ArrayFile) -> list[Field]:
            given = None if file.path.suffix == ".npy" else self.input  # Its array has no name.
            return [self._input(file, name) for name in _chosen(file, given, _usual_inputs(file))]

        # Named dimensions follow those of the training file, for as long as that is at hand.
        fields, own = inputs_of(file), Path(self.path)
        first = inputs_of(self.files(own)[0])[0] if own.exists() and own != file.path else fields[0]
        return self._contents([matched(field, [first]) for field in fields], [], first)

    def tested_on(self, path: str, target_path: str | None = None) -> Reader:
        if self.target_path and not target_path:
            raise UserError("This run's targets have their own file. Add eval.test_target_path.")
        if target_path and not self.target_path:
            raise UserError("This run's targets lie with its inputs. Drop eval.test_target_path.")
        source = super().tested_on(path)
        assert isinstance(source, File)
        return replace(source, test_target_path=target_path)

    def own_test(self, file: ArrayFile) -> Contents | None:
        return self._own_split(file, "test")

    def own_validation(self) -> list[Contents]:
        return self.contents_at(Path(self.path), lambda file: self._own_split(file, "val"))

    def _own_split(self, file: ArrayFile, split: str) -> Contents | None:
        """The arrays with `split` in their names where the chosen ones have "train"."""
        other = self._target_file(file)
        inputs, targets = self._names(file, other)
        names = _split_names(file, inputs, split), _split_names(other, targets, split)
        if all(names) and not {*names[0], *names[1]} & {*inputs, *targets}:
            return self._pairs(file, other, *names)
        return None

    def _pairs(
        self, file: ArrayFile, other: ArrayFile, inputs: list[str], targets: list[str]
    ) -> Contents:
        references = self._references
        return self._contents(
            [matched(self._input(file, name), references[:1]) for name in inputs],
            [matched(self._target(other, name), references) for name in targets],
            references[0],
        )

    def _contents(self, inputs: list[Field], targets: list[Field], reference: Field) -> Contents:
        first, *others = *inputs, *targets
        file = first.file
        require_aligned(first, reference, same_points=False)
        for field in others:
            require_aligned(field, first, same_points=True)
        coordinates = coordinate_names(self.coordinates or [], first, reference)
        if self.frame is None:
            kinds = [kind for kind, axis in KINDS.items() if not issubclass(axis, Scattered)]
            raise file.unclear(
                "The file does not say where its values lie",
                "Add data.frame=periodic for periodic values at j/n. Non-periodic values take "
                "centres at (j+½)/n, nodes at j/(n−1), or open_nodes at j/n. "
                f"All frames: {', '.join(kinds)}.",
            )
        contents = Contents(inputs, targets, self.frame_for(inputs + targets, self.frame))
        return contents.located(file, coordinates, keep_kind=True) if coordinates else contents

    @cached_property
    def _references(self) -> tuple[Field, Field]:
        """The first training input and target, which the named dimensions of all others follow."""
        [file] = self.files(Path(self.path))
        other = self._target_file(file)
        [input_name, *_], [target_name, *_] = self._names(file, other)
        first, target = self._input(file, input_name), self._target(other, target_name)
        if not self.target_axes:
            return first, matched(target, [first])
        named, _ = placed_axes(target, [first])
        if {a for a, b in zip(named, target.axes, strict=True) if a != b} - {"time", "channel"}:
            raise UserError(
                f"By the names of its dimensions, {target_name} lies beside {first} "
                f"with data.target_axes=[{','.join(named)}]. Write that, or rename them."
            )
        return first, target

    def _input(self, file: ArrayFile, name: str) -> Field:
        return Field(file, name, _axes(file, name, self.axes, "data.axes"), self.input_time)

    def _target(self, file: ArrayFile, name: str) -> Field:
        axes = _axes(file, name, self.target_axes or self.axes, "data.target_axes")
        return Field(file, name, axes, self.target_time)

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
        """The arrays of the inputs in `file`, and those of the targets in `other`."""
        usual = [] if self.input or self.target else _usual_pairs(file, other)
        return (
            _chosen(file, self.input, [name for name, _ in usual]),
            _chosen(other, self.target, [name for _, name in usual]),
        )


def _chosen(file: ArrayFile, given: str | list[str] | None, usual: list[str]) -> list[str]:
    """The arrays that the user named, or the file's only one, or the only one with a usual name."""
    if given:
        return listed(given)
    for candidates in (file.variables(), usual):
        if len(candidates) == 1:
            return candidates
    raise file.unclear(
        "It is not clear which arrays to use", "Add data.input=NAME data.target=NAME."
    )


def _usual_pairs(file: ArrayFile, other: ArrayFile) -> list[tuple[str, str]]:
    # Beside an array with more axes, x and y are likely to be its coordinates.
    most = max([2, *(len(array.shape) for array in other.arrays.values())])
    return [
        (a, b)
        for a, b in _USUAL_PAIRS
        if a in file.arrays and b in other.arrays
        if max(len(file[a].shape), len(other[b].shape)) >= most
    ]


def _usual_inputs(file: ArrayFile) -> list[str]:
    """The arrays with an input's usual name, for a file that need not have targets."""
    most = max([2, *(len(array.shape) for array in file.arrays.values())])
    alone = {a for a, _ in _USUAL_PAIRS if a in file.arrays and len(file[a].shape) == most}
    return [a for a, _ in _usual_pairs(file, file)] or list(alone)


def _split_names(file: ArrayFile, names: list[str], split: str) -> list[str]:
    """For all `names` or none: strain_test for strain_train, and X_Val for X_Training."""

    def is_partner(name: str, other: str) -> bool:
        same_stem = _SPLIT.split(name.strip("/")) == _SPLIT.split(other)
        return same_stem and other.lower().count(split) > name.lower().count(split)

    found = [[other for other in file.arrays if is_partner(name, other)] for name in names]
    return [candidates[0] for candidates in found] if all(found) else []


def _axes(file: ArrayFile, name: str, given: list[AxisName] | None, key: str) -> list[AxisName]:
    """The axes of an array: those `given` in the config's `key`, or what its shape makes plain."""
    shape = file[name].shape
    if given:
        if "sample" not in given:
            raise file.unclear(f"{key} names no sample axis", "Add one to the list.")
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
        f"Name them with sample, time, channel, x, y and z, as in {key}=[{','.join(example)}].",
    )
