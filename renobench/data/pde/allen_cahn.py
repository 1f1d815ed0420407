"""The Allen-Cahn equation."""

from dataclasses import dataclass

from torch import Tensor

from renobench.data.pde.integrator import Nonlinear
from renobench.data.pde.problem import Evolution
from renobench.data.pde.spectral import SpectralGrid
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Positive


@option("data", "allen_cahn")
@dataclass(frozen=True, kw_only=True)
class AllenCahn(Evolution):
    """∂ₜu = ν Δu + u − u³."""

    diffusivity: Positive = DEFAULT

    degree = 3

    @property
    def diffusion(self) -> float:
        return self.diffusivity

    def linear(self, grid: SpectralGrid) -> Tensor:
        return super().linear(grid) + 1

    def nonlinear(self, grid: SpectralGrid) -> Nonlinear:
        minus = grid.product_multiplier(-grid.in_band.double())
        return lambda u: grid.raw_spectrum(grid.values(u).pow_(3)).mul_(minus)

    def rate(self, grid: SpectralGrid, spectrum: Tensor) -> Tensor:
        # 3u² is the rate of −u³. Steps at the edge of stability would be far from accurate.
        return 10 * grid.values(spectrum).square().flatten(1).amax(1).clamp(min=1)
