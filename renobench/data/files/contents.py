"""What a reader finds in one file."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from renobench.data.files.arrays import ArrayFile
from renobench.data.files.grids import axis_at, same_domain
from renobench.data.files.views import Field, sample_count
from renobench.errors import UserError
from renobench.frames import Frame, Space


@dataclass(frozen=True)
class Contents:
    inputs: Sequence[Field]
    targets: Sequence[Field]
    frame: Frame
    coordinates: Sequence[np.ndarray] = ()

    @property
    def file(self) -> ArrayFile:
        return self.inputs[0].file

    @property
    def count(self) -> int:
        return sample_count([*self.inputs, *self.targets])

    def __str__(self) -> str:
        inputs, targets = (", ".join(map(str, fields)) for fields in (self.inputs, self.targets))
        return f"{inputs} → {targets} on the frame {self.frame}"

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


def require_alike(first: Contents, other: Contents, frame: Frame) -> None:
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
            f"{other.file.path} does not match {first.file.path}: "
            f"{'; '.join(found)}. Use files of one problem."
        )
