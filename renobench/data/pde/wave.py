"""The wave equation."""

from dataclasses import dataclass

from torch import Tensor

from renobench.data.pde.problem import LinearProblem
from renobench.data.pde.spectral import SpectralGrid
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Positive


@option("data", "wave")
@dataclass(frozen=True, kw_only=True)
class Wave(LinearProblem):
    """∂ₜ²u = c² Δu, starting at rest, with the `speed` c."""

    speed: Positive = DEFAULT
    time: Positive = DEFAULT

    def symbol(self, grid: SpectralGrid) -> Tensor:
        return (self.speed * self.time * (-grid.laplacian).sqrt()).cos()
