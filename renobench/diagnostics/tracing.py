"""The calls that a forward pass makes to a model's modules."""

import copy
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from renobench.measures.precision import is_values, tensors_of
from renobench.support.errors import UserError

Forward = Callable[..., Any]
Key = tuple[str, int]  # A module's name, and the number of its call.


def shape_only(tensor: Tensor) -> Tensor:
    return tensor.new_empty(()).expand(tensor.shape)


@dataclass(frozen=True)
class Packet:
    """A call's arguments or its result, flattened."""

    leaves: list[Any]
    structure: Any

    @classmethod
    def of(cls, content: Any, keep: Callable[[Tensor], Tensor] = Tensor.clone) -> Packet:
        """Tensors are copied by default, because a later operation may work in place."""
        leaves, structure = pytree.tree_flatten(content)
        return cls([keep(leaf) if is_values(leaf) else leaf for leaf in leaves], structure)

    @property
    def tensors(self) -> list[Tensor]:
        return list(filter(is_values, self.leaves))

    def filled(self, tensors: Iterable[Tensor]) -> Any:
        """The content, with copies of other `tensors` in the places of its own."""
        others = iter(tensors)
        leaves = [next(others).clone() if is_values(leaf) else leaf for leaf in self.leaves]
        return pytree.tree_unflatten(leaves, self.structure)


@dataclass
class Call:
    key: Key
    module: nn.Module
    parent: Call | None
    arguments: Packet
    result: Packet = field(init=False)
    children: list[Call] = field(default_factory=list)

    def repeat(self, tensors: Iterable[Tensor]) -> list[Tensor]:
        """Make this call again with other tensors, and return those of its result."""
        args, kwargs = self.arguments.filled(tensors)
        return Packet.of(self.module.forward(*args, **kwargs), lambda tensor: tensor).tensors


@contextmanager
def intercepting(modules: Iterable[nn.Module], handler: Forward) -> Iterator[None]:
    """Send each module's calls to `handler(module, forward, *args, **kwargs)`.

    Unlike hooks, this can skip a call, and it also sees `module.forward(x)`.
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
    """Each module's path in `model`. The model itself goes by its class."""
    return {module: name or type(model).__name__ for name, module in model.named_modules()}


def trace(
    model: nn.Module,
    run: Callable[[], object],
    keep: Callable[[Tensor], Tensor] = Tensor.clone,
    on_return: Callable[[Call, list[Tensor]], None] = lambda call, outputs: None,
) -> dict[Key, Call]:
    """All calls to the modules of `model` during `run`, in order. `keep` stores their tensors."""
    names, calls = names_of(model), {}
    counts: Counter[str] = Counter()
    stack: list[Call] = []

    def record(module: nn.Module, forward: Forward, /, *args: Any, **kwargs: Any) -> Any:
        name, parent = names[module], stack[-1] if stack else None
        call = Call((name, counts[name]), module, parent, Packet.of((args, kwargs), keep))
        counts[name] += 1
        calls[call.key] = call
        stack.append(call)
        try:
            result = forward(*args, **kwargs)
        except BaseException:  # The caller may catch it, and go another way.
            del calls[call.key]
            raise
        finally:
            stack.pop()
        if parent:
            parent.children.append(call)
        call.result = Packet.of(result, keep)
        on_return(call, Packet.of(result, lambda tensor: tensor).tensors)
        return result

    with intercepting(names, record):
        run()
    return calls


def _eager() -> AbstractContextManager[Any]:
    """Switch torch.compile off, if anything has used it: compiled code makes no calls to see."""
    return (
        torch.compiler.set_stance("force_eager")
        if "torch._dynamo" in sys.modules
        else nullcontext()
    )


@contextmanager
def preserved(model: nn.Module) -> Iterator[None]:
    """Afterwards, undo what running `model` did to its attributes, its tensors and torch's seed."""
    registries = ("_buffers", "_parameters", "_modules")
    attributes = {
        module: {k: copy.copy(v) if k in registries else v for k, v in vars(module).items()}
        for module in model.modules()
        if not isinstance(module, torch.jit.ScriptModule)
    }
    tensors = list(tensors_of(model))
    if any(map(nn.parameter.is_lazy, tensors)):
        raise UserError("The model has lazy layers that are not set up. Call it once first.")
    values = [tensor.detach().clone() for tensor in tensors]
    try:
        with (
            torch.random.fork_rng({tensor.device for tensor in tensors if tensor.is_cuda}),
            _eager(),
        ):
            yield
    finally:
        for module, saved in attributes.items():
            vars(module).clear()
            vars(module).update(saved)
        for tensor, value in zip(tensors, values, strict=True):
            if tensor.layout is not torch.strided or not torch.equal(tensor, value):
                tensor.data = value
