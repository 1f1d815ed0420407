"""One-dimensional frames. Each acts on the last axis of a tensor.

An axis of `size` values stands for a subspace of the first `modes` basis functions of its space.
`synthesis` (T) turns values into basis coefficients. `pseudo_inverse` (T†) turns `modes`
coefficients into the values of their orthogonal projection on that subspace.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from torch import Tensor

from renobench.frames.spaces import Space, project
from renobench.support.errors import UserError


@dataclass(frozen=True)
class Axis(ABC):
    size: int

    kind: ClassVar[str]
    smallest: ClassVar[int] = 1

    def __post_init__(self) -> None:
        if self.size < self.smallest:
            raise UserError(
                f"A {self.kind} axis needs a size of at least {self.smallest}, not {self.size}."
            )

    @property
    @abstractmethod
    def space(self) -> Space: ...

    @property
    def modes(self) -> int:
        return self.size

    @property
    def bandlimit(self) -> int:
        """The highest wavenumber that is held in every phase."""
        rank = min(self.size, self.modes)
        return (rank - 1) // 2 if self.space is Space.FOURIER else rank - 1

    @property
    def condition(self) -> float:
        """How much the frame amplifies round-off in its values; near 1 on all regular grids."""
        return 1.0

    @abstractmethod
    def points(self) -> np.ndarray:
        """Where in [0, 1] the values lie."""

    @abstractmethod
    def synthesis(self, values: Tensor) -> Tensor:
        """T: from values (…, size) to coefficients (…, modes)."""

    @abstractmethod
    def pseudo_inverse(self, coefficients: Tensor) -> Tensor:
        """T†: from coefficients (…, modes) to values (…, size)."""


@dataclass(frozen=True)
class Coefficients(Axis):
    """The first n basis coefficients themselves."""

    basis: Space = Space.FOURIER

    kind = "fourier"

    @property
    def space(self) -> Space:
        return self.basis

    def points(self) -> np.ndarray:
        raise UserError("Fourier coefficients are not values on a grid, which this model needs.")

    def synthesis(self, values: Tensor) -> Tensor:
        return values

    def pseudo_inverse(self, coefficients: Tensor) -> Tensor:
        return coefficients


def coefficients_to_values(coefficients: Tensor, space: Space, axis: Axis) -> Tensor:
    """T† of a function that is given by any number of coefficients, in any `space`."""
    return axis.pseudo_inverse(project(coefficients, space, axis.space, axis.modes))
