"""Where a tensor has its grid, and how it becomes (batch, channel, *grid) and back."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

type Shape = tuple[int, ...]


@dataclass(frozen=True)
class Layout:
    """All axes but the batch's and the grid's count as channels, as do real and imaginary parts."""

    axes: Shape  # The grid's: one for a flattened grid, and none for a tensor without a grid.
    channels: Shape  # The sizes of the other axes.
    batched: bool
    is_complex: bool

    @classmethod
    def of(cls, tensor: Tensor, axes: Sequence[int], samples: int | None) -> Layout:
        """The first axis is the batch's if it has `samples` entries and is none of the `axes`."""
        batched = tensor.ndim > 0 and 0 not in axes and len(tensor) == samples
        sizes = [size for axis, size in enumerate(tensor.shape) if axis not in axes]
        return cls(tuple(axes), tuple(sizes[batched:]), batched, tensor.is_complex())

    def to_channels(self, tensor: Tensor, grid: Sequence[int]) -> Tensor:
        """`tensor` as real (batch, channel, *grid). With no batch axis, it is one sample."""
        moved = tensor.movedim(self.axes, self._last)
        if self.is_complex:
            moved = torch.stack([moved.real, moved.imag], int(self.batched))
        return moved.reshape(len(tensor) if self.batched else 1, -1, *grid)

    def from_channels(self, values: Tensor) -> Tensor:
        """The inverse of `to_channels`, for `values` on any grid."""
        if self.is_complex:
            values = torch.complex(*values.chunk(2, dim=1))
        grid = values.shape[2:] if values.ndim - 2 == len(self.axes) else [-1]
        batch = [len(values)] if self.batched else []
        moved = values.reshape([*batch, *self.channels, *grid])
        return moved.movedim(self._last, self.axes).contiguous()

    def sizes(self, tensor: Tensor) -> Shape:
        return tuple(tensor.shape[axis] for axis in self.axes)

    def describe(self, grid: Sequence[int]) -> str:
        """The axes in their order, as in "(batch, 32×32 points, 3)"."""
        names = ["batch"] if self.batched else []
        names += map(str, self.channels)
        if self.axes:
            flat = " flattened" if len(self.axes) < len(grid) else ""
            names.insert(self.axes[0], f"{'×'.join(map(str, grid))} points{flat}")
        return f"({', '.join(names)})"

    @property
    def _last(self) -> Shape:
        return tuple(range(-len(self.axes), 0))


def find_grid(shape: Sequence[int], grid: Sequence[int], channels_last: bool) -> Shape:
    """The axes of `shape` that hold `grid`, side by side or flattened. Empty if none do.

    Of several matches the last is taken, or with `channels_last` the first after the batch's axis.
    """
    for sizes in (tuple(grid), (math.prod(grid),)):
        starts = [i for i in range(len(shape)) if tuple(shape[i : i + len(sizes)]) == sizes]
        if starts:
            start = next(filter(None, starts), 0) if channels_last else starts[-1]
            return tuple(range(start, start + len(sizes)))
    return ()


def changed_axes(shape: Sequence[int], other: Sequence[int]) -> Shape:
    """The axes whose sizes differ between two shapes of one length."""
    return tuple(i for i, sizes in enumerate(zip(shape, other, strict=True)) if len({*sizes}) > 1)
