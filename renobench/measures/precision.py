"""The mode, type and device in which a model is measured."""

import itertools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter

import torch
from torch import Tensor, nn

# Each of these may be set to round float32 products to TF32 or bfloat16.
_BACKENDS = ("cuda.matmul", "cudnn.conv", "cudnn.rnn", "mkldnn.matmul", "mkldnn.conv")


@contextmanager
def full_precision() -> Iterator[None]:
    """Float32 without TF32 or autocast, whose errors would read as aliasing or enter the data."""
    with ExitStack() as stack:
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
        yield


@contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Eval mode in full precision and without gradients. Every mode is restored afterwards."""
    with full_precision(), torch.no_grad(), ExitStack() as stack:
        for module in model.modules():
            stack.callback(setattr, module, "training", module.training)
        model.eval()
        yield


def tensors_of(model: nn.Module) -> Iterator[Tensor]:
    """Its parameters and buffers."""
    return itertools.chain(model.parameters(), model.buffers())


def is_values(leaf: object) -> bool:
    """Whether this is a tensor of real or complex numbers, as opposed to indices or a mask."""
    return isinstance(leaf, Tensor) and (leaf.is_floating_point() or leaf.is_complex())


def placed(values: Tensor, model: nn.Module) -> Tensor:
    """`values` on the model's device, in its precision."""
    like = next(filter(is_values, tensors_of(model)), None)
    return values if like is None else values.to(like.device, like.dtype.to_real())


def device_of(model: nn.Module) -> torch.device:
    """Where its weights are; without any, the CPU."""
    return placed(torch.empty(0), model).device
