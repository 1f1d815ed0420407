"""Activations that torch's own functions, their references, are slow at on a CPU."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from renobench.kernels.layout import memory_order, unpermute
from renobench.kernels.operations import Kernel, single_operation

_LINEAR_FROM = 40  # From this βx on, softplus is the identity, in float64 too.


@single_operation
def gelu(x: Tensor) -> Tensor:
    """`functional.gelu(x)`, on a contiguous view: only there does torch take its fast kernel."""
    order = memory_order(x)
    return unpermute(functional.gelu(x.permute(order)), order)


@single_operation
def softplus(x: Tensor, beta: float) -> Tensor:
    """log(1 + exp βx)/β for each entry of `x`, to an absolute error of a few roundings of 1/β."""
    is_slow = x.is_cpu and x.dtype == torch.float32
    return _Softplus.run(x, beta) if is_slow else softplus_reference(x, beta)


def softplus_reference(x: Tensor, beta: float) -> Tensor:
    return functional.softplus(x, beta, _LINEAR_FROM)


class _Softplus(Kernel):
    """As −log sigmoid(−βx)/β. That avoids torch's log1p, which can take 20 times its usual time."""

    reference = staticmethod(softplus_reference)

    @staticmethod
    def compute(x: Tensor, beta: float) -> tuple[Tensor, None]:
        capped = (-beta * x).clamp_(min=-_LINEAR_FROM).sigmoid_().log_().mul_(-1 / beta)
        return capped.clamp_(min=x), None

    @staticmethod
    def gradients(
        gradient: Tensor, inputs: tuple[Tensor, float], state: None, needed: Sequence[bool]
    ) -> tuple[Tensor]:
        return (torch.ops.aten.softplus_backward(gradient, *inputs, _LINEAR_FROM),)
