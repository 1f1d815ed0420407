"""Matrix products over the axes of a tensor, on whatever memory layout it has.

Every tensor has the shape (batch, channel, *grid). Hidden tensors are stored in the order
(*grid, batch, channel), where transforms and pointwise maps are products on contiguous memory.
"""

import math
import platform
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from renobench.frames.operations import Linear, Operation, is_recorded

# oneDNN, which torch ships for its convolutions, multiplies the thin matrices of an FNO two to
# four times as fast as torch's BLAS does on AMD processors. Small products do not repay its call.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"
_MIN_ONEDNN_MULTIPLIES, _MIN_CONVOLVED_MULTIPLIES = 2**22, 2**25
_THIN = 4  # So few columns are quick to transpose.
_BLOCK = 32  # Long sums are cut at multiples of so many rows.


def stored(x: Tensor) -> Tensor:
    """(batch, channel, *grid) as (*grid, batch, channel)."""
    return x.permute(*range(2, x.ndim), 0, 1)


def shown(x: Tensor) -> Tensor:
    """(*grid, batch, channel) as (batch, channel, *grid)."""
    return x.permute(-2, -1, *range(x.ndim - 2))


def memory_order(x: Tensor) -> list[int]:
    """The axes of `x`, from the outermost in memory to the innermost."""
    return sorted(range(x.ndim), key=x.stride().__getitem__, reverse=True)


def _rows(x: Tensor) -> Tensor:
    return x.reshape(-1, x.shape[-1])


def _restored(x: Tensor, order: Sequence[int]) -> Tensor:
    return x.permute([order.index(axis) for axis in range(x.ndim)])


