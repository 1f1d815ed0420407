"""Frames on the unit cube, as products of one-dimensional axes (section 2 of the paper)."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from renobench.frames.axes import Axis, Coefficients, coefficients_to_values
from renobench.frames.kinds import KINDS, make_axis
from renobench.frames.spaces import Function, Space, project
from renobench.support.errors import UserError

# Above this, round-off in float32 values could pass for aliasing, so the frame does not span.
MAX_CONDITION = 1000.0

AxisMap = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Frame:
    """What the numbers in a tensor (batch, channel, *shape) say about a function."""

    axes: tuple[Axis, ...]

    @classmethod
    def of(cls, kind: str | Sequence[str], shape: Sequence[int]) -> Frame:
        """A frame by name: one `kind` for all axes, or one for each."""
        return cls(tuple(map(make_axis, _per_axis(kind, len(shape)), shape, strict=True)))

    @classmethod
    def band(cls, bandlimits: Iterable[int]) -> Frame:
        """The least periodic grid that holds these wavenumbers: 2K + 1 points on each axis."""
        return cls.of("periodic", [2 * k + 1 for k in bandlimits])

    def resized(self, shape: Sequence[int], kind: str | Sequence[str] | None = None) -> Frame:
        """This frame with another shape and, if given, of another kind."""
        if len(shape) != self.dim:
            raise UserError(f"The grid {tuple(shape)} does not have the frame's {self.dim} axes.")
        kinds = _per_axis(kind or [axis.kind for axis in self.axes], self.dim)
        return Frame(
            tuple(
                axis if (name, size) == (axis.kind, axis.size) else make_axis(name, size, axis)
                for name, size, axis in zip(kinds, shape, self.axes, strict=True)
            )
        )

    def at(self, resolution: int, kind: str | Sequence[str] | None = None) -> Frame:
        """This frame with `resolution` values on its first axis, and the others in proportion."""
        return self.resized(self.shape_at(resolution), kind)

    def shape_at(self, resolution: int) -> list[int]:
        """The shape of `at`, without making its axes.

        A finer frame refines every axis, and the next two give every axis both parities.
        """
        gain, scale = resolution - self.resolution, resolution / self.resolution
        if gain in (1, 2):
            return [size + gain for size in self.shape]
        return [max(round(size * scale), size + 1 if gain > 0 else 1) for size in self.shape]

    def spectral(self, bandlimit: int | None = None) -> Frame:
        """The basis coefficients that this frame reaches, up to the wavenumber `bandlimit`."""
        return Frame(
            tuple(
                Coefficients(
                    a.modes if bandlimit is None else min(a.modes, a.space.modes(bandlimit)),
                    a.space,
                )
                for a in self.axes
            )
        )

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(axis.size for axis in self.axes)

    @property
    def dim(self) -> int:
        return len(self.axes)

    @property
    def resolution(self) -> int:
        return self.axes[0].size

    @property
    def spaces(self) -> tuple[Space, ...]:
        return tuple(axis.space for axis in self.axes)

    @property
    def name(self) -> str:
        kinds = [axis.kind for axis in self.axes]
        return kinds[0] if len(set(kinds)) == 1 else "×".join(kinds)

    @property
    def periodic(self) -> bool:
        return all(space is Space.FOURIER for space in self.spaces)

    @property
    def is_grid(self) -> bool:
        """Whether the numbers are values in space, as opposed to basis coefficients."""
        return not any(isinstance(axis, Coefficients) for axis in self.axes)

    def __str__(self) -> str:
        return f"{'×'.join(map(str, self.shape))} {self.name}"

    def synthesis(self, values: Tensor) -> Function:
        """T: the function that `values` (batch, channel, *shape) stand for."""
        self.check(values)
        return Function(self.spaces, _separable(values, [axis.synthesis for axis in self.axes]))

    def pseudo_inverse(self, function: Function) -> Tensor:
        """T†: the values (batch, channel, *shape) of the function's projection on the span."""
        maps = (
            partial(coefficients_to_values, space=space, axis=axis)
            for space, axis in zip(function.spaces, self.axes, strict=True)
        )
        return _separable(function.coefficients, maps)

    def analysis(self, function: Function) -> Tensor:
        """T*: the function's inner products (batch, channel, *shape) with the elements."""
        coefficients = self.spectral().pseudo_inverse(function)
        values = coefficients.new_zeros(*coefficients.shape[: -self.dim], *self.shape)
        return _adjoint(lambda c: self.synthesis(c).coefficients, values, coefficients)

    def bounds(self) -> tuple[float, float]:
        """The tightest A and B with A‖f‖² ≤ ‖T*f‖² ≤ B‖f‖² on the span (eq. 2.3)."""
        return (
            math.prod(1 / _squared_norm(axis.pseudo_inverse, axis.modes) for axis in self.axes),
            math.prod(_squared_norm(axis.synthesis, axis.size) for axis in self.axes),
        )

    def aliasing_error(self, function: Function) -> Tensor:
        """‖f − T T† f‖ for each sample, as (batch,) (Def. 2.2)."""
        projection = self.synthesis(self.pseudo_inverse(function))
        if projection.spaces != function.spaces:  # No finite basis holds the difference.
            return (function.norm() ** 2 - projection.norm() ** 2).clamp(min=0).sqrt()
        both = map(
            max, function.coefficients.shape[2:], projection.coefficients.shape[2:], strict=True
        )
        common = Frame(tuple(map(Coefficients, both, self.spaces, strict=True)))
        difference = common.pseudo_inverse(function) - common.pseudo_inverse(projection)
        return Function(self.spaces, difference).norm()

    def spans(self, other: Frame) -> bool:
        """Whether this frame holds every function of `other`, stably (condition 3.2)."""
        return self == other or (
            self.spaces == other.spaces
            and math.prod(axis.condition for axis in self.axes) <= MAX_CONDITION
            and all(map(_holds, self.axes, other.axes, strict=True))
        )

    def check(self, values: Tensor) -> None:
        """Refuse `values` whose last axes do not have this frame's shape."""
        if tuple(values.shape[-self.dim :]) != self.shape:
            raise UserError(f"A tensor of shape {tuple(values.shape)} is not on the frame {self}.")

    def to_plain(self) -> list[dict[str, Any]]:
        """The frame as plain data, which `from_plain` reads."""
        return [
            {"kind": axis.kind}
            | {k: str(v) if isinstance(v, Space) else v for k, v in asdict(axis).items()}
            for axis in self.axes
        ]

    @classmethod
    def from_plain(cls, axes: Iterable[dict[str, Any]]) -> Frame:
        readers: dict[str, Callable[[Any], Any]] = {"basis": Space, "positions": tuple}
        return cls(
            tuple(
                KINDS[axis["kind"]](
                    **{k: readers.get(k, int)(v) for k, v in axis.items() if k != "kind"}
                )
                for axis in axes
            )
        )


