"""Poisson's equation."""

from dataclasses import dataclass

from torch import Tensor

from renobench.data.pde.problem import LinearProblem
from renobench.data.pde.spectral import SpectralGrid
from renobench.support.options import option


@option("data", "poisson")
@dataclass(frozen=True, kw_only=True)
class Poisson(LinearProblem):
    """f ↦ u with −Δu = f, both of zero mean."""

    def symbol(self, grid: SpectralGrid) -> Tensor:
        return -grid.inverse_laplacian
