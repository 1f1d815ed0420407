"""Linear maps along single axes of a tensor, of which every change of frame is made."""

import math
from collections.abc import Hashable, Mapping
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from renobench.kernels.constants import cache_tensors
from renobench.kernels.layout import memory_order, unpermute
from renobench.kernels.operations import Kernel, is_transformed, single_operation, unshared
from renobench.kernels.products import multiply

# Between short axes one product with a cached matrix beats two FFTs. The choice depends on
# sizes alone, so it is the same in every run.
_MAX_MATRIX_ENTRIES, _MAX_MATRIX_COLUMNS = 400**2, 1024
_SLAB_VALUES = 2**19


class AxisMap(Hashable, Protocol):
    """A constant linear map of the last axis of a tensor, to `size` values."""

    @property
    def size(self) -> int: ...

    def __call__(self, values: Tensor) -> Tensor: ...


@single_operation
def map_axes(x: Tensor, maps: Mapping[int, AxisMap]) -> Tensor:
    """Apply a linear map along each of some axes.

    Args:
        x: Any real tensor. Half precision is computed in float32.
        maps: The map of each axis, by that axis's index from 0.

    Returns:
        `x` with the `size` of its map on each of those axes; `x` itself if there is no map.
    """
    if maps and x.dtype in (torch.float16, torch.bfloat16):
        return map_axes(x.float(), maps).to(x.dtype)
    # Taken from the outside in, the first axis needs no copy.
    for dim in [axis for axis in memory_order(x) if axis in maps]:
        linear, columns = maps[dim], int(x.shape[dim])
        if columns <= _MAX_MATRIX_COLUMNS and columns * linear.size <= _MAX_MATRIX_ENTRIES:
            x = _AlongAxis.run(x, *_matrices(linear, columns, x.dtype, x.device), dim)
        elif x.is_cpu and not (x.requires_grad or is_transformed()):
            x = _in_slabs(x, dim, linear)
        else:
            x = reference(x, {dim: linear})
    return x


def reference(x: Tensor, maps: Mapping[int, AxisMap]) -> Tensor:
    for dim, linear in maps.items():
        x = linear(x.transpose(dim, -1)).transpose(dim, -1)
    return x


def _in_slabs(x: Tensor, dim: int, linear: AxisMap) -> Tensor:
    """Map a slab at a time, so that the many passes of an FFT stay in the cache."""
    slabs = math.ceil(x.numel() * max(linear.size / x.shape[dim], 1) / _SLAB_VALUES)
    if slabs <= 2 or x.ndim == 1:
        return reference(x, {dim: linear})
    # NumPy asks for huge pages, and so spares most of the page faults of a large result.
    shape = (*x.shape[:dim], linear.size, *x.shape[dim + 1 :])
    memory = torch.from_numpy(np.empty(math.prod(shape) * x.element_size(), np.uint8))
    result = memory.view(x.dtype).view(shape)
    rows, mapped_rows = x.transpose(dim, -1), result.transpose(dim, -1)
    longest = max(range(x.ndim - 1), key=rows.shape.__getitem__)
    pairs = zip(rows.chunk(slabs, longest), mapped_rows.chunk(slabs, longest), strict=True)
    for source, target in pairs:
        target.copy_(linear(source))
    return result


@cache_tensors
def _matrices(
    linear: AxisMap, columns: int, dtype: torch.dtype, device: torch.device
) -> tuple[Tensor, Tensor]:
    """The matrix of `linear`, and its transpose."""
    identity = torch.eye(columns, dtype=torch.float64, device="cpu")
    transposed = linear(identity).to(device, dtype).contiguous()
    return transposed.T.contiguous(), transposed


class _AlongAxis(Kernel):
    """The axis `dim` of `x` times a constant `matrix`, which comes with its transpose."""

    @staticmethod
    def reference(x: Tensor, matrix: Tensor, transposed: Tensor, dim: int) -> Tensor:
        return (x.movedim(dim, -1) @ transposed).movedim(-1, dim)

    @staticmethod
    def compute(x: Tensor, matrix: Tensor, transposed: Tensor, dim: int) -> tuple[Tensor, None]:
        return _multiply_axis(x, matrix, dim), None

    # The derivative of a linear map is one too, and needs no copy of `x` to be saved.
    @classmethod
    def forward(cls, ctx: Any, *inputs: Any) -> Tensor:
        _, matrix, transposed, dim = inputs
        ctx.adjoint = transposed, matrix, dim
        return unshared(cls.compute(*inputs)[0])

    @classmethod
    def backward(cls, ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        return cls.run(gradient, *ctx.adjoint), None, None, None


def _multiply_axis(x: Tensor, matrix: Tensor, dim: int) -> Tensor:
    order = memory_order(x)
    place = order.index(dim)
    outer, inner = ([x.shape[i] for i in part] for part in (order[:place], order[place + 1 :]))
    if math.prod(inner) == 1:
        rows = x.permute(order).reshape(math.prod(outer), x.shape[dim])
        return unpermute(multiply(rows, matrix.T).view(*outer, len(matrix), *inner), order)
    # Bringing the axis to the front costs one copy, and makes one large product of many small.
    order.insert(0, order.pop(place))
    columns = x.permute(order).reshape(x.shape[dim], math.prod(outer + inner))
    return unpermute(multiply(matrix, columns).view(len(matrix), *outer, *inner), order)
