"""Records the tape of a forward pass, without changing what the model computes."""

import inspect
import itertools
import traceback
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils.weak import WeakIdKeyDictionary

from renobench.diagnostics.adapter import Adapter, tensors_in
from renobench.diagnostics.source import Line, model_line
from renobench.diagnostics.tape import (
    COORDINATES,
    INPUT,
    STORED,
    Call,
    Key,
    Operation,
    Tape,
    Value,
    stored,
    tensor_leaves,
)
from renobench.diagnostics.tracing import Forward, attributes_preserved, intercepting, names_of
from renobench.frames import Frame
from renobench.kernels.operations import is_transformed
from renobench.measures.memory import is_out_of_memory
from renobench.support.errors import one_line

# These take no more than a shape or a type from their first argument, or from their others.
_SHAPED_BY_FIRST = ("new_", "zeros_like", "ones_like", "empty_like", "full_like")
_SHAPED_BY_OTHERS = ("to", "type_as", "expand_as", "view_as", "reshape_as")
_EXPORTS = ("numpy", "array", "tolist", "item")
_IN_PLACE = {f"__i{name}__" for name in ("add", "sub", "mul", "div", "truediv", "pow", "mod")}

type _Geometry = tuple[torch.dtype, int, Sequence[int], Sequence[int]]


@dataclass
class Failure(Exception):
    """The model raised an exception on this frame."""

    frame: Frame
    line: Line
    call: Call
    operation: str
    message: str


def record(
    adapter: Adapter, values: Tensor, frame: Frame, *, keep: bool, untraced: Collection[Key] = ()
) -> Tape:
    """The tape of the model for `values` on `frame`. Raises `Failure` if the model does.

    Constants are always kept, and with `keep` so is every value that comes from the input.
    `untraced` names the tensors that code outside torch makes from the input.
    """
    recorder = _Recorder(Tape(frame, len(values)), names_of(adapter.model), keep, untraced)
    leaves = adapter.arguments.leaves_on(values.clone(), frame)
    for argument, leaf in zip(adapter.arguments.leaves, leaves, strict=True):
        if argument.layout:
            recorder.entries[leaf] = INPUT if argument.field_channels else COORDINATES
    with attributes_preserved(adapter.model), intercepting(recorder.names, recorder.call_module):
        try:
            with recorder:
                result = adapter.call(leaves, frame)
        except Exception as error:
            if is_out_of_memory(error):
                raise
            line = model_line(reversed([*traceback.walk_tb(error.__traceback__)]))
            call, name = recorder.failures.get(id(error), (recorder.tape.calls[0], "raise"))
            raise Failure(frame, line, call, name, one_line(error)) from error
    recorder.tape.outputs = [recorder.value_of(result[out.number]) for out in adapter.outputs]
    return recorder.tape


def record_all(adapter: Adapter, values: Tensor, frame: Frame) -> Tape:
    """The tape with all its values.

    NumPy, autograd and vmap hide their work. A second input shows which tensors they made from it.
    """
    tape = record(adapter, values, frame, keep=True)
    try:
        other = record(adapter, values.flip(-1), frame, keep=False)
    except Failure:
        return tape
    twins = {op.key: op for op in other.operations if not (op.inputs or op.from_input)}
    untraced = {
        op.key
        for op in tape.operations
        if op.key in twins and not op.name.startswith("empty")
        for ours, theirs in zip(op.outputs, twins[op.key].outputs, strict=False)
        if stored(ours).layout is torch.strided and not _same(stored(ours), stored(theirs))
    }
    return record(adapter, values, frame, keep=True, untraced=untraced) if untraced else tape


def _same(a: Tensor, b: Tensor) -> bool:
    if a.shape != b.shape:
        return False
    return a.data_ptr() == b.data_ptr() or torch.allclose(a, b, 0, 0, equal_nan=True)


