"""The wave equation."""

from dataclasses import dataclass

from torch import Tensor

from renobench.data.pde.problem import LinearProblem
from renobench.data.pde.spectral import SpectralGrid
from renobench.support.schema import Positive


@dataclass(frozen=True, kw_only=True)
class Wave(LinearProblem):
    """∂ₜ²u = c² Δu, starting at rest, with the `speed` c."""

    speed: Positive = 1.0
    time: Positive = 0.25

    def symbol(self, grid: SpectralGrid) -> Tensor:
        return (self.speed * self.time * (-grid.laplacian).sqrt()).cos()
