"""A linear map of the channels, the same at every point."""

from collections.abc import Sequence

from torch import Tensor
from torch.nn import functional

from renobench.kernels.layout import memory_order, unpermute
from renobench.kernels.operations import Kernel, single_operation
from renobench.kernels.products import multiply, multiply_transposed


@single_operation
def pointwise_linear(v: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """W v + b at every point.

    Args:
        v: (batch, in, *grid), in any memory layout.
        weight: W, of (out, in).
        bias: b, of (out,).

    Returns:
        (batch, out, *grid).
    """
    return _PointwiseLinear.run(v, weight, bias)


def reference(v: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return functional.linear(v.movedim(1, -1), weight, bias).movedim(-1, 1)


class _PointwiseLinear(Kernel):
    reference = staticmethod(reference)

    @staticmethod
    def compute(v: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, None]:
        order = _channels_last(v)
        return _from_rows(multiply(_rows(v, order), weight.T, bias), v, order), None

    @staticmethod
    def gradients(
        gradient: Tensor, inputs: Sequence[Tensor], state: None, needed: Sequence[bool]
    ) -> tuple[Tensor | None, ...]:
        v, weight, _ = inputs
        order = _channels_last(v)
        rows = _rows(gradient, order)
        bias_gradient = rows.sum(0) if needed[2] else None
        weight_gradient = multiply_transposed(rows, _rows(v, order)) if needed[1] else None
        v_gradient = _from_rows(multiply(rows, weight), v, order) if needed[0] else None
        return v_gradient, weight_gradient, bias_gradient


def _channels_last(v: Tensor) -> list[int]:
    """The axes (*grid, batch, channel), with those of the grid as they lie in memory."""
    return [*(axis for axis in memory_order(v) if axis >= 2), 0, 1]


def _rows(x: Tensor, order: list[int]) -> Tensor:
    """(point, channel), with a row for each point of each sample."""
    return x.permute(order).reshape(-1, x.shape[1])


def _from_rows(rows: Tensor, like: Tensor, order: list[int]) -> Tensor:
    shape = like.shape
    return unpermute(rows.view(*(shape[axis] for axis in order[:-1]), rows.shape[1]), order)
