"""Arrays in files as (sample, channel, *grid), read only as they are asked for."""

import bisect
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import DTypeLike
from torch import Tensor

from renobench.data.files.field import Field
from renobench.frames import Frame, change_frame
from renobench.kernels.chunks import READ_SCALE, chunks
from renobench.support.errors import UserError


@dataclass(frozen=True)
class View:
    """Some of the samples in several files, moved from their `native` frame to `frame`."""

    fields: Sequence[Sequence[Field]]  # For each file in turn, those that make its channels.
    counts: Sequence[int]  # of the samples in each file
    numbers: Sequence[int]  # of the chosen samples, counted through all the files
    native: Frame
    frame: Frame

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), sum(field.channels for field in self.fields[0]), *self.frame.shape

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, index: slice | Iterable[int]) -> Tensor:
        """Those samples in float32, on `frame`."""
        numbers = (
            self.numbers[index] if isinstance(index, slice) else [self.numbers[i] for i in index]
        )
        result = torch.empty(len(numbers), *self.shape[1:], dtype=torch.float32, device="cpu")
        for part, values in self.pieces(numbers, np.float32):
            if self.frame != self.native:
                values = change_frame(values, self.native, self.frame)
            result[part] = values
        return result

    def pieces(self, numbers: Sequence[int], dtype: DTypeLike) -> Iterator[tuple[slice, Tensor]]:
        """The samples `numbers` on the native frame, a few megabytes at a time, with their places.

        A batch on a coarse frame may stand for far more values than fit in memory.
        """
        shape = self.shape[1], *self.native.shape
        for part in chunks(len(numbers), shape, scale=READ_SCALE):
            values = np.empty((len(numbers[part]), *shape), dtype)
            with ExitStack() as stack:
                for file, samples, rows in self._runs(numbers[part]):
                    for field in self.fields[file]:
                        stack.callback(field.file.release)
                    _fill(values[rows], self.fields[file], samples)
            yield part, torch.from_numpy(values)

    def _runs(self, numbers: Sequence[int]) -> Iterator[tuple[int, slice, slice]]:
        """For each run of consecutive samples: its file, its place there, and that in `numbers`."""
        starts = list(itertools.accumulate(self.counts, initial=0))

        def file_and_shift(row: int) -> tuple[int, int]:
            file = bisect.bisect_right(starts, numbers[row]) - 1
            return file, numbers[row] - starts[file] - row

        for (file, shift), run in itertools.groupby(range(len(numbers)), file_and_shift):
            rows = list(run)
            first, stop = rows[0], rows[-1] + 1
            yield file, slice(first + shift, stop + shift), slice(first, stop)


def _fill(values: np.ndarray, fields: Sequence[Field], samples: slice) -> None:
    """Read the `samples` of one file into `values`, and refuse any that float32 cannot hold."""
    channel = 0
    for field in fields:
        block = values[:, channel : channel + field.channels]
        with np.errstate(over="ignore"):
            block[:] = field.read(samples)
            is_finite = np.isfinite(block.astype(np.float32, copy=False))
        if not is_finite.all():
            raise UserError(
                f"Sample {samples.start + np.argwhere(~is_finite)[0, 0]} of {field.name} in "
                f"{field.file.path} has values that are missing, NaN, infinite or beyond float32. "
                "Mend or remove it."
            )
        channel += field.channels
