"""Burgers' equation."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import Tensor

from renobench.data.pde.integrator import Nonlinear
from renobench.data.pde.problem import Evolution
from renobench.data.pde.spectral import SpectralGrid
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Positive


@option("data", "burgers")
@dataclass(frozen=True, kw_only=True)
class Burgers(Evolution):
    """∂ₜu + ∂ₓ(u²/2) = ν ∂ₓ²u."""

    viscosity: Positive = DEFAULT
    dim: Literal[1] = 1

    @property
    def diffusion(self) -> float:
        return self.viscosity

    def nonlinear(self, grid: SpectralGrid) -> Nonlinear:
        flux = grid.product_multiplier(-grid.gradient[0] / 2)
        return lambda u: grid.raw_spectrum(grid.values(u).square_()).mul_(flux)

    def rate(self, grid: SpectralGrid, spectrum: Tensor) -> Tensor:
        return 2 * math.pi * grid.bandlimit * grid.values(spectrum).abs().flatten(1).amax(1)
