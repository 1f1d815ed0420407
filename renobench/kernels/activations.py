"""Activations that torch's own functions, their references, are slow at."""

from torch import Tensor
from torch.nn import functional

from renobench.kernels.layout import memory_order, unpermute
from renobench.kernels.operations import single_operation


@single_operation
def gelu(x: Tensor) -> Tensor:
    """`functional.gelu(x)`, on a contiguous view: only there does torch take its fast kernel."""
    order = memory_order(x)
    return unpermute(functional.gelu(x.permute(order)), order)
