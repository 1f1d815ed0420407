"""Matrix products over the axes of a tensor, on whatever memory layout it has.

Every tensor has the shape (batch, channel, *grid). Hidden tensors are stored in the order
(*grid, batch, channel), where transforms and pointwise maps are products on contiguous memory.
"""

import inspect
import math
import platform
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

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
    """Multiply the axis `dim` of `x` by a cached `matrix` (new size, old size)."""
    order = memory_order(x)
    place = order.index(dim)
    outer, inner = ([x.shape[i] for i in part] for part in (order[:place], order[place + 1 :]))
    if math.prod(inner) == 1:
        rows = x.permute(order).reshape(math.prod(outer), x.shape[dim])
        return _restored(product(rows, matrix.T).view(*outer, len(matrix), *inner), order)
    # Bringing the axis to the front costs one copy, and makes one large product of many small.
    order.insert(0, order.pop(place))
    columns = x.permute(order).reshape(x.shape[dim], math.prod(outer + inner))
    return _restored(transform(matrix, columns).view(len(matrix), *outer, *inner), order)


def _restored(x: Tensor, order: Sequence[int]) -> Tensor:
    return x.permute([order.index(axis) for axis in range(x.ndim)])


def transform(matrix: Tensor, x: Tensor, plus: Tensor | None = None) -> Tensor:
    """`product` with a cached `matrix` that never changes, so its transpose can be kept too."""
    return product(matrix, x, None, plus, constant=True)


def product(
    a: Tensor,
    b: Tensor,
    bias: Tensor | None = None,
    plus: Tensor | None = None,
    constant: bool = False,
) -> Tensor:
    """a @ b + bias + plus. `bias` is a row, and `plus` has the result's shape."""
    (rows, inner), columns = a.shape, b.shape[1]
    if (
        _HAS_ONEDNN
        and max(rows, 16) * max(inner, 16) * max(columns, 16) >= _MIN_ONEDNN_MULTIPLIES
        and a.is_cpu
        and a.dtype == b.dtype == torch.float32
    ):
        differentiating = torch.is_grad_enabled() or forward_ad._current_level >= 0
        return (_Product.apply if differentiating else _Product.forward)(a, b, bias, plus, constant)
    if plus is None:
        return a @ b if bias is None else torch.addmm(bias, a, b)
    return torch.addmm(plus if bias is None else plus + bias, a, b)


class _Product(torch.autograd.Function):
    """`product` through oneDNN, whose operator has no derivatives of its own."""

    generate_vmap_rule = True

    @staticmethod
    def forward(a: Tensor, b: Tensor, bias: Tensor | None, plus: Tensor | None, _: bool) -> Tensor:
        weight = b.T if b.is_contiguous() else b.T.contiguous()
        linear = torch.ops.mkldnn._linear_pointwise.default
        result = linear(a.contiguous(), weight, bias, "none", [], "")
        return result if plus is None else result.add_(plus)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        a, b, *_, ctx.constant = inputs
        ctx.save_for_backward(a if b.requires_grad else None, b if a.requires_grad else None)
        ctx.save_for_forward(a, b)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (a, b), needed, of_b = ctx.saved_tensors, ctx.needs_input_grad, None
        if needed[1]:
            of_b = product(_transposed(a), gradient) if ctx.constant else _long_sum(a, gradient)
        return (
            product(gradient, b.T) if needed[0] else None,
            of_b,
            gradient.sum(0) if needed[2] else None,
            gradient if needed[3] else None,
            None,
        )

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> Tensor:
        (a, b), (da, db, *added, _) = ctx.saved_tensors, tangents
        return sum((term for term in added if term is not None), da @ b + a @ db)


# `apply` would work this out anew in every call, which takes as long as a small product.
vars(_Product.forward)["__signature__"] = inspect.signature(_Product.forward)


@lru_cache(maxsize=16)
def _transposed(matrix: Tensor) -> Tensor:
    return matrix.T.contiguous()


def _long_sum(a: Tensor, b: Tensor) -> Tensor:
    """aᵀ @ b, in blocks that the threads can share if it is mostly a sum over many rows."""
    if len(a) < 8 * max(a.shape[1], b.shape[1]):
        return product(a.T, b)
    if b.shape[1] == 1:
        return product(b.T, a).T
    blocks = 8
    whole = len(a) // blocks * blocks
    left, right = (x[:whole].unflatten(0, (blocks, -1)) for x in (a, b))
    return torch.addmm((left.mT @ right).sum(0), a[whole:].T, b[whole:])
