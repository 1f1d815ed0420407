"""Advection at a constant velocity."""

from dataclasses import dataclass

from torch import Tensor

from renobench.data.pde.problem import LinearProblem
from renobench.data.pde.spectral import SpectralGrid
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Positive


@option("data", "advection")
@dataclass(frozen=True, kw_only=True)
class Advection(LinearProblem):
    """∂ₜu + c Σᵢ ∂ᵢu = 0, with the `velocity` c along every axis."""

    velocity: float = DEFAULT
    time: Positive = DEFAULT

    def symbol(self, grid: SpectralGrid) -> Tensor:
        return (-self.velocity * self.time * grid.gradient.sum(0)).exp()
