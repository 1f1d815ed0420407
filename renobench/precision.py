"""Keeping round-off from passing for aliasing."""

import copy
import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter
from typing import NamedTuple

import torch
from torch import Tensor, nn

from renobench.aliasing import norms, run_on
from renobench.frames import Frame, change_frame

# The response to one rounding of the input stands for the many roundings of two passes.
_ROUND_OFF_MARGIN = 10
# Each of these may be set to round float32 products to TF32 or bfloat16.
_BACKENDS = ("cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv")


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode without gradients, TF32 or autocast, whose errors would read as aliasing."""
    with ExitStack() as stack:
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
        backends = attrgetter(*_BACKENDS)(torch.backends)
        for backend in backends:
            stack.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
        # torch's older switches cannot be read, by us or the model, while they contradict those.
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            cudnn = torch.backends.cudnn
            stack.callback(setattr, cudnn, "allow_tf32", cudnn.allow_tf32)
            cudnn.allow_tf32 = False
        for backend in backends:
            backend.fp32_precision = "ieee"
        for device in ("cpu", "cuda"):
            stack.enter_context(torch.autocast(device, enabled=False))
        stack.enter_context(torch.no_grad())
        model.eval()
        yield


def tensors_of(model: nn.Module) -> Iterator[Tensor]:
    return itertools.chain(model.parameters(), model.buffers())


def is_values(leaf: object) -> bool:
    """Whether this is a tensor of real or complex numbers, as opposed to indices or a mask."""
    return isinstance(leaf, Tensor) and (leaf.is_floating_point() or leaf.is_complex())


def placed(values: Tensor, model: nn.Module) -> Tensor:
    """`values` on the model's device, in its precision."""
    like = next(filter(is_values, tensors_of(model)), None)
    return values if like is None else values.to(like.device, like.dtype.to_real())


def varying(values: Tensor, frame: Frame) -> Tensor:
    """`values` less the constant of each sample and channel."""
    if frame.is_grid:
        return values - values.mean(tuple(range(2, values.ndim)), keepdim=True)
    constants = frame.spectral(0)
    return values - change_frame(change_frame(values, frame, constants), constants, frame)


def noise_like(values: Tensor) -> Tensor:
    """Normal random numbers, the same in every call, drawn without touching torch's seed."""
    return torch.randn(values.shape, generator=torch.Generator().manual_seed(0)).to(values)


class Levels(NamedTuple):
    """For each output channel, norms that are summed over the samples."""

    whole: Tensor
    variation: Tensor
    round_off: Tensor  # what round-off alone can make of ε

    def resolve(self, tolerance: float) -> bool:
        """Whether round-off is within the `tolerance` of every channel's variation."""
        return bool((self.round_off <= tolerance * self.variation).all())


def levels(
    model: nn.Module, double: nn.Module | None, values: Tensor, output: Tensor, frame: Frame
) -> Levels:
    """The sizes against which ε is judged. `double` is the model in float64, if it has that form.

    Only float64 shows round-off in sums that cancel, which one rounding of the input leaves alone.
    """
    unit = torch.finfo(values.dtype).eps
    response = run_on(model, values * (1 + unit * noise_like(values)), frame) - output
    error = response.abs() + max(unit, torch.finfo(output.dtype).eps) * output.abs()
    if double is not None:
        error = error.maximum((run_on(double, values.double(), frame) - output).abs())
    parts = output, varying(output, frame.resized(output.shape[2:])), _ROUND_OFF_MARGIN * error
    return Levels(*(norms(part, start=2).sum(0) for part in parts))


def in_float64(model: nn.Module, values: Tensor, frame: Frame) -> nn.Module | None:
    """A float64 copy of the model, unless it is in float64 already or is tied to float32."""
    if values.dtype != torch.float64:
        with suppress(Exception):  # A model may refuse to be copied, or its new type, in any way.
            double = copy.deepcopy(model).double()
            for tensor in filter(Tensor.is_complex, tensors_of(double)):
                tensor.data = tensor.data.to(torch.complex128)
            # A copy that rounds to float32 inside does not answer so small a change in proportion.
            sample = values[norms(values).argmax(0, keepdim=True)].double()
            change = 1e-9 * sample * noise_like(sample)
            output, once, twice = (run_on(double, sample + n * change, frame) for n in range(3))
            bend = (twice - 2 * once + output).abs() - 1e-14 * output.abs()
            if bend.relu().norm() < 0.3 * (twice - output).norm():
                return double
    return None
