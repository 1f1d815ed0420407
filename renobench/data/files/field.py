"""An array of a file whose axes have been given their roles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from renobench.data.files.array import Array
from renobench.data.files.array_file import ArrayFile
from renobench.support.errors import UserError, one_line

AxisName = Literal["sample", "time", "channel", "x", "y", "z"]
Times = int | list[int]
GRID_AXES: tuple[AxisName, ...] = ("x", "y", "z")


class LayoutError(UserError):
    """The arrays in `file` do not fit together. The reader adds the remedy that its keys allow."""

    def __init__(self, file: ArrayFile, cause: str) -> None:
        super().__init__(cause)
        self.file = file


@dataclass(frozen=True)
class Field:
    """An array with named axes. Its chosen `times`, and all its channel axes, become channels."""

    file: ArrayFile
    name: str
    axes: Sequence[AxisName]
    times: Times = 0
    # If set, the grid has so many axes, and the array is constant along any that it lacks or on
    # which it has one value.
    broadcast_dim: int | None = None

    def __post_init__(self) -> None:
        single = [name for name in self.axes if name != "channel"]
        grid = sorted(set(single) & set(GRID_AXES))
        if (
            len(self.axes) != len(self.array.shape)
            or len(set(single)) < len(single)
            or (not self.broadcast_dim and grid != list(GRID_AXES[: len(grid) or 1]))
        ):
            raise LayoutError(self.file, f"The axes [{','.join(self.axes)}] do not fit {self.name}")
        if 0 in self.array.shape:
            raise self.file.unclear(f"{self.name} is empty", "Choose an array with samples.")

    @cached_property
    def array(self) -> Array:
        return self.file[self.name]

    def size(self, axis: AxisName) -> int:
        """The length of that axis, which is 1 if the array lacks it."""
        shape = self.array.shape
        return math.prod(n for name, n in zip(self.axes, shape, strict=True) if name == axis)

    @cached_property
    def grid(self) -> tuple[int, ...]:
        dim = self.broadcast_dim or sum(axis in GRID_AXES for axis in self.axes)
        return tuple(map(self.size, GRID_AXES[:dim]))

    @cached_property
    def steps(self) -> list[int]:
        """The chosen times, with negative ones counted back from the end."""
        if "time" not in self.axes:
            return [0]
        times = [self.times] if isinstance(self.times, int) else self.times
        return [time + self.size("time") if time < 0 else time for time in times]

    @property
    def channels(self) -> int:
        return self.size("channel") * len(self.steps)

    def read(self, samples: slice) -> np.ndarray:
        """(sample, channel, *grid). An array without a sample axis gives one sample."""
        rank = ["sample", "time", "channel", *GRID_AXES]
        order = sorted(range(len(self.axes)), key=lambda i: rank.index(self.axes[i]))
        blocks = []
        self.file.require_unchanged()
        for step in self.steps:
            chosen = {"sample": samples, "time": slice(step, step + 1)}
            try:
                block = self.array[tuple(chosen.get(a, slice(None)) for a in self.axes)]
            except UserError:
                raise
            except (OSError, RuntimeError, ValueError) as error:
                raise UserError(
                    f"{self.file.path} is damaged ({one_line(error)}). Restore it."
                ) from error
            blocks.append(block.transpose(order).reshape(-1, self.size("channel"), *self.grid))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)

    def __str__(self) -> str:
        times = f" at time {','.join(map(str, self.steps))}" if "time" in self.axes else ""
        return f"{self.name} [{','.join(self.axes)}]{times}"


def sample_count(fields: Sequence[Field]) -> int:
    """The number of samples that the fields share."""
    counted = [field for field in fields if "sample" in field.axes] or fields
    if len({field.size("sample") for field in counted}) > 1:
        counts = " and ".join(f"{field.name} has {field.size('sample')}" for field in counted)
        raise LayoutError(counted[0].file, f"The sample counts differ: {counts}")
    return counted[0].size("sample")


def grid_of(fields: Sequence[Field]) -> tuple[int, ...]:
    """The grid that the fields share."""
    full = tuple(map(max, zip(*(field.grid for field in fields), strict=False)))
    for field in fields:
        if field.grid != full and not (
            field.broadcast_dim and all(n in (1, m) for n, m in zip(field.grid, full, strict=True))
        ):
            grids = " and ".join(dict.fromkeys(f"{field} has {field.grid}" for field in fields))
            raise LayoutError(field.file, f"The grids differ: {grids}")
    return full
