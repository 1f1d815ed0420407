"""A model's call, read so that it can be repeated on other samplings of its cloud."""

import copy
import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils import _pytree as pytree

from renobench.diagnostics.adapter import tensors_in
from renobench.diagnostics.clouds.sampling import Sampling
from renobench.frames.arguments import as_tensor
from renobench.measures.precision import placed
from renobench.measures.round_off import MARGIN, NEGLIGIBLE
from renobench.support.errors import UserError, one_line

type Key = int | str

MIN_POINTS = 100


class Undecided(Exception):
    """The model cannot be judged, for the reason in the message."""


@dataclass(frozen=True)
class Argument:
    """One argument, or one item of an argument that is a list or a dict."""

    key: Key
    name: str
    value: object
    role: str = "fixed"  # or "positions", "quadrature", "values", "count"
    axis: int | None = None  # the one that runs over the cloud's points

    @property
    def shape(self) -> tuple[int, ...] | None:
        return tuple(self.value.shape) if isinstance(self.value, Tensor) else None

    def on(self, sampling: Sampling) -> object:
        if self.role == "count":
            return sampling.index.shape[1]
        if not isinstance(value := self.value, Tensor):
            return value
        if self.axis is None:
            return value.clone()  # The model may write to its arguments.
        shape = [1] * value.ndim

        def aligned(rows: Tensor) -> Tensor:
            shape[0], shape[self.axis or 0] = rows.shape
            return rows.reshape(shape)

        value = value.take_along_dim(aligned(sampling.index).to(value.device), self.axis)
        if self.role == "quadrature":
            value = value * aligned(sampling.factor).to(value)
        return value.contiguous()


@dataclass(frozen=True)
class Call:
    model: Callable[..., object]
    arguments: list[Argument]
    structure: pytree.TreeSpec
    coordinates: Tensor  # (sample, point, dimension), with one sample if all share a sampling

    @property
    def count(self) -> int:
        return self.coordinates.shape[1]

    def __call__(self, sampling: Sampling) -> list[Tensor]:
        """The model's outputs on this sampling of the cloud."""
        args, kwargs = pytree.tree_unflatten(
            [a.on(sampling) for a in self.arguments], self.structure
        )
        try:
            output = self.model(*args, **kwargs)
        except Exception as error:
            count = sampling.index.shape[1]
            raise Undecided(f"the model fails on {count} points ({one_line(error)})") from error
        tensors = (tensor.resolve_conj() for tensor in tensors_in(output) if tensor.numel())
        return [torch.view_as_real(t) if t.is_complex() else t for t in tensors]

    def mapped(self, change: Callable[[Tensor], Tensor], *roles: str) -> Call:
        """This call with a `change` to the real tensors that have one of these `roles`."""
        arguments = [
            replace(a, value=change(a.value))
            if a.role in roles and isinstance(a.value, Tensor) and a.value.is_floating_point()
            else a
            for a in self.arguments
        ]
        return replace(self, arguments=arguments)

    def in_float64(self) -> Call:
        call = self.mapped(Tensor.double, "positions", "quadrature", "values", "fixed")
        if isinstance(self.model, nn.Module):
            return replace(call, model=copy.deepcopy(self.model).double())
        return call


def read_call(
    model: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    positions: Key,
    quadrature: Key | None,
    fixed: Sequence[Key] | None,
) -> Call:
    """Give each argument its role. The parameters are those of `audit_cloud`."""
    leaves, structure = pytree.tree_flatten_with_path((tuple(args), dict(kwargs)))
    arguments = []
    for (_, top, *rest), value in leaves:
        key = top.idx if isinstance(top, pytree.SequenceKey) else getattr(top, "key", "")
        if isinstance(value, np.ndarray):
            value = as_tensor(value)
            if isinstance(model, nn.Module) and value.is_floating_point():
                value = placed(value, model)
        arguments.append(Argument(key, f"{key}{pytree.keystr(tuple(rest))}", value))

    roles = dict.fromkeys(fixed or (), "fixed") | {positions: "positions"}
    if quadrature is not None:
        roles[quadrature] = "quadrature"
    if len(roles) < len(set(fixed or ())) + 1 + (quadrature is not None):
        raise UserError("positions, quadrature and fixed must name different arguments.")
    keys = [*range(len(args)), *kwargs]
    for key, role in roles.items():
        if key not in keys:
            raise UserError(f"{role}={key!r} names no argument. Choose from {keys}.")
        value = args[key] if isinstance(key, int) else kwargs[key]
        if role != "fixed" and not isinstance(value, Tensor | np.ndarray):
            raise UserError(f"{role}={key!r} must name a tensor, not a {type(value).__name__}.")

    coordinates = _coordinates(next(a.value for a in arguments if a.key == positions))
    samples, count, _ = coordinates.shape
    arguments = [_with_role(a, roles.get(a.key), count) for a in arguments]
    if any(
        a.axis == 0 or a.shape[0] != samples for a in arguments if a.shape and a.axis is not None
    ):
        coordinates = coordinates[:1]
    call = Call(model, arguments, structure, coordinates)
    return call if fixed is not None else _with_queries(call)


