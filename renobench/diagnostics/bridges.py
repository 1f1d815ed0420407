"""How a hidden tensor on one grid corresponds to its twin on another, whatever its layout."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from renobench.frames import Frame, change_frame
from renobench.measures.aliasing import discrepancy
from renobench.measures.norms import relative, varying

Shape = tuple[int, ...]


class Unjudgeable(Exception):
    """Two tensors cannot be read as one function on two grids."""


class Gap(NamedTuple):
    """The size of a difference between two grids."""

    error: float = 0.0  # relative to the whole tensor
    of_varying: float = 0.0  # relative to the part of it that varies


@dataclass(frozen=True)
class Bridge:
    """The grid `axes` of a tensor, and its frames. With no axes, its size ignores the grid."""

    axes: Shape
    frame: Frame
    other: Frame
    samples: int

    def standard(self, tensor: Tensor, frame: Frame) -> Tensor:
        """`tensor` as (batch, channel, *grid)."""
        last = tuple(range(-len(self.axes), 0))
        moved = tensor.movedim(self.axes, last)
        batch = self.samples if moved.ndim > len(last) and len(moved) == self.samples else 1
        return moved.reshape(batch, -1, *frame.shape) if self.axes else moved.reshape(batch, 1, -1)

    def native(self, values: Tensor, like: Tensor) -> Tensor:
        """The inverse of `standard`, for a tensor of the shape of `like`."""
        last = tuple(range(-len(self.axes), 0))
        return (
            values.reshape(like.movedim(self.axes, last).shape)
            .movedim(last, self.axes)
            .contiguous()
        )

    def carry(self, tensor: Tensor, twin: Tensor) -> Tensor:
        """The same function on the other grid, in the shape of its `twin`."""
        if not self.axes:
            return tensor
        return self.native(
            change_frame(self.standard(tensor, self.frame), self.frame, self.other), twin
        )

    def difference(self, tensor: Tensor, twin: Tensor) -> Tensor:
        """Eq. 5.1 for these two outputs, as (batch, channel, *grid)."""
        ours, theirs = self.standard(tensor, self.frame), self.standard(twin, self.other)
        return discrepancy(ours, theirs, self.frame, self.other) if self.axes else ours - theirs

    def gap(self, tensor: Tensor, twin: Tensor) -> Gap:
        error, whole = self.difference(tensor, twin).abs(), self.standard(tensor, self.frame)
        part = varying(whole, self.frame) if self.axes else whole
        sizes = [float(relative(error, reference.abs()).mean()) for reference in (whole, part)]
        if any(map(math.isnan, sizes)):
            raise Unjudgeable("its values are not finite")
        return Gap(min(sizes[0], 1e30), sizes[1])


class Bridges:
    """Finds the bridges between two passes of a model, from the shapes of their tensors alone."""

    def __init__(self, frame: Frame, other: Frame, samples: int) -> None:
        self.frame, self.other, self.samples = frame, other, samples
        # Grids met so far, by their numbers of points, to recognise a flattened one.
        self.known = {(math.prod(frame.shape), math.prod(other.shape)): (frame, other)}

    def between(self, tensors: Sequence[Tensor], twins: Sequence[Tensor]) -> list[Bridge]:
        if len(tensors) != len(twins):
            raise Unjudgeable("the number of its tensors depends on the grid")
        return list(map(self._bridge, tensors, twins, strict=True))

    def _bridge(self, tensor: Tensor, twin: Tensor) -> Bridge:
        if tensor.ndim == twin.ndim:
            axes = tuple(i for i in range(tensor.ndim) if tensor.shape[i] != twin.shape[i])
            sizes, twin_sizes = ([t.shape[i] for i in axes] for t in (tensor, twin))
            points = math.prod(sizes), math.prod(twin_sizes)
            if not axes:
                return Bridge(axes, self.frame, self.other, self.samples)
            if tensor.is_complex():
                raise Unjudgeable("it handles complex tensors, which are taken for spectra")
            if len(axes) == 1 < self.frame.dim and points in self.known:
                return Bridge(axes, *self.known[points], self.samples)
            if len(axes) == self.frame.dim and self._in_proportion(sizes):
                frames = self.known[points] = (
                    self.frame.resized(sizes),
                    self.other.resized(twin_sizes),
                )
                return Bridge(axes, *frames, self.samples)
        raise Unjudgeable(
            f"a tensor of the shape {tuple(tensor.shape)} is not a function on a grid"
        )

    def _in_proportion(self, sizes: Sequence[int]) -> bool:
        """Half a spectrum or a matrix between points is not; a pooled or padded grid is."""
        scales = [size / whole for size, whole in zip(sizes, self.frame.shape, strict=True)]
        return min(sizes) >= 2 and max(scales) < 1.6 * min(scales)
