"""One forward pass as a graph of single operations, any part of which can be run again."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils import _pytree as pytree

from renobench.diagnostics.source import Line
from renobench.frames import Frame

# The names of tensors that enter the tape from outside: fields, coordinates, and all the others.
INPUT, COORDINATES, STORED = "input", "coordinates", "stored"


@dataclass(eq=False, repr=False)
class Call:
    """One call of one module."""

    name: str
    number: int  # 0 for the module's first call
    kind: str
    parent: Call | None
    start: int  # The index of its first operation.
    stop: int = 0
    arguments: list[Value] = field(default_factory=list)
    results: list[Value] = field(default_factory=list)

    @property
    def key(self) -> tuple[str, int]:
        return self.name, self.number

    def lineage(self) -> Iterator[Call]:
        """This call and those that enclose it, from the inside out."""
        call: Call | None = self
        while call:
            yield call
            call = call.parent


@dataclass(eq=False, repr=False)
class Value:
    """One tensor at one time: an operation in place makes a new value."""

    source: Operation
    meta: Tensor  # Its shape, type and memory order, on the meta device.
    tensor: Tensor | None  # Its numbers, if the tape keeps them.
    readers: list[Operation] = field(default_factory=list)

    @property
    def from_input(self) -> bool:
        return self.source.from_input

    @property
    def index(self) -> int:
        return self.source.index


class Key(NamedTuple):
    """What names one operation on the tapes of all grids."""

    line: Line
    name: str
    from_input: bool
    number: int


@dataclass(eq=False, repr=False)
class Operation:
    index: int
    key: Key
    call: Call
    function: Callable[..., Any] | None  # None for tensors that enter the tape from outside.
    leaves: list[Any]  # Of the arguments, with values in place of tensors.
    structure: pytree.TreeSpec
    target: Value | None = None  # The argument that it overwrites.
    outputs: list[Value] = field(default_factory=list)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def from_input(self) -> bool:
        return self.key.from_input

    @property
    def is_untraced(self) -> bool:
        """Whether it stands for code outside torch that made its output from the input."""
        return self.function is None and self.from_input and self.name != INPUT

    @property
    def inputs(self) -> list[Value]:
        return [leaf for leaf in self.leaves if isinstance(leaf, Value)]

    def arguments(self, tensor_of: Callable[[Value], Any]) -> tuple[tuple[Any, ...], dict]:
        leaves = [tensor_of(leaf) if isinstance(leaf, Value) else leaf for leaf in self.leaves]
        return pytree.tree_unflatten(leaves, self.structure)

    def run(self, tensor_of: Callable[[Value], Tensor]) -> list[Tensor]:
        """The outputs for other inputs, which are left as they are."""
        if self.function is None:
            return list(map(stored, self.outputs))
        target = tensor_of(self.target).clone() if self.target else None
        args, kwargs = self.arguments(lambda v: target if v is self.target else tensor_of(v))
        result = self.function(*args, **kwargs)
        return tensor_leaves(result) if target is None else [target]


@dataclass
class Tape:
    frame: Frame
    samples: int
    operations: list[Operation] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)  # In the order in which they begin.
    outputs: list[Value] = field(default_factory=list)


def tensor_leaves(content: object) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(content) if isinstance(leaf, Tensor)]


def stored(value: Value) -> Tensor:
    assert value.tensor is not None
    return value.tensor


def upstream(
    ends: Iterable[Value],
    is_given: Callable[[Value], bool] = lambda value: False,
    constants: bool = False,
) -> list[Operation]:
    """The operations, in order, that make the `ends` from the given values.

    Those that make `constants` are left out, unless they are asked for.
    """
    found, waiting = set(), [end.source for end in ends]
    while waiting:
        if (operation := waiting.pop()) not in found:
            found.add(operation)
            inputs = (value for value in operation.inputs if value.from_input or constants)
            waiting += [value.source for value in inputs if not is_given(value)]
    return sorted(found, key=lambda operation: operation.index)


def replay(
    operations: Sequence[Operation], supply: Callable[[Value], Tensor]
) -> Iterator[tuple[Value, Tensor]]:
    """Run the `operations`, and yield each value as it is made.

    `supply` gives the values that come from the input and are not made here. Each tensor is freed
    after its last use.
    """
    last_reader = {value: operation for operation in operations for value in operation.inputs}
    tensors: dict[Value, Tensor] = {}

    def tensor_of(value: Value) -> Tensor:
        if value not in tensors:
            tensors[value] = _like(supply(value), value.meta) if value.from_input else stored(value)
        return tensors[value]

    for operation in operations:
        for value, tensor in zip(operation.outputs, operation.run(tensor_of), strict=True):
            tensor = tensor.to(value.meta.dtype)  # Autocast may have been on.
            if value in last_reader:
                tensors[value] = tensor
            yield value, tensor
        for value in operation.inputs:
            if last_reader[value] is operation and value not in operation.outputs:
                tensors.pop(value, None)


def _like(tensor: Tensor, meta: Tensor) -> Tensor:
    """`tensor` in the recorded memory order, on which a later `view` may rely."""
    if tensor.shape != meta.shape or tensor.stride() == meta.stride():
        return tensor
    return torch.empty_like(meta, device=tensor.device).copy_(tensor)