def _per_axis(kind: str | Sequence[str], dim: int) -> Sequence[str]:
    kinds = [kind] * dim if isinstance(kind, str) else kind
    if len(kinds) != dim:
        raise UserError(f"The frame {list(kinds)} names {len(kinds)} axes, but there are {dim}.")
    return kinds


def _separable(x: Tensor, maps: Iterable[AxisMap]) -> Tensor:
    """Apply one map to each of the last axes of `x`."""
    for dim, axis_map in enumerate(reversed(list(maps)), start=1):
        x = axis_map(x.transpose(-dim, -1)).transpose(-dim, -1)
    return x


def _adjoint(linear: AxisMap, example: Tensor, y: Tensor) -> Tensor:
    return torch.func.vjp(linear, example)[1](y)[0]


def _squared_norm(linear: AxisMap, size: int) -> float:
    """The squared operator norm: exact on short axes, and by Lanczos on long ones."""
    if size <= 512:
        return float(torch.linalg.matrix_norm(linear(torch.eye(size).double()), 2)) ** 2
    from scipy.sparse.linalg import LinearOperator, eigsh

    def gram(vector: np.ndarray) -> np.ndarray:
        x = torch.tensor(vector).flatten()
        return _adjoint(linear, x, linear(x)).numpy()

    start = np.random.default_rng(0).standard_normal(size)
    operator = LinearOperator((size, size), gram, dtype=float)
    return float(eigsh(operator, k=1, v0=start, tol=1e-4, return_eigenvectors=False)[0])


@lru_cache(maxsize=1024)
def _holds(axis: Axis, other: Axis) -> bool:
    """Whether `axis` holds a random function of `other`, which it does only if it holds all."""
    function = other.synthesis(torch.from_numpy(np.random.default_rng(0).normal(size=other.size)))
    projection = axis.synthesis(coefficients_to_values(function, other.space, axis))
    lost = function - project(projection, axis.space, other.space, other.modes)
    return bool(lost.norm() <= 1e-10 * function.norm())
