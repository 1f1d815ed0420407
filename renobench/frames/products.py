"""Matrix products over the axes of a tensor, on whatever memory layout it has.

Every tensor has the shape (batch, channel, *grid). Hidden tensors are stored in the order
(*grid, batch, channel), where transforms and pointwise maps are products on contiguous memory.
"""

import inspect
import math
import platform
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

# oneDNN, which torch ships for its convolutions, multiplies the thin matrices of an FNO two to
# four times as fast as torch's BLAS does on AMD processors. Small products do not repay its call.
_HAS_ONEDNN = torch.backends.mkldnn.is_available() and platform.machine() == "x86_64"
_MIN_ONEDNN_MULTIPLIES = 2**22


def stored(x: Tensor) -> Tensor:
    """(batch, channel, *grid) as (*grid, batch, channel)."""
    return x.permute(*range(2, x.ndim), 0, 1)


def shown(x: Tensor) -> Tensor:
    """(*grid, batch, channel) as (batch, channel, *grid)."""
    return x.permute(-2, -1, *range(x.ndim - 2))


def memory_order(x: Tensor) -> list[int]:
    """The axes of `x`, from the outermost in memory to the innermost."""
    return sorted(range(x.ndim), key=x.stride().__getitem__, reverse=True)


def elementwise(function: Callable[[Tensor], Tensor], x: Tensor) -> Tensor:
    """`function(x)`, on a contiguous view, for which torch has its fastest kernels."""
    order = memory_order(x)
    return _restored(function(x.permute(order)), order)


def along(x: Tensor, dim: int, matrix: Tensor) -> Tensor:
    """Multiply the axis `dim` of `x` by `matrix` (new size, old size)."""
    order = memory_order(x)
    place = order.index(dim)
    outer, inner = ([x.shape[i] for i in part] for part in (order[:place], order[place + 1 :]))
    if math.prod(inner) == 1:
        rows = x.permute(order).reshape(math.prod(outer), x.shape[dim])
        return _restored(product(rows, matrix.T).view(*outer, len(matrix), *inner), order)
    # Bringing the axis to the front costs one copy, and makes one large product of many small.
    order.insert(0, order.pop(place))
    columns = x.permute(order).reshape(x.shape[dim], math.prod(outer + inner))
    return _restored(product(matrix, columns).view(len(matrix), *outer, *inner), order)


def _restored(x: Tensor, order: Sequence[int]) -> Tensor:
    return x.permute([order.index(axis) for axis in range(x.ndim)])


def product(a: Tensor, b: Tensor, bias: Tensor | None = None, plus: Tensor | None = None) -> Tensor:
    """a @ b + bias + plus. `bias` is a row, and `plus` has the result's shape."""
    if (
        _HAS_ONEDNN
        and math.prod(max(n, 16) for n in (len(a), *b.shape)) >= _MIN_ONEDNN_MULTIPLIES
        and a.is_cpu
        and a.dtype == b.dtype == torch.float32
    ):
        return _Product.apply(a, b, bias, plus)
    if plus is None:
        return a @ b if bias is None else torch.addmm(bias, a, b)
    return torch.addmm(plus if bias is None else plus + bias, a, b)


class _Product(torch.autograd.Function):
    """`product` through oneDNN, whose operator has no derivatives of its own."""

    generate_vmap_rule = True

    @staticmethod
    def forward(a: Tensor, b: Tensor, bias: Tensor | None, plus: Tensor | None) -> Tensor:
        weight = b.T if b.is_contiguous() else b.T.contiguous()
        result = torch.ops.mkldnn._linear_pointwise(a.contiguous(), weight, bias, "none", [], "")
        return result if plus is None else result.add_(plus)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        a, b = inputs[:2]
        ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)
        ctx.save_for_forward(a, b)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), needed = ctx.saved_tensors, ctx.needs_input_grad
        return (
            product(gradient, b.T) if needed[0] else None,
            _transposed_product(a, gradient) if needed[1] else None,
            gradient.sum(0) if needed[2] else None,
            gradient if needed[3] else None,
        )

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        (a, b), (da, db, *added) = ctx.saved_tensors, tangents
        return sum((term for term in added if term is not None), da @ b + a @ db)


# `apply` would work this out anew in every call, which takes as long as a small product.
vars(_Product.forward)["__signature__"] = inspect.signature(_Product.forward)


def _transposed_product(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ @ b. A long sum goes in blocks, which the threads can share."""
    if len(a) < b.shape[1]:
        return product(a.T, b)
    if b.shape[1] == 1:
        return product(b.T, a).T
    blocks = 8
    whole = len(a) // blocks * blocks
    left, right = (x[:whole].unflatten(0, (blocks, -1)) for x in (a, b))
    return torch.addmm((left.mT @ right).sum(0), a[whole:].T, b[whole:])
