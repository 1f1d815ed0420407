"""Experiments on one step, with inputs other than those that it was given."""

import math

import numpy as np
import torch
from torch import Tensor

from renobench.diagnostics.steps import Pair, Step, Supply
from renobench.diagnostics.tape import Value, stored
from renobench.frames import shift
from renobench.measures.round_off import ROUNDINGS

# Between a grid and one twice as fine, from about √n to the square of a sum over a cube.
_LEAST_FACTOR, _LARGEST_FACTOR = 1.2, 100
_ORDERS = (1, 2, 3, 4, 6)


def smooth(pair: Pair) -> Supply:
    """Inputs of the true sizes on which any consistent scheme is accurate.

    Each is a multiple of Π sin²(πxᵢ), which every frame holds, and which zeros extend smoothly.
    """

    def supply(value: Value) -> Tensor:
        field = pair.fields[value]
        if not field.frames:
            return stored(value)
        values, frame = field.channels(stored(value)), field.frames[0]
        bumps = (np.sin(np.pi * axis.points()) ** 2 for axis in frame.axes)
        bump = torch.from_numpy(math.prod(np.ix_(*bumps), start=np.ones(())))
        sizes = values.abs().mean([*range(2, values.ndim)], keepdim=True)
        factors = torch.rand(sizes.shape, generator=torch.Generator().manual_seed(value.index))
        return field.layout.from_channels(sizes * (0.5 + factors).to(sizes) * bump.to(values))

    return supply


def scale_factor(pair: Pair, step: Step) -> float | None:
    """The one factor between the two grids' outputs, if it accounts for the error."""
    field = pair.fields[step.end]
    for supply in (stored, smooth(pair)):
        output = pair.here(step, supply)
        error = field.difference(output, pair.there(step, supply)).double()
        output = field.channels(output).double()
        loss = float((error * output).sum() / output.square().sum())
        is_power = loss < 1 and _LEAST_FACTOR < max(1 - loss, 1 / (1 - loss)) < _LARGEST_FACTOR
        if is_power and (error - loss * output).norm() < 0.1 * error.norm():
            return 1 - loss
    return None


def needs_nyquist(pair: Pair, step: Step) -> bool:
    """Whether the error goes when the Nyquist modes of the step's inputs do."""
    frames = [field.frames[0] for v in pair.inputs(step) if (field := pair.fields[v]).frames]
    if not any(frame.periodic and any(n % 2 == 0 for n in frame.shape) for frame in frames):
        return False

    def without_nyquist(value: Value) -> Tensor:
        field = pair.fields[value]
        if not field.frames:
            return stored(value)
        return field.layout.from_channels(shift(field.channels(stored(value)), field.frames[0], 0))

    before, after = pair.gap(step).error, pair.gap(step, without_nyquist).error
    return after < max(0.01 * before, min(0.1 * before, round_off_of(step.end)))


def is_nonlinear(pair: Pair, step: Step) -> bool:
    """Whether it is not affine in the functions that enter it."""

    def output(factor: float) -> Tensor:
        def supply(value: Value) -> Tensor:
            return factor * stored(value) if pair.fields[value].frames else stored(value)

        return pair.here(step, supply)

    whole = stored(step.end)
    bend = (whole + output(-0.5) - 2 * output(0.25)).abs().max()
    return not bend <= round_off_of(step.end) * whole.abs().max()  # A root may give NaN.


def order_of_accuracy(near: Pair, far: Pair, step: Step) -> int:
    """The power of the cell size with which the error falls, on a smooth input."""
    n = near.tape.frame.resolution
    errors = [pair.gap(step, smooth(pair)).error for pair in (near, far)]

    def misfit(order: int) -> float:
        a, b = (1 - (n / pair.other.frame.resolution) ** order for pair in (near, far))
        return abs(a * errors[1] - b * errors[0]) / b

    return min(_ORDERS, key=misfit)


def round_off_of(value: Value) -> float:
    """The relative error that rounding alone may give the operation that made `value`."""
    tensors = [value.meta, *(each.meta for each in value.source.inputs)]
    return ROUNDINGS * max(
        torch.finfo(t.dtype).eps for t in tensors if t.dtype.to_real().is_floating_point
    )
