"""What a reader finds in one file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from renobench.data.files.array_file import ArrayFile
from renobench.data.files.field import Field, LayoutError, sample_count
from renobench.data.files.grids import axis_at, same_domain
from renobench.frames import Frame, Space
from renobench.support.errors import UserError


@dataclass(frozen=True)
class Contents:
    """The fields that make the channels of the inputs and of the targets, and where they lie."""

    inputs: Sequence[Field]
    targets: Sequence[Field]
    frame: Frame
    coordinates: Sequence[np.ndarray] = ()

    def __post_init__(self) -> None:
        sample_count([*self.inputs, *self.targets])

    @property
    def file(self) -> ArrayFile:
        return self.inputs[0].file

    @property
    def count(self) -> int:
        return sample_count([*self.inputs, *self.targets])

    def __str__(self) -> str:
        inputs, targets = (", ".join(map(str, fields)) for fields in (self.inputs, self.targets))
        held = [str(axis.modes) for axis in self.frame.axes if axis.modes < axis.size]
        modes = f", whose uneven points hold {' and '.join(held)} modes" if held else ""
        return f"{self.file.path.name}: {inputs} → {targets} on the frame {self.frame}{modes}"

    def located(self, file: ArrayFile, names: Sequence[str], keep_kind: bool) -> Contents:
        """These contents with the frame that the coordinate arrays `names` show."""
        coordinates = [self._line(file, name, axis) for axis, name in enumerate(names)]
        if tuple(map(len, coordinates)) != self.frame.shape:
            cause = f"The coordinates {', '.join(names)} do not fit the grid {self.frame.shape}"
            raise LayoutError(file, cause)
        axes = (
            axis_at(points, axis.space is Space.FOURIER, axis.kind if keep_kind else None)
            for points, axis in zip(coordinates, self.frame.axes, strict=True)
        )
        return replace(self, frame=Frame(tuple(axes)), coordinates=coordinates)

    def _line(self, file: ArrayFile, name: str, axis: int) -> np.ndarray:
        """The positions along one axis, from a vector, a meshgrid, or a copy for each sample."""
        whole = file[name].whole()
        along = [i for i in range(whole.ndim) if np.ptp(whole, axis=i).any()]
        if len(along) != 1 or (whole.shape == self.frame.shape and along != [axis]):
            raise LayoutError(
                file,
                f"{name} does not vary along axis {axis} of the grid alone: coordinates come in "
                "the order of the axes, and all samples share them",
            )
        return np.moveaxis(whole, along[0], -1).reshape(-1, whole.shape[along[0]])[0]


def require_alike(first: Contents, other: Contents, frame: Frame) -> None:
    """Refuse a file that is not more of the same problem, on `frame`."""

    def facts(contents: Contents) -> dict[str, object]:
        return {
            "input channels": sum(field.channels for field in contents.inputs),
            "target channels": sum(field.channels for field in contents.targets),
            "times": [field.steps for field in [*contents.inputs, *contents.targets]],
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
        if not all(map(same_domain, first.coordinates, other.coordinates, strict=True)):
            found.append("its coordinates cover another domain")
    if found:
        raise UserError(
            f"{other.file.path} does not match {first.file.path}: "
            f"{'; '.join(found)}. Use files of one problem."
        )
