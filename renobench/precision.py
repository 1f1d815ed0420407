"""Keeping round-off from passing for aliasing."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter

import torch
from torch import Tensor, nn

from renobench.aliasing import run_on
from renobench.frames import Frame, change_frame

# The response to one rounding of the input stands for the many roundings of two passes.
_ROUND_OFF_MARGIN = 10
# Each of these may be set to round float32 products to TF32 or bfloat16.
_BACKENDS = ("cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv")


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode, no gradients and no TF32, whose error would read as aliasing; then as before."""
    modes = [(module, module.training) for module in model.modules()]
    precisions = [(b, b.fp32_precision) for b in attrgetter(*_BACKENDS)(torch.backends)]
    try:
        model.eval()
        for backend, _ in precisions:
            backend.fp32_precision = "ieee"
        with torch.no_grad():
            yield
    finally:
        for module, mode in modes:
            module.training = mode
        for backend, precision in precisions:
            backend.fp32_precision = precision


def placed(values: Tensor, model: nn.Module) -> Tensor:
    """`values` on the model's device, in its precision."""
    tensors = itertools.chain(model.parameters(), model.buffers())
    like = next((t for t in tensors if t.is_floating_point() or t.is_complex()), None)
    return values if like is None else values.to(like.device, like.dtype.to_real())


def varying(values: Tensor, frame: Frame) -> Tensor:
    """`values` less the constant of each sample and channel."""
    if frame.is_grid:
        return values - values.mean(tuple(range(2, values.ndim)), keepdim=True)
    constants = frame.spectral(0)
    return values - change_frame(change_frame(values, frame, constants), constants, frame)


def channel_norms(values: Tensor) -> Tensor:
    """The norm of each channel of each sample."""
    return values.flatten(2).norm(dim=2)


def _responses(model: nn.Module, values: Tensor, frame: Frame, *sizes: float) -> list[Tensor]:
    """The output, and its change for one relative disturbance of the input at each of `sizes`."""
    noise = torch.randn(values.shape, generator=torch.Generator().manual_seed(0)).to(values)
    output, *others = (run_on(model, values * (1 + size * noise), frame) for size in (0, *sizes))
    return [output, *(other - output for other in others)]


def round_off(model: nn.Module, values: Tensor, frame: Frame) -> Tensor:
    """For each output channel, how large round-off alone can make ε against its varying part."""
    unit = torch.finfo(values.dtype).eps
    output, response = _responses(model, values, frame, unit)
    level = channel_norms(response.abs() + max(unit, torch.finfo(output.dtype).eps) * output.abs())
    return _ROUND_OFF_MARGIN * level.sum(0) / channel_norms(varying(output, frame)).sum(0)


def in_float64(model: nn.Module, values: Tensor, frame: Frame) -> nn.Module | None:
    """A float64 copy of the model, unless it is in float64 already or is tied to float32."""
    if values.dtype != torch.float64:
        with suppress(RuntimeError, TypeError):
            double = copy.deepcopy(model).double()
            # A copy that rounds to float32 inside does not answer so small a change in proportion.
            _, once, twice = _responses(double, values.double(), frame, 1e-9, 2e-9)
            if (twice - 2 * once).norm() < 0.3 * twice.norm():
                return double
    return None
