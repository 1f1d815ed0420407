"""Parts of a forward pass, run on two grids with the same input functions (Def. 3.4)."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from torch import Tensor
from torch.utils import _pytree as pytree

from renobench.diagnostics.fields import Field
from renobench.diagnostics.tape import Operation, Tape, Value, replay, stored, upstream
from renobench.measures.memory import is_out_of_memory
from renobench.measures.norms import norms, relative, varying

type Supply = Callable[[Value], Tensor]  # Gives a step its inputs, on the model's own grid.


@contextmanager
def unless_it_fails() -> Iterator[None]:
    """Skip the rest if a model's code, run out of its context, raises."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise


class Step(NamedTuple):
    """The operations that make the field `end` from the fields made before the index `start`.

    The smallest step is one operation, or a chain such as that from an FFT to its inverse.
    """

    end: Value
    start: int

    @classmethod
    def to(cls, end: Value) -> Step:
        return cls(end, end.index)


class Gap(NamedTuple):
    """The size of a difference between two grids."""

    error: float = 0.0  # relative to the whole tensor
    varying: float = 0.0  # relative to the part of it that varies
    channel: float = 0.0  # the largest of a channel, relative to that channel


def gap_between(field: Field, tensor: Tensor, twin: Tensor) -> Gap:
    error, whole = field.difference(tensor, twin), field.channels(tensor)
    part = varying(whole, field.frames[0]) if field.frames else whole
    sizes = [float(relative(error[:, None], size[:, None]).mean()) for size in (whole, part)]
    if any(map(math.isnan, sizes)):
        raise FloatingPointError("its values are not finite")
    above, below = (norms(tensor[..., None], start=2).sum(0) for tensor in (error, whole))
    sizes.append(float((above / below).nan_to_num().max()))
    return Gap(*(min(size, 1e30) for size in sizes))


class Pair:
    """The tape on the model's own grid, with all its values, and one on an `other` grid."""

    def __init__(self, tape: Tape, other: Tape, fields: Mapping[Value, Field]) -> None:
        self.tape, self.other, self.fields = tape, other, fields
        self._originals = {field.twin: value for value, field in fields.items()}

    def operations(self, step: Step) -> list[Operation]:
        return upstream([step.end], lambda v: v in self.fields and v.index < step.start)

    def twin_operations(self, ends: Iterable[Value], start: int) -> list[Operation]:
        def is_given(twin: Value) -> bool:
            return twin in self._originals and self._originals[twin].index < start

        return upstream([self.fields[end].twin for end in ends], is_given)

    def inputs(self, step: Step) -> list[Value]:
        """The fields that enter `step`."""
        operations = self.operations(step)
        values = dict.fromkeys(value for operation in operations for value in operation.inputs)
        return [value for value in values if value in self.fields and value.index < step.start]

    def here(self, step: Step, supply: Supply = stored) -> Tensor:
        """The step's output on the model's own grid."""
        if supply is stored:
            return stored(step.end)
        return _made(self.operations(step), supply, [step.end])[step.end]

    def there(self, step: Step, supply: Supply = stored) -> Tensor:
        """The step's output on the other grid, for the same input functions."""
        twin = self.fields[step.end].twin
        operations = self.twin_operations([step.end], step.start)
        return _made(operations, self._carried(supply), [twin])[twin]

    def gap(self, step: Step, supply: Supply = stored) -> Gap:
        return gap_between(self.fields[step.end], self.here(step, supply), self.there(step, supply))

    def gaps(self, ends: Collection[Value], start: int) -> dict[Value, Gap]:
        """The gaps of the steps to several `ends`, from one run."""
        wanted = {self.fields[end].twin: end for end in ends}
        made = replay(self.twin_operations(ends, start), self._carried(stored))
        return {
            end: gap_between(self.fields[end], stored(end), tensor)
            for twin, tensor in made
            if (end := wanted.get(twin))
        }

    def detour(self, step: Step) -> Operation:
        """An operation on the own grid that takes `step` on the other, and projects back."""
        twins = (v for op in self.twin_operations([step.end], step.start) for v in op.inputs)
        given = map(self._originals.get, dict.fromkeys(twins))
        inputs = [value for value in given if value and value.index < step.start]

        def function(*tensors: Tensor) -> Tensor:
            supply = dict(zip(inputs, tensors, strict=True)).__getitem__
            return self.fields[step.end].from_twin(self.there(step, supply))

        leaves, structure = pytree.tree_flatten((tuple(inputs), {}))
        old = step.end.source
        return Operation(
            old.index, old.key, old.call, function, leaves, structure, None, [step.end]
        )

    def _carried(self, supply: Supply) -> Supply:
        def on_other_grid(twin: Value) -> Tensor:
            value = self._originals[twin]
            return self.fields[value].to_twin(supply(value))

        return on_other_grid


def with_detours(
    operations: Iterable[Operation],
    detours: Iterable[Operation],
    ends: Collection[Value],
    supply: Supply = stored,
) -> list[Tensor]:
    """The `ends` of these `operations` on the model's own grid, if it takes the `detours`."""
    by_end = {detour.outputs[0]: detour for detour in detours}
    changed: set[Value] = set()
    needed = []
    for operation in operations:
        if supply is not stored or changed.intersection(operation.inputs):
            needed.append(operation)
            changed.update(operation.outputs)
        for end in (value for value in operation.outputs if value in by_end):
            needed.append(by_end[end])
            changed.add(end)
    made = _made(needed, supply, ends)
    return [made[end] if end in made else stored(end) for end in ends]


def _made(
    operations: list[Operation], supply: Supply, ends: Collection[Value]
) -> dict[Value, Tensor]:
    return {value: tensor for value, tensor in replay(operations, supply) if value in ends}
