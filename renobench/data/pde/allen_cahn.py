"""The Allen-Cahn equation."""

from dataclasses import dataclass

from torch import Tensor

from renobench.data.pde.integrator import Nonlinear
from renobench.data.pde.problem import Evolution
from renobench.data.pde.spectral import SpectralGrid
from renobench.options import Positive


@dataclass(frozen=True, kw_only=True)
class AllenCahn(Evolution):
    """∂ₜu = ν Δu + u − u³."""

    diffusivity: Positive

    degree = 3

    def linear(self, grid: SpectralGrid) -> Tensor:
        return self.diffusivity * grid.laplacian + 1

    def nonlinear(self, grid: SpectralGrid) -> Nonlinear:
        minus = grid.product_multiplier(-grid.in_band.double())
        return lambda u: grid.raw_spectrum(grid.values(u).pow_(3)).mul_(minus)

    def rate(self, grid: SpectralGrid, spectrum: Tensor) -> Tensor:
        # 3u² is the rate of −u³. Steps at the edge of stability would be far from accurate.
        return 10 * grid.values(spectrum).square().flatten(1).amax(1).clamp(min=1)
