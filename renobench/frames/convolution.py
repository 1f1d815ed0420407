"""The spectral convolution and the pointwise map beside it, as one step of autograd.

Together they share their passes over the grid, which is where the time goes.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from renobench.frames.change import resample
from renobench.frames.modes import ModeTransform, mode_transform
from renobench.frames.operations import Operation, is_recorded
from renobench.frames.products import multiply_onto, shown, stored, summed


def convolve(
    v: Tensor,
    wavenumbers: Sequence[int],
    periods: Sequence[float],
    spectral: tuple[Tensor, Tensor],
    pointwise: tuple[Tensor, Tensor] | tuple[None, None] = (None, None),
    plus: Tensor | None = None,
) -> Tensor:
    """F⁻¹(R · Fv) + Wv + b + plus.

    `spectral` is the real and imaginary part of R, each (mode, in, out). `pointwise` is W and b.
    """
    grid = tuple(map(int, v.shape[2:]))
    if not len(v):
        return v.new_zeros(0, spectral[0].shape[2], *grid)
    transform = mode_transform(grid, wavenumbers, periods, spectral[0].dtype, v.device)
    if transform.shape == grid:
        return Convolution.run(v, *spectral, *pointwise, plus, transform)[0]
    result = resample(
        convolve(resample(v, transform.shape), wavenumbers, periods, spectral, pointwise), grid
    )
    return result if plus is None else result + plus


class Convolution(Operation):
    """Gives the spectrum of v as well, to keep it for the backward pass."""

    @staticmethod
    def compute(
        v: Tensor,
        real: Tensor,
        imaginary: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        plus: Tensor | None,
        transform: ModeTransform,
    ) -> tuple[Tensor, Tensor]:
        values = stored(v)
        z = transform.analysis(values)
        result = transform.synthesis(z.bmm(real).baddbmm_(_times_i(z), imaginary))
        if weight is not None:
            result = multiply_onto(result, values, weight, bias)
        return shown(result) if plus is None else shown(result).add_(plus), z

    @staticmethod
    def keep(ctx: Any, inputs: tuple[Any, ...], outputs: tuple[Tensor, Tensor]) -> None:
        ctx.transform = inputs[-1]
        ctx.save_for_backward(*inputs[:4], outputs[1])

    @staticmethod
    def gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        of_plus = gradient if ctx.needs_input_grad[5] else None
        return *convolution_gradients(ctx, gradient, *ctx.saved_tensors), of_plus, None


def convolution_gradients(ctx: Any, gradient: Tensor, *saved: Tensor) -> tuple[Tensor | None, ...]:
    """The gradients of v, the two parts of R, W and b, from what a `Convolution` has `saved`."""
    (v, real, imaginary, weight, z), transform = saved, ctx.transform
    values, ahead, needed = stored(v), stored(gradient), ctx.needs_input_grad
    if is_recorded():  # A second derivative must know where z came from.
        z = transform.analysis(values)
    y = transform.analysis(ahead)
    turned = _times_i(y, -1)
    of_weight = summed(ahead, values) if needed[3] else None
    of_v = None
    if needed[0]:
        of_v = transform.synthesis(y.bmm(real.mT).baddbmm_(turned, imaginary.mT))
        of_v = shown(of_v if weight is None else multiply_onto(of_v, ahead, weight.T))
    return (
        of_v,
        z.mT.bmm(y) if needed[1] else None,
        z.mT.bmm(turned) if needed[2] else None,
        of_weight,
        transform.total(y) if needed[4] else None,
    )


def _times_i(z: Tensor, sign: int = 1) -> Tensor:
    a, b = z.chunk(2, dim=1)
    return torch.cat([-b, a] if sign > 0 else [b, -a], dim=1)
