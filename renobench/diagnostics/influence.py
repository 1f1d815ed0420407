"""How strongly each call's output reaches the model's output."""

import math
from contextlib import suppress
from functools import partial

import torch
from torch import Tensor, nn

from renobench.diagnostics.tracing import Call, Key, shape_only, trace
from renobench.frames import Frame
from renobench.measures.batch import Batch, run_on
from renobench.measures.round_off import noise_like


def gains(runner: nn.Module, model: nn.Module, values: Tensor, frame: Frame) -> dict[Key, float]:
    """The factor from a small relative error in a call's output to one in the model's.

    One backward pass estimates all of them. A call that gradients do not reach is left out.
    """
    found: dict[Key, float] = {}
    outputs: list[Tensor] = []

    def note(key: Key, size: float, gradient: Tensor) -> None:
        found[key] = max(found.get(key, 0), size * float(gradient.norm()))

    def watch(call: Call, results: list[Tensor]) -> None:
        for result in (r for r in results if r.requires_grad and not r.is_leaf):
            rms = float(result.detach().norm()) / math.sqrt(result.numel())
            result.register_hook(partial(note, call.key, rms))

    with suppress(RuntimeError, TypeError), torch.enable_grad():  # Not every model has gradients.
        start = values.clone().requires_grad_()
        trace(model, lambda: outputs.append(run_on(runner, Batch(start, frame))), shape_only, watch)
        [output] = outputs
        torch.autograd.grad(output, start, noise_like(output) / output.detach().norm())
    return found