def elementwise(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function(x)`, on a contiguous view, for which torch has its fastest kernels."""
    order = memory_order(x)
    return _restored(function(x.permute(order)), order)


def _suits_onednn(a: Tensor, b: Tensor) -> bool:
    """oneDNN's operators have no derivatives, so they serve only inside an `Operation`."""
    return _HAS_ONEDNN and a.is_cpu and a.dtype == b.dtype == torch.float32 and not is_recorded()


def _suits_convolution(x: Tensor, y: Tensor) -> bool:
    """Whether a map between the last axes of `x` and `y` is fastest as a 1 × 1 convolution."""
    is_large = x.numel() * y.shape[-1] >= _MIN_CONVOLVED_MULTIPLIES
    return is_large and min(x.shape[-1], y.shape[-1]) >= 16 and _suits_onednn(x, y)


def _images(x: Tensor, count: int = 1) -> Tensor:
    return x.contiguous().view(count, 1, -1, x.shape[-1]).permute(0, 3, 1, 2)


def _dense(bias: Tensor | None) -> Tensor | None:
    """oneDNN ignores the stride of a bias."""
    return None if bias is None else bias.contiguous()


def multiply(a: Tensor, b: Tensor, bias: Tensor | None = None) -> Tensor:
    """a @ b + bias, by the faster library."""
    (rows, inner), columns = a.shape, b.shape[1]
    if inner == 1:
        return a * b if bias is None else torch.addcmul(bias, a, b)
    multiplies = max(rows, 16) * max(inner, 16) * max(columns, 16)
    if multiplies >= _MIN_ONEDNN_MULTIPLIES and _suits_onednn(a, b):
        weight = b.T if b.is_contiguous() else b.T.contiguous()
        linear = torch.ops.mkldnn._linear_pointwise.default
        return linear(a, weight, _dense(bias), "none", [], "")
    return a @ b if bias is None else torch.addmm(bias, a, b)


def multiply_onto(base: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """base + x @ weightᵀ + bias. It may overwrite `base`, which must be contiguous."""
    if not _suits_convolution(x, base):
        return multiply(_rows(x), weight.T, bias).view_as(base).add_(base)
    images = _images(base), _images(x)  # Only oneDNN's convolution adds to its result.
    kernel = weight[..., None, None], _dense(bias)
    torch.ops.mkldnn._convolution_pointwise_.binary(
        *images, *kernel, [0], [1], [1], 1, "add", None, None, [], None
    )
    return base


def along(x: Tensor, dim: int, matrix: Tensor, transposed: Tensor) -> Tensor:
    """Multiply the axis `dim` of `x` by a constant `matrix` (new size, old size)."""
    return Linear.run(x, partial(_along, dim, matrix), partial(_along, dim, transposed))


def _along(dim: int, matrix: Tensor, x: Tensor) -> Tensor:
    order = memory_order(x)
    place = order.index(dim)
    outer, inner = ([x.shape[i] for i in part] for part in (order[:place], order[place + 1 :]))
    if math.prod(inner) == 1:
        rows = x.permute(order).reshape(math.prod(outer), x.shape[dim])
        return _restored(multiply(rows, matrix.T).view(*outer, len(matrix), *inner), order)
    # Bringing the axis to the front costs one copy, and makes one large product of many small.
    order.insert(0, order.pop(place))
    columns = x.permute(order).reshape(x.shape[dim], math.prod(outer + inner))
    return _restored(multiply(matrix, columns).view(len(matrix), *outer, *inner), order)


def _channels_last(x: Tensor) -> list[int]:
    """The stored order of axes, with those of the grid in the order that they already have."""
    return [*(axis for axis in memory_order(x) if axis >= 2), 0, 1]


def _over_channels(v: Tensor, weight: Tensor, bias: Tensor | None, order: list[int]) -> Tensor:
    values = v.permute(order)
    rows = multiply(_rows(values), weight.T, bias)
    return _restored(rows.view(*values.shape[:-1], len(weight)), order)


class OverChannels(Operation):
    """weight · v + bias + plus at every point of v. The weight is (out, in)."""

    @staticmethod
    def compute(v: Tensor, weight: Tensor, bias: Tensor | None, plus: Tensor | None) -> Tensor:
        result = _over_channels(v, weight, bias, _channels_last(v))
        return result if plus is None else result.add_(plus)

    @staticmethod
    def keep(ctx: Any, inputs: tuple[Any, ...], result: Tensor) -> None:
        v, weight, *_ = inputs
        ctx.order = _channels_last(v)
        ctx.save_for_backward(v if weight.requires_grad else None, weight)

    @staticmethod
    def gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (v, weight), needed = ctx.saved_tensors, ctx.needs_input_grad
        rows = _rows(gradient.permute(ctx.order))
        return (
            _over_channels(gradient, weight.T, None, ctx.order) if needed[0] else None,
            summed(rows, v.permute(ctx.order)) if needed[1] else None,
            rows.sum(0) if needed[2] else None,
            gradient if needed[3] else None,
        )


def summed(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ @ b over all axes but the last, in blocks for the threads to share if the sum is long."""
    a, b = _rows(a), _rows(b)
    if b.shape[1] < min(a.shape[1], _THIN):
        return multiply(b.T, a).T
    if a.shape[1] < _THIN or len(a) < 8 * max(a.shape[1], b.shape[1]):
        return multiply(a.T, b)
    if rest := len(a) % _BLOCK:
        return summed(a[rest:], b[rest:]).addmm(a[:rest].T, b[:rest])
    if not _suits_convolution(a, b):
        return a.reshape(8, -1, a.shape[1]).mT.bmm(b.reshape(8, -1, b.shape[1])).sum(0)
    # oneDNN's kernel for 32 channels is a third faster on short images. The others are slower.
    count = len(a) // _BLOCK if min(a.shape[1], b.shape[1]) == 32 else 1
    like, wanted = a.new_empty(a.shape[1], b.shape[1], 1, 1), [False, True, False]
    return torch.ops.aten.convolution_backward(
        _images(a, count), _images(b, count), like, None, [1], [0], [1], False, [0], 1, wanted
    )[1].view(like.shape[:2])
