"""Changes of frame. A frame is separable, so each axis changes by itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from renobench.frames.arguments import as_tensor, whole_numbers
from renobench.frames.axes import Axis, coefficients_to_values
from renobench.frames.frame import Frame
from renobench.frames.spaces import translate
from renobench.frames.uneven import Scattered
from renobench.kernels import map_axes
from renobench.kernels.operations import single_operation
from renobench.support.errors import UserError
from renobench.support.limits import require_memory


@single_operation
def change_frame(values: Tensor, source: Frame, target: Frame) -> Tensor:
    """`target.pseudo_inverse(source.synthesis(values))`: the same function, or its projection.

    Args:
        values: (batch, channel, *source.shape).
        source: The frame that `values` are on.
        target: The frame to move them to, with as many axes.

    Returns:
        (batch, channel, *target.shape); `values` itself if nothing changes.
    """
    source.check(values)
    return _apply(values, [_Change(a, b) for a, b in zip(source.axes, target.axes, strict=True)])


@single_operation
def shift(values: Tensor, frame: Frame, cells: float) -> Tensor:
    """Translate a periodic function. Nyquist modes cannot move, and are dropped.

    Args:
        values: (batch, channel, *frame.shape).
        frame: A periodic frame.
        cells: How far to move along every axis, in cells; it need not be whole.

    Returns:
        The values of f(x − distance), of the same shape.
    """
    frame.check(values)
    return _apply(values, [_Change(axis, axis, cells / axis.size) for axis in frame.axes])


@single_operation
def resample(x: Tensor, shape: int | Sequence[int]) -> Tensor:
    """Move periodic point values to another grid, as `scipy.signal.resample` does on each axis.

    A finer grid holds the same function, and a coarser one its projection.

    Args:
        x: A tensor or array (batch, channel, *grid), real or complex.
        shape: The new grid. One number serves all axes, and a shorter sequence the last axes.

    Returns:
        A new tensor (batch, channel, *shape), of at least single precision.
    """
    x, sizes = as_tensor(x), whole_numbers(shape, "sizes")
    sizes *= x.ndim - 2 if np.ndim(shape) == 0 else 1
    if not 1 <= len(sizes) <= x.ndim:
        raise UserError(
            f"Cannot resample the shape {tuple(x.shape)} to {shape}. "
            "Give a tensor (batch, channel, *grid) and one size for each axis of the grid."
        )
    if x.is_complex():
        return torch.complex(resample(x.real, sizes), resample(x.imag, sizes))
    source, target = Frame.of("periodic", x.shape[-len(sizes) :]), Frame.of("periodic", sizes)
    count = math.prod(x.shape[: -len(sizes)]) * math.prod(sizes)
    require_memory(count * x.element_size(), f"The grid {target}", "Choose a coarser one.")
    result = change_frame(x.to(torch.promote_types(x.dtype, torch.float32)), source, target)
    return result.clone() if result is x else result.contiguous()


@dataclass(frozen=True)
class _Change:
    """T† T between two axes, with a translation by `distance` in between if one is given."""

    source: Axis
    target: Axis
    distance: float | None = None

    @property
    def size(self) -> int:
        return self.target.size

    @property
    def is_identity(self) -> bool:
        # On a redundant frame T† T is a projection.
        redundant = isinstance(self.source, Scattered)
        return self.source == self.target and self.distance is None and not redundant

    def __call__(self, values: Tensor) -> Tensor:
        coefficients = self.source.synthesis(values)
        if self.distance is not None:
            whole = coefficients[..., : 2 * self.source.bandlimit + 1]
            coefficients = translate(whole, self.distance)
        return coefficients_to_values(coefficients, self.source.space, self.target)


def _apply(x: Tensor, changes: Sequence[_Change]) -> Tensor:
    """Make one change on each of the last axes of `x`."""
    axes = enumerate(changes, start=x.ndim - len(changes))
    return map_axes(x, {dim: change for dim, change in axes if not change.is_identity})
