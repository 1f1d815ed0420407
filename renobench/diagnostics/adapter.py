"""Any call, as a model from (batch, channel, *grid) to (batch, channel, *grid)."""

import dataclasses
import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from renobench.diagnostics.arguments import Arguments
from renobench.diagnostics.layout import Layout, Shape, changed_axes, find_grid
from renobench.frames import Frame, change_frame
from renobench.measures.batch import require_grid
from renobench.measures.precision import is_values
from renobench.support.errors import UserError


class Function(nn.Module):
    """A function as a module. The modules that it refers to are its children, by their names."""

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.function = function
        for name, module in _references(function).items():
            if isinstance(module, nn.Module):
                self._modules[name] = module

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def as_module(model: object) -> nn.Module:
    """A module as it is, and any other callable as a module."""
    if isinstance(model, type) or not callable(model):
        what = "a class" if isinstance(model, type) else f"a {type(model).__name__}"
        raise UserError(f"The model must be a torch.nn.Module or a function, not {what}.")
    return model if isinstance(model, nn.Module) else Function(model)


def _references(function: Callable[..., Any]) -> Mapping[str, object]:
    if isinstance(function, nn.Module):
        return {"model": function}
    if isinstance(function, partial):
        bound = {str(index): value for index, value in enumerate(function.args)}
        return {**_references(function.func), **bound, **function.keywords}
    if inspect.isfunction(function):
        variables = inspect.getclosurevars(function)
        return {**variables.globals, **variables.nonlocals}
    owner = function.__self__ if inspect.ismethod(function) else function
    return {"self": owner} if isinstance(owner, nn.Module) else getattr(owner, "__dict__", {})


def tensors_in(output: object) -> list[Tensor]:
    """The tensors of real or complex numbers in containers and dataclasses of any depth."""
    tensors = []
    for leaf in pytree.tree_leaves(output):
        if dataclasses.is_dataclass(leaf):
            tensors += tensors_in([getattr(leaf, field.name) for field in dataclasses.fields(leaf)])
        elif isinstance(leaf, Mapping):  # Of a class that pytree does not know.
            tensors += tensors_in([*leaf.values()])
        elif is_values(leaf):
            tensors.append(leaf)
    return tensors


class _Output(NamedTuple):
    number: int  # Among the tensors of the model's result.
    layout: Layout
    grid: Shape  # When the inputs are on their own frame.

    def grid_of(self, tensor: Tensor, frame: Frame) -> Shape:
        return frame.shape if 0 < len(self.layout.axes) < frame.dim else self.layout.sizes(tensor)


class Adapter(nn.Module):
    """Calls `model` with its `arguments` on any frame. Call `find_outputs` before it is used."""

    takes_frame = True

    def __init__(self, model: nn.Module, arguments: Arguments) -> None:
        super().__init__()
        self.model, self.arguments = model, arguments
        self.outputs: list[_Output] = []

    def forward(self, values: Tensor, frame: Frame) -> Tensor:
        result = self.call(self.arguments.leaves_on(values, frame), frame)
        return self.packed([result[output.number] for output in self.outputs], frame, len(values))

    def call(self, leaves: list[Any], frame: Frame) -> list[Tensor]:
        """The tensors that the model returns for these `leaves` of its arguments."""
        args, kwargs = pytree.tree_unflatten(leaves, self.arguments.structure)
        if getattr(self.model, "takes_frame", False) and len(leaves) == len(args) == 1:
            return tensors_in(self.model(*args, frame))
        require_grid(frame)
        return tensors_in(self.model(*args, **kwargs))

    @property
    def has_grid_output(self) -> bool:
        return bool(self.outputs[0].grid)

    def find_outputs(self, result: list[Tensor], finer: list[Tensor] | None, samples: int) -> None:
        """Learn the layouts of a `result`, with the help of that on a `finer` grid, if any.

        A tensor that follows the grid without being a function on one is left out.
        """
        frame, self.outputs = self.arguments.frame, []
        for number, tensor in enumerate(result):
            twin = finer[number] if finer and len(finer) == len(result) else tensor
            axes = changed_axes(tensor.shape, twin.shape) if tensor.ndim == twin.ndim else ()
            layout = Layout.of(tensor, axes or self._likely_axes(tensor), samples)
            sizes = layout.sizes(tensor)
            if sizes == (math.prod(frame.shape),):
                self.outputs.append(_Output(number, layout, frame.shape))
            elif len(sizes) in (0, frame.dim) and (
                frame.dim == 1 or math.prod(frame.shape) not in sizes
            ):
                self.outputs.append(_Output(number, layout, sizes))
        if not self.outputs:
            raise UserError(
                "The model must return a tensor of real or complex numbers, on a grid or of a "
                f"fixed size, but gives the shapes {[tuple(tensor.shape) for tensor in result]}."
            )
        self.outputs.sort(key=lambda output: math.prod(output.grid), reverse=True)

    def packed(self, tensors: list[Tensor], frame: Frame, samples: int) -> Tensor:
        """The `tensors` of `self.outputs`, as channels on the grid of the finest."""
        own, grid = self.arguments.frame, self.outputs[0].grid_of(tensors[0], frame) or frame.shape
        parts = []
        for output, tensor in zip(self.outputs, tensors, strict=True):
            sizes = output.grid_of(tensor, frame)
            values = output.layout.to_channels(tensor, sizes)
            if not sizes:
                values = values.view(*values.shape, *[1] * frame.dim)
                # A constant output gets no verdict, so numbers alone ride on the slowest wave.
                values = values if self.has_grid_output else values * _wave(own, frame).to(values)
            elif output.grid != self.outputs[0].grid:  # Eq. 5.1 projects it on its own grid.
                kept = own.resized(output.grid)
                values = change_frame(values, frame.resized(sizes), kept)
                values = change_frame(values, kept, frame.resized(grid))
            parts.append(values.expand(samples, -1, *grid))
        return torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]

    def _likely_axes(self, tensor: Tensor) -> Shape:
        """The grid's axes in an output whose shape did not change, or was seen on one grid only."""
        first, frame = self.arguments.first_field, self.arguments.frame
        assert first.layout
        if tensor.ndim == first.value.ndim and len(first.layout.axes) == frame.dim:
            return first.layout.axes if min(first.layout.sizes(tensor)) > 1 else ()
        axes = find_grid(tensor.shape, frame.shape, self.arguments.channels_last)
        return axes if tensor.ndim > 2 or first.value.ndim == 2 else ()


def _wave(own: Frame, frame: Frame) -> Tensor:
    """A function of the frame `own` that is not constant, on `frame`."""
    slowest = own.spectral(1)
    return change_frame(torch.ones(slowest.shape, dtype=torch.float64), slowest, frame)