def _coordinates(positions: object) -> Tensor:
    points = as_tensor(positions).detach().cpu()
    shape = tuple(points.shape)
    if not 1 <= len(shape) <= 3 or max(shape[-2:]) < MIN_POINTS or 0 in shape:
        raise UserError(
            f"The positions must be (batch, point, dimension) or (point, dimension), with at "
            f"least {MIN_POINTS} points, not of shape {shape}."
        )
    if not points.isfinite().all():
        raise UserError("The positions hold NaN or infinite values. Remove those points.")
    if points.ndim == 1 or (points.ndim == 2 and 3 < shape[0] < shape[1]):
        points = points[..., None]
    elif shape[-1] > shape[-2]:
        points = points.mT
    return points.double().reshape(-1, *points.shape[-2:])


def _with_role(argument: Argument, role: str | None, count: int) -> Argument:
    value, name = argument.value, argument.name
    if role == "fixed":
        return argument
    if not isinstance(value, Tensor):
        return (
            replace(argument, role="count") if type(value) is int and value == count else argument
        )
    axes = [axis for axis, size in enumerate(value.shape) if size == count]
    is_index = (
        role is None
        and value.dtype in (torch.int32, torch.int64)
        and value.numel() >= count / 4
        and count / 2 <= value.max() <= count * max(len(value), 1)
    )
    if is_index or value.layout != torch.strided or len(axes) > 1:
        raise UserError(
            f"Argument {name}, of shape {argument.shape}, seems to link points to each other, so "
            "they cannot be thinned. Audit a function that builds it from the positions, or name "
            "it in fixed= if it is not about the cloud."
        )
    if role == "quadrature" and not (axes and value.is_floating_point()):
        raise UserError(
            f"The quadrature must hold a real weight for each of the {count} points, not "
            f"{value.dtype} of shape {argument.shape}."
        )
    return replace(argument, role=role or "values", axis=axes[0]) if axes else argument


def _with_queries(call: Call) -> Call:
    """`call`, with query points fixed that happen to be as many as the cloud's points.

    They lie where the cloud does, and it is whole without them. In doubt they are resampled with
    it, which is harmless unless the model mixes them.
    """
    positions = _coordinates(next(a.value for a in call.arguments if a.role == "positions"))
    low, high = positions.flatten(0, 1).aminmax(dim=0)
    values = [a for a in call.arguments if a.role == "values"]

    def is_candidate(argument: Argument) -> bool:
        with suppress(UserError):
            points = _coordinates(argument.value)
            if len(values) == 1:  # Most likely, the function's values.
                return torch.equal(points, positions)
            if points.shape[2] == len(low):
                return bool(((2 * points - low - high).abs() <= 1.5 * (high - low)).all())
        return False

    candidates = [a.name for a in reversed(values) if is_candidate(a)][:4]
    for size in range(min(len(candidates), max(len(values) - 1, 1)), 0, -1):
        for names in itertools.combinations(candidates, size):
            arguments = [
                replace(a, role="fixed", axis=None) if a.name in names else a
                for a in call.arguments
            ]
            with suppress(Undecided):
                if _is_whole_cloud(trial := replace(call, arguments=arguments)):
                    return trial
    return call


def _is_whole_cloud(call: Call) -> bool:
    """Whether the model answers to a smaller cloud, but not to a permuted one.

    It would answer to both if some values of the cloud's points were taken for fixed.
    """
    whole, half = (Sampling.whole(n, torch.arange(0)) for n in (call.count, call.count // 2))
    shuffled = whole.shuffled(torch.Generator().manual_seed(0))
    answers = False
    for output, smaller, permuted in zip(call(whole), call(half), call(shuffled), strict=False):
        if output.shape == smaller.shape:
            change = (smaller - output).norm()
        else:  # The output is on the cloud, and is permuted with it.
            output, permuted = output.flatten().sort().values, permuted.flatten().sort().values
            change = (output - output.mean()).norm()
        round_off = MARGIN * torch.finfo(output.dtype).eps * output.norm()
        if (permuted - output).norm() > NEGLIGIBLE * change + round_off:
            return False
        answers |= bool(change > 0)
    return answers