class _Recorder(TorchFunctionMode):
    def __init__(
        self, tape: Tape, names: dict[nn.Module, str], keep: bool, untraced: Collection[Key]
    ) -> None:
        super().__init__()
        self.tape, self.names, self.keep, self.untraced = tape, names, keep, untraced
        self.entries = WeakIdKeyDictionary()  # The kind of each argument that lies on the grid.
        self.failures: dict[int, tuple[Call, str]] = {}  # Where each exception was first seen.
        self._current = WeakIdKeyDictionary()  # A tensor's value, and the writes that it includes.
        self._writes: dict[int, list[tuple[Value, _Geometry]]] = defaultdict(list)  # By storage.
        self._kept: dict[int, list[Value]] = defaultdict(list)  # Likewise.
        self._counts: Counter[object] = Counter()
        self._stack: list[Call] = []
        self._busy = False
        self._export: Line | None = None  # The last line that handed numbers to code outside torch.

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        # What a transform or autograd returns cannot be made again from its inputs alone.
        if self._busy or is_transformed() or function is torch.autograd.grad:
            return function(*args, **(kwargs or {}))
        return self._operate(function, _name_of(function), args, kwargs or {})

    def call_module(self, module: nn.Module, forward: Forward, /, *args: Any, **kwargs: Any) -> Any:
        if self._busy or is_transformed():
            return forward(*args, **kwargs)
        name, parent = self.names[module], self._stack[-1] if self._stack else None
        start = len(self.tape.operations)
        call = Call(name, self._count(name), type(module).__name__, parent, start)
        self.tape.calls.append(call)
        self._stack.append(call)
        try:
            call.arguments = self._known_values((args, kwargs))
            result = forward(*args, **kwargs)
            call.results = self._known_values(result)
        except Exception as error:
            self.failures.setdefault(id(error), (call, "raise"))
            raise
        finally:
            call.stop = len(self.tape.operations)
            self._stack.pop()
        return result

    def value_of(self, tensor: Tensor) -> Value:
        if tensor not in self._current:
            self._add(None, self.entries.get(tensor, STORED), (), {}, [tensor])
        value, seen = self._current[tensor]
        if writes := self._writes[_storage(tensor)][seen:]:  # Made through another view of it.
            written, geometries = zip(*writes, strict=True)
            size = tensor.untyped_storage().nbytes()
            function = partial(_overlaid, size, [_geometry(tensor), *geometries])
            self._add(function, "setitem", (value, *written), {}, [tensor], like=written[-1].source)
        return self._current[tensor][0]

    def _known_values(self, content: object) -> list[Value]:
        self._busy = True
        known = (t for t in tensors_in(content) if t in self._current or t in self.entries)
        values = list(map(self.value_of, known))
        self._busy = False
        return values

    def _operate(self, function: Callable[..., Any], name: str, args: Any, kwargs: Any) -> Any:
        self._busy = True
        try:
            target = _target(function, args, kwargs)
            before = None
            if target is not None:
                before = pytree.tree_map_only(Tensor, self.value_of, (args, kwargs, target))
                for value in self._kept.pop(_storage(target), ()):
                    value.tensor = stored(value).clone()
            result = function(*args, **kwargs)
            if before and target is not None:
                operation = self._add(function, name, before[0], before[1], [target])
                operation.target = before[2]
                writes = self._writes[_storage(target)]
                writes.append((operation.outputs[0], _geometry(target)))
                self._current[target] = operation.outputs[0], len(writes)
            elif tensors := tensor_leaves(result):
                args, kwargs = pytree.tree_map_only(Tensor, self.value_of, (args, kwargs))
                self._add(function, name, args, kwargs, tensors)
            elif name in _EXPORTS:
                self._export = _running_line()
            return result
        except Exception as error:
            if self._stack:
                self.failures.setdefault(id(error), (self._stack[-1], name))
            raise
        finally:
            self._busy = False

    def _add(
        self,
        function: Callable[..., Any] | None,
        name: str,
        args: Any,
        kwargs: Any,
        tensors: list[Tensor],
        like: Operation | None = None,
    ) -> Operation:
        """Append an operation, at the running line or at that of the one that it is `like`."""
        leaves, structure = pytree.tree_flatten((args, kwargs))
        inputs = [leaf for leaf in leaves if isinstance(leaf, Value)]
        used = inputs[:1] if name in _SHAPED_BY_OTHERS else inputs
        used = used[1:] if name.startswith(_SHAPED_BY_FIRST) else used
        from_input = name == INPUT or any(value.from_input for value in used)
        # With no call running, this is an output that no operation of torch made.
        line = like.key.line if like else (not self._stack and self._export) or _running_line()
        key = Key(line, name, from_input, self._count((line, name, from_input)))
        if key in self.untraced:
            function, key = None, key._replace(from_input=True)
        call = like.call if like else self._stack[-1] if self._stack else self.tape.calls[0]
        operation = Operation(len(self.tape.operations), key, call, function, leaves, structure)
        self.tape.operations.append(operation)
        for value in used:
            value.readers.append(operation)
        for tensor in tensors:
            value = Value(operation, _meta(tensor), None)
            if self.keep or function is None or not from_input:
                value.tensor = tensor.detach()
                self._kept[_storage(tensor)].append(value)
            operation.outputs.append(value)
            self._current[tensor] = value, len(self._writes[_storage(tensor)])
        return operation

    def _count(self, thing: object) -> int:
        self._counts[thing] += 1
        return self._counts[thing] - 1


def _running_line() -> Line:
    frames = traceback.walk_stack(inspect.currentframe())
    return model_line(itertools.takewhile(lambda at: at[0].f_code is not record.__code__, frames))


def _name_of(function: Any) -> str:
    name = getattr(function, "__name__", type(function).__name__)
    name = function.__self__.__name__ if name == "__get__" else name
    name = name.replace("__i", "", 1) if name in _IN_PLACE else name
    return name.partition(".")[0].strip("_").removeprefix("fft_")


def _target(function: Any, args: Any, kwargs: Any) -> Tensor | None:
    """The tensor that this call overwrites."""
    name = getattr(function, "__name__", "").partition(".")[0]
    in_place = name in _IN_PLACE or name == "__setitem__" or kwargs.get("inplace")
    in_place = in_place or (name.endswith("_") and not name.endswith("__"))
    target = args[0] if in_place and args else kwargs.get("out")
    return target if isinstance(target, Tensor) and target.layout is torch.strided else None


def _meta(tensor: Tensor) -> Tensor:
    if tensor.layout is torch.strided:
        return torch.empty_like(tensor, device="meta")
    return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr() if tensor.layout is torch.strided else 0


def _geometry(tensor: Tensor) -> _Geometry:
    return tensor.dtype, int(tensor.storage_offset()), tensor.shape, tensor.stride()


def _overlaid(size: int, geometries: Sequence[_Geometry], *tensors: Tensor) -> Tensor:
    """The first of the `tensors` after all were written in turn to one storage of `size` bytes."""
    storage = torch.zeros(size, dtype=torch.uint8, device=tensors[0].device).untyped_storage()
    views = [tensors[0].new_empty(0, dtype=t).set_(storage, *place) for t, *place in geometries]
    for view, tensor in zip(views, tensors, strict=True):
        view.copy_(tensor)
    return views[0]
