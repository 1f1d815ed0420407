"""How a kernel meets torch: its modes, autograd, function transforms and autocast."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import compress
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.overrides import wrap_torch_function


def single_operation[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Show `function` to a `TorchFunctionMode` as one call, and hide the calls that it makes."""
    return wrap_torch_function(lambda *args, **kwargs: (*args, *kwargs.values()))(function)


def is_transformed() -> bool:
    """Whether a compiler, a tracer, torch.func or forward derivatives need plain operators."""
    return (
        torch.compiler.is_compiling()
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack() > 0
    )


class Kernel(torch.autograd.Function):
    """An operation with a hand-written forward and backward pass. Call it through `run`.

    Autograd never follows those passes, so they may use any operator. All else that torch can ask
    for, such as a second derivative, comes from the reference. Autocast is ignored, because its
    round-off would read as aliasing.

    A subclass has three static methods:
        reference(*inputs): The result, by plain operators. The tensors come first in `inputs`.
        compute(*inputs): The same result, and any state that the backward pass needs.
        gradients(gradient, inputs, state, needed): The gradient of each input that is `needed`.
    """

    reference: ClassVar[Callable[..., Tensor]]
    compute: ClassVar[Callable[..., tuple[Tensor, Tensor | None]]]
    gradients: ClassVar[Callable[..., tuple[Tensor | None, ...]]]

    @classmethod
    def run(cls, x: Tensor, *others: Any) -> Tensor:
        if _is_autocast(x):
            with _without_autocast(x):
                return cls.run(x.to(torch.promote_types(x.dtype, torch.float32)), *others)
        if is_transformed() or _is_vectorised(x):
            return cls.reference(x, *others)
        return cls.apply(x, *others) if torch.is_grad_enabled() else cls.compute(x, *others)[0]

    @classmethod
    def forward(cls, ctx: Any, *inputs: Any) -> Tensor:
        result, state = cls.compute(*inputs)
        tensors = [x for x in inputs if isinstance(x, Tensor)]
        ctx.save_for_backward(state, *tensors)
        ctx.settings = inputs[len(tensors) :]
        return unshared(result)

    @classmethod
    def backward(cls, ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (state, *tensors), needed = ctx.saved_tensors, ctx.needs_input_grad
        inputs = *tensors, *ctx.settings
        with _without_autocast(gradient):
            if torch.is_grad_enabled() or is_transformed() or _is_vectorised(gradient):
                return cls._reference_gradients(gradient, inputs, needed)
            found = cls.gradients(gradient, inputs, state, needed)
        found += (None,) * (len(inputs) - len(found))
        return tuple(None if x is None else unshared(x) for x in found)

    @classmethod
    def _reference_gradients(
        cls, gradient: Tensor, inputs: Sequence[Any], needed: Sequence[bool]
    ) -> tuple[Tensor | None, ...]:
        is_recorded = torch.is_grad_enabled()
        with torch.enable_grad():
            # Through a view, a tensor that is given twice counts once in each place.
            views = [x.view_as(x) if need else x for x, need in zip(inputs, needed, strict=True)]
            result, wanted = cls.reference(*views), list(compress(views, needed))
        found = iter(torch.autograd.grad(result, wanted, gradient, create_graph=is_recorded))
        return tuple(next(found) if need else None for need in needed)


def unshared(x: Tensor) -> Tensor:
    """A fresh result that no longer counts as a view, so that autograd may add to it in place."""
    return x.data


def _is_vectorised(gradient: Tensor) -> bool:
    """Whether a vectorised Jacobian has stacked this gradient, which few operators can take."""
    return torch._C._functorch.is_legacy_batchedtensor(gradient)


def _is_autocast(x: Tensor) -> bool:
    return not x.is_meta and torch.is_autocast_enabled(x.device.type)


def _without_autocast(x: Tensor) -> AbstractContextManager[Any]:
    return torch.autocast(x.device.type, enabled=False) if _is_autocast(x) else nullcontext()
