"""Watching a model's modules, and leaving the model as it was."""

import copy
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial
from typing import Any

import torch
from torch import nn

from renobench.diagnostics.adapter import Adapter, Function
from renobench.measures.precision import evaluating, tensors_of
from renobench.support.errors import UserError

type Forward = Callable[..., Any]


@contextmanager
def intercepting(modules: Iterable[nn.Module], handler: Forward) -> Iterator[None]:
    """Send each module's calls to `handler(module, forward, *args, **kwargs)`.

    Unlike hooks, this also sees `module.forward(x)`.
    """
    before = {module: vars(module).get("forward") for module in modules}
    try:
        for module in before:
            vars(module)["forward"] = partial(handler, module, getattr(module, "forward", None))
        yield
    finally:
        for module, forward in before.items():
            vars(module).pop("forward", None)
            if forward is not None:
                vars(module)["forward"] = forward


def names_of(model: nn.Module) -> dict[nn.Module, str]:
    """Each module's path in `model`. The model itself goes by its class, or its function's name."""
    own = type(model).__name__
    if isinstance(model, Function):
        own = getattr(model.function, "__name__", type(model.function).__name__)
    return {module: name or own for name, module in model.named_modules()}


@contextmanager
def attributes_preserved(model: nn.Module) -> Iterator[None]:
    """Afterwards, undo what running `model` did to its attributes, and so empty its caches."""
    modules = list(model.modules())
    containers: list[Any] = [vars(module) for module in modules]
    containers += [
        value
        for module in modules
        for value in vars(module).values()
        if type(value) in (dict, list, set)
    ]
    contents = list(map(copy.copy, containers))
    try:
        yield
    finally:
        for container, content in zip(containers, contents, strict=True):
            container.clear()
            (container.extend if isinstance(container, list) else container.update)(content)


@contextmanager
def left_alone(model: nn.Module) -> Iterator[None]:
    """Evaluate `model`, and afterwards undo what running it did to it and to torch's seed.

    A function may reach its modules in any way, so each is taken in when it is first called.
    """
    seen = set(model.modules())

    def take_in(module: nn.Module, _: object) -> None:
        if module not in seen and not isinstance(module, Adapter | Function):
            seen.update(module.modules())
            stack.enter_context(_preserved(module))
            module.eval()

    devices = {tensor.device for tensor in tensors_of(model) if tensor.is_cuda}
    with (
        _preserved(model),
        torch.random.fork_rng(devices),
        _eager(),
        evaluating(model),
        ExitStack() as stack,
    ):
        if isinstance(model, Function):
            stack.enter_context(nn.modules.module.register_module_forward_pre_hook(take_in))
        yield


@contextmanager
def _preserved(model: nn.Module) -> Iterator[None]:
    """Afterwards, undo what was done to the model's attributes, modes and tensors."""
    tensors = list(tensors_of(model))
    if any(map(nn.parameter.is_lazy, tensors)):
        raise UserError("The model has lazy layers that are not set up. Call it once first.")
    values = [tensor.detach().clone() for tensor in tensors]
    try:
        with attributes_preserved(model):
            yield
    finally:
        for tensor, value in zip(tensors, values, strict=True):
            if tensor.layout is not torch.strided or not torch.equal(tensor, value):
                tensor.data = value


def _eager() -> AbstractContextManager[Any]:
    """Switch torch.compile off, if anything has used it: compiled code makes no calls to see."""
    return (
        torch.compiler.set_stance("force_eager")
        if "torch._dynamo" in sys.modules
        else nullcontext()
    )
