"""Steps of autograd that bring their own backward pass, and so may use any kernel."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

LinearMap = Callable[[Tensor], Tensor]


def is_recorded() -> bool:
    """Whether torch follows what is computed now, so that only its plain operators will do."""
    return torch.is_grad_enabled() or is_transformed()


def is_transformed() -> bool:
    """Whether forward derivatives, torch.func, a tracer or a dispatch mode are at work."""
    return (
        torch.compiler.is_compiling()
        or forward_ad._current_level >= 0
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack() > 0
    )


def is_batched(gradient: Tensor) -> bool:
    """Whether a vectorised Jacobian has stacked this gradient, which few operators can take."""
    return torch._C._functorch.is_legacy_batchedtensor(gradient)


def _is_autocast(x: Tensor) -> bool:
    return not x.is_meta and torch.is_autocast_enabled(x.device.type)


def without_autocast(x: Tensor) -> AbstractContextManager[Any]:
    """Autocast's round-off would read as aliasing."""
    return torch.autocast(x.device.type, enabled=False) if _is_autocast(x) else nullcontext()


class Operation(torch.autograd.Function):
    """A subclass says what to `compute`, what to `keep` of it, and the inputs' `gradients`.

    Call it through `run`. Of several results only the first has a gradient, and the others are
    there to be kept. Both passes ignore autocast.
    """

    compute: ClassVar[Callable[..., Any]]
    keep: ClassVar[Callable[..., None]]
    gradients: ClassVar[Callable[..., Any]]

    @classmethod
    def forward(cls, ctx: Any, *inputs: Any) -> Any:
        result = cls.compute(*inputs)  # Autograd lets nobody work in place on a view of ours.
        if type(result) is tuple:
            result = tuple(map(Tensor.detach, result))
            ctx.mark_non_differentiable(*result[1:])
            ctx.set_materialize_grads(False)
        else:
            result = result.detach()
        cls.keep(ctx, inputs, result)
        return result

    @classmethod
    def backward(cls, ctx: Any, gradient: Tensor | None, *_: None) -> Any:
        if gradient is None:
            return (None,) * len(ctx.needs_input_grad)
        with without_autocast(gradient):
            return cls.gradients(ctx, gradient)

    @classmethod
    def run(cls, x: Tensor, *others: Any) -> Any:
        if _is_autocast(x):
            with without_autocast(x):
                return cls.run(x.to(torch.promote_types(x.dtype, torch.float32)), *others)
        # Either nothing needs a derivative, or torch must derive it from plain operators.
        is_plain = not torch.is_grad_enabled() or is_transformed() or is_batched(x)
        return (cls.compute if is_plain else cls.apply)(x, *others)


class Linear(Operation):
    """A `linear` map whose `adjoint` is known."""

    @staticmethod
    def compute(x: Tensor, linear: LinearMap, adjoint: LinearMap) -> Tensor:
        return linear(x)

    @staticmethod
    def keep(ctx: Any, inputs: tuple[Any, ...], result: Tensor) -> None:
        _, ctx.linear, ctx.adjoint = inputs

    @staticmethod
    def gradients(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return Linear.run(gradient, ctx.adjoint, ctx.linear), None, None
