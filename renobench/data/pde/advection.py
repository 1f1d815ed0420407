"""Advection at a constant velocity."""

from dataclasses import dataclass

from torch import Tensor

from renobench.data.pde.problem import LinearProblem
from renobench.data.pde.spectral import SpectralGrid
from renobench.support.schema import Positive


@dataclass(frozen=True, kw_only=True)
class Advection(LinearProblem):
    """∂ₜu + c Σᵢ ∂ᵢu = 0, with the `velocity` c along every axis."""

    velocity: float = 1.0
    time: Positive = 0.25

    def symbol(self, grid: SpectralGrid) -> Tensor:
        return (-self.velocity * self.time * grid.gradient.sum(0)).exp()
