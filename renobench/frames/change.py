"""Changes of frame. A frame is separable, so each axis changes by itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from renobench.frames.axes import Axis, coefficients_to_values
from renobench.frames.constants import kept
from renobench.frames.frame import Frame
from renobench.frames.given import as_tensor, whole_numbers
from renobench.frames.products import along, memory_order
from renobench.frames.spaces import translate
from renobench.frames.uneven import Scattered
from renobench.support.errors import UserError
from renobench.support.limits import require_memory

# Between short axes one product with a cached matrix beats two FFTs. The choice depends on
# sizes alone, so it is the same in every run.
_MAX_MATRIX_ENTRIES = 400**2
_SLAB_VALUES = 2**19


def change_frame(values: Tensor, source: Frame, target: Frame) -> Tensor:
    """`target.pseudo_inverse(source.synthesis(values))`: the same function, or its projection."""
    source.check(values)
    return _apply(values, [_Change(a, b) for a, b in zip(source.axes, target.axes, strict=True)])


def shift(values: Tensor, frame: Frame, cells: float) -> Tensor:
    """Move a periodic function by `cells` along every axis. Nyquist modes cannot move, and go."""
    frame.check(values)
    return _apply(values, [_Change(axis, axis, cells / axis.size) for axis in frame.axes])


def resample(x: Tensor, shape: int | Sequence[int]) -> Tensor:
    """Move periodic point values (batch, channel, *grid) to a grid of another `shape`.

    A finer grid holds the same function, and a coarser one its projection. The result equals
    `scipy.signal.resample` along each axis. One number as `shape` serves all axes, and a
    shorter `shape` the last axes.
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
    if x.dtype in (torch.float16, torch.bfloat16):
        return _apply(x.float(), changes).to(x.dtype)
    # Taken from the outside in, the first axis needs no copy.
    for dim in [axis - x.ndim for axis in memory_order(x) if axis >= x.ndim - len(changes)]:
        change = changes[dim]
        if change.is_identity:
            continue
        sizes = change.source.size, change.target.size
        if math.prod(sizes) <= _MAX_MATRIX_ENTRIES and sizes[0] <= 1024:
            x = along(x, x.ndim + dim, *_matrices(change, x.dtype, x.device))
        else:
            x = _in_slabs(change, x, x.ndim + dim)
    return x


def _in_slabs(change: _Change, x: Tensor, dim: int) -> Tensor:
    """`change` along `dim`, a slab at a time, so that its many passes stay in cache."""
    rows = x.transpose(dim, -1)
    size = x.numel() * max(change.target.size / change.source.size, 1)
    if size <= 2 * _SLAB_VALUES or x.ndim == 1 or x.requires_grad or not x.is_cpu:
        return change(rows).transpose(dim, -1)
    # NumPy asks for huge pages, and so spares most of the page faults of a large result.
    shape = (*x.shape[:dim], change.target.size, *x.shape[dim + 1 :])
    result = torch.from_numpy(np.empty(math.prod(shape) * x.element_size(), np.uint8))
    result = result.view(x.dtype).view(shape)
    cut = math.ceil(size / _SLAB_VALUES), max(range(x.ndim - 1), key=rows.shape.__getitem__)
    for source, target in zip(rows.chunk(*cut), result.transpose(dim, -1).chunk(*cut), strict=True):
        target.copy_(change(source))
    return result


@kept
def _matrices(change: _Change, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """The matrix of `change`, and its transpose."""
    identity = torch.eye(change.source.size, dtype=torch.float64, device="cpu")
    transposed = change(identity).to(device, dtype).contiguous()
    return transposed.T.contiguous(), transposed
