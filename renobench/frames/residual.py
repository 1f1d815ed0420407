"""A residual layer around log₂(1 + 2ᵍ), as one step of autograd.

On a processor that softplus takes two quick kernels where torch's own takes one slow one. But it
can overflow, and to see that would stall a GPU.
"""

import math
from typing import Any

import torch
from torch import Tensor

from renobench.frames.convolution import Convolution, convolution_gradients
from renobench.frames.modes import ModeTransform
from renobench.frames.operations import Operation, is_batched, is_recorded

LN2 = math.log(2)
SOFTPLUS_THRESHOLD = 40  # From here on softplus is the identity, in float64 too.


def softplus_step(
    g: Tensor,
    real: Tensor,
    imaginary: Tensor,
    weight: Tensor,
    bias: Tensor,
    transform: ModeTransform,
) -> Tensor | None:
    """g + (𝒦 + W) log₂(1 + 2ᵍ) + b/ln 2, with the weights of `convolve`. None if 2ᵍ overflows."""
    result, z, _ = _SoftplusStep.run(g, real, imaginary, weight, bias, transform)
    return result if math.isfinite(transform.total(z).sum()) else None


class _SoftplusStep(Operation):
    """Convolves the natural logarithm v, and divides by ln 2 in the sum, where that is free."""

    @staticmethod
    def compute(g: Tensor, *others: Any) -> tuple[Tensor, Tensor, Tensor]:
        real, imaginary, weight, bias, transform = others
        v = g.exp2().log1p_()
        result, z = Convolution.compute(v, real, imaginary, weight, bias, None, transform)
        return torch.add(g, result, alpha=1 / LN2, out=result), z, v

    @staticmethod
    def keep(ctx: Any, inputs: tuple[Any, ...], outputs: tuple[Tensor, ...]) -> None:
        ctx.transform = inputs[-1]
        ctx.save_for_backward(*inputs[:4], *outputs[1:])

    @staticmethod
    def gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        g, *weights, z, v = ctx.saved_tensors
        if is_recorded():  # A second derivative must know where v came from.
            v = torch.nn.functional.softplus(LN2 * g, 1, SOFTPLUS_THRESHOLD)
        of_v, *of_weights = convolution_gradients(ctx, gradient, v, *weights, z)
        of_g = None if of_v is None else _times_slope(of_v, g).add_(gradient)
        return of_g, *(part if part is None else part.div_(LN2) for part in of_weights), None


def _times_slope(gradient: Tensor, g: Tensor) -> Tensor:
    """gradient · 2ᵍ/(1 + 2ᵍ), in place where torch allows it."""
    backward = torch.ops.aten.softplus_backward
    if is_recorded() or is_batched(gradient):
        return backward(gradient, g, LN2, SOFTPLUS_THRESHOLD)
    return backward.grad_input(gradient, g, LN2, SOFTPLUS_THRESHOLD, grad_input=gradient)
