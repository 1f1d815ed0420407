"""Arrays in files as (sample, channel, *grid), read only as they are asked for."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch
from torch import Tensor

from renobench.data.files.arrays import Array, ArrayFile
from renobench.frames import Frame, change_frame
from renobench.support.errors import UserError, one_line

AxisName = Literal["sample", "time", "channel", "x", "y", "z"]
Times = int | list[int]
GRID_AXES: tuple[AxisName, ...] = ("x", "y", "z")


@dataclass(frozen=True)
class Field:
    """An array with named axes. Its chosen `times`, and all its channel axes, become channels."""

    file: ArrayFile
    name: str
    axes: Sequence[AxisName]
    times: Times = 0
    may_be_flat: bool = False  # Whether one value may stand for a whole axis of the grid.

    def __post_init__(self) -> None:
        single = [name for name in self.axes if name != "channel"]
        grid = sorted(set(single) & set(GRID_AXES))
        if (
            len(self.axes) != len(self.array.shape)
            or len(set(single)) < len(single)
            or grid != list(GRID_AXES[: len(grid) or 1])
        ):
            raise self.file.unclear(
                f"The axes [{','.join(self.axes)}] do not fit {self.name}",
                "Name each of its axes once in data.axes or data.target_axes, using x before y.",
            )
        if 0 in self.array.shape:
            raise self.file.unclear(f"{self.name} is empty", "Choose an array with samples.")
        _ = self.moments

    @property
    def array(self) -> Array:
        return self.file[self.name]

    def size(self, axis: AxisName) -> int:
        shape = self.array.shape
        return math.prod(n for name, n in zip(self.axes, shape, strict=True) if name == axis)

    @cached_property
    def grid(self) -> tuple[int, ...]:
        return tuple(self.size(axis) for axis in GRID_AXES if axis in self.axes)

    @cached_property
    def moments(self) -> list[int]:
        """The chosen times, counted from the first."""
        if "time" not in self.axes:
            return [0]
        times, count = (
            [self.times] if isinstance(self.times, int) else self.times,
            self.size("time"),
        )
        if not times or not all(-count <= time < count for time in times):
            raise UserError(
                f"{self.name} in {self.file.path} has the times 0 to {count - 1}, and {self.times} "
                "selects none or lies outside. Change data.input_time or data.target_time."
            )
        return [time % count for time in times]

    @property
    def channels(self) -> int:
        return self.size("channel") * len(self.moments)

    def read(self, samples: slice) -> np.ndarray:
        """(sample, channel, *grid). An array without a sample axis gives one sample."""
        rank = ["sample", "time", "channel", *GRID_AXES]
        order = sorted(range(len(self.axes)), key=lambda i: rank.index(self.axes[i]))
        blocks = []
        for time in self.moments:
            chosen = {"sample": samples, "time": slice(time, time + 1)}
            try:
                block = self.array[tuple(chosen.get(a, slice(None)) for a in self.axes)]
            except (OSError, RuntimeError) as error:
                raise UserError(
                    f"{self.file.path} is damaged ({one_line(error)}). Restore it."
                ) from error
            blocks.append(block.transpose(order).reshape(-1, self.size("channel"), *self.grid))
        return blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=1)

    def __str__(self) -> str:
        times = f" at time {','.join(map(str, self.moments))}" * ("time" in self.axes)
        return f"{self.name} [{','.join(self.axes)}]{times}"


@dataclass(frozen=True)
class View:
    """Some of the samples in several files, moved from their `native` frame to `frame`."""

    parts: Sequence[Sequence[Field]]  # For each file in turn, the fields that make its channels.
    counts: Sequence[int]  # of the samples in each file
    numbers: range
    native: Frame
    frame: Frame

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), sum(field.channels for field in self.parts[0]), *self.frame.shape

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: Any) -> Tensor:
        if isinstance(index, slice):
            runs = [self.numbers[index]]
        else:
            runs = [self.numbers[int(i) : int(i) + 1] for i in index]
        values = np.empty((sum(map(len, runs)), self.shape[1], *self.native.shape), np.float32)
        filled = 0
        for run in runs:
            self._fill(values[filled : filled + len(run)], run.start)
            filled += len(run)
        tensor = torch.from_numpy(values)
        return (
            tensor if self.frame == self.native else change_frame(tensor, self.native, self.frame)
        )

    def not_finite(self, index: int) -> UserError:
        part, number = self._place(self.numbers[index])
        fields = self.parts[part]
        return UserError(
            f"Sample {number} of {', '.join(field.name for field in fields)} in "
            f"{fields[0].file.path} has values that are missing, NaN, infinite or beyond float32. "
            "Mend or remove it."
        )

    def _place(self, number: int) -> tuple[int, int]:
        """The file that holds a sample, and the sample's number in it."""
        part = 0
        while number >= self.counts[part]:
            part, number = part + 1, number - self.counts[part]
        return part, number

    def _fill(self, values: np.ndarray, first: int) -> None:
        while len(values):
            part, start = self._place(first)
            count, channel = min(len(values), self.counts[part] - start), 0
            for field in self.parts[part]:
                block = field.read(slice(start, start + count))
                field.file.require_unchanged()
                with np.errstate(over="ignore"):  # What float32 cannot hold is refused later.
                    values[:count, channel : channel + field.channels] = block
                channel += field.channels
            values, first = values[count:], first + count


def sample_count(fields: Sequence[Field]) -> int:
    counted = [field for field in fields if "sample" in field.axes] or fields
    if len({field.size("sample") for field in counted}) > 1:
        counts = " and ".join(f"{field.name} has {field.size('sample')}" for field in counted)
        raise counted[0].file.unclear(
            f"The sample counts differ: {counts}", "Check data.axes, data.input and data.target."
        )
    return counted[0].size("sample")


def grid_of(fields: Sequence[Field]) -> tuple[int, ...]:
    """The grid that the fields share."""
    full = max((field.grid for field in fields), key=math.prod)
    for field in fields:
        allowed = [(n, 1) if field.may_be_flat else (n,) for n in full]
        if field.grid not in itertools.product(*allowed):
            grids = " and ".join(dict.fromkeys(f"{field} has {field.grid}" for field in fields))
            raise field.file.unclear(
                f"The grids differ: {grids}", "Check data.axes and data.target_axes."
            )
    return full
