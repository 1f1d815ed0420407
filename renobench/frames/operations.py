"""Steps of autograd that bring their own derivatives, and so may use any kernel."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar

import torch
from torch import Tensor
from torch.autograd import forward_ad

LinearMap = Callable[[Tensor], Tensor]
under_torch_func = torch._C._are_functorch_transforms_active


def _is_traced() -> bool:
    return torch.compiler.is_compiling() or torch.jit.is_tracing()


class Operation(torch.autograd.Function):
    """A subclass says what to `compute`, and its derivatives. Call it through `run`.

    It ignores autocast, whose round-off would read as aliasing.
    """

    generate_vmap_rule = True
    compute: ClassVar[Callable[..., Any]]

    def __init_subclass__(cls) -> None:
        @wraps(cls.compute)
        def forward(*arguments: Any) -> Any:
            result = cls.compute(*arguments)  # Autograd lets nobody work in place on a view.
            return tuple(map(Tensor.detach, result)) if type(result) is tuple else result.detach()

        # `apply` would work this out anew in every call, which takes as long as a small product.
        vars(forward)["__signature__"] = inspect.signature(forward)
        cls.forward = staticmethod(forward)  # type: ignore[method-assign]

    @staticmethod
    def is_recorded() -> bool:
        """Whether autograd or a tracer follows what is computed now."""
        is_dual = forward_ad._current_level >= 0 and forward_ad._is_fwd_grad_enabled()
        return torch.is_grad_enabled() or is_dual or _is_traced()

    @classmethod
    def run(cls, x: Tensor, *others: Any) -> Any:
        if not x.is_meta and torch.is_autocast_enabled(x.device.type):
            with torch.autocast(x.device.type, enabled=False):
                return cls.run(x.to(torch.promote_types(x.dtype, torch.float32)), *others)
        if not cls.is_recorded() or _is_traced():  # A graph gets the plain operators.
            return cls.compute(x, *others)
        needs_gradient = any(getattr(part, "requires_grad", False) for part in (x, *others))
        if needs_gradient or forward_ad._current_level >= 0 or under_torch_func():
            return cls.apply(x, *others)
        with torch.no_grad():
            return cls.compute(x, *others)


class Linear(Operation):
    """A `linear` map whose `adjoint` is known."""

    @staticmethod
    def compute(x: Tensor, linear: LinearMap, adjoint: LinearMap) -> Tensor:
        return linear(x)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _, ctx.linear, ctx.adjoint = inputs

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return Linear.run(gradient, ctx.adjoint, ctx.linear), None, None

    @staticmethod
    def jvp(ctx: Any, tangent: Tensor, *_: None) -> Tensor:
        return Linear.run(tangent, ctx.linear, ctx.adjoint)
