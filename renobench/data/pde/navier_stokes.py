"""The incompressible Navier-Stokes equations in two dimensions, for the vorticity."""

import math
from dataclasses import dataclass
from typing import Literal

import torch
from torch import Tensor

from renobench.data.pde.integrator import Nonlinear
from renobench.data.pde.problem import Evolution
from renobench.data.pde.spectral import SpectralGrid
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Positive


@option("data", "navier_stokes")
@dataclass(frozen=True, kw_only=True)
class NavierStokes(Evolution):
    """∂ₜω + (u, v)·∇ω = ν Δω, where ω = ∂ₓv − ∂ᵧu and (u, v) has no divergence."""

    viscosity: Positive = DEFAULT
    dim: Literal[2] = 2

    @property
    def diffusion(self) -> float:
        return self.viscosity

    def nonlinear(self, grid: SpectralGrid) -> Nonlinear:
        # (u, v)·∇ω = (∂ₓ² − ∂ᵧ²)(uv) + ∂ₓ∂ᵧ(v² − u²), which takes four transforms and not five.
        dx, dy = grid.gradient
        shear, strain = map(grid.product_multiplier, (dy**2 - dx**2, dx * dy))
        to_u, to_v = _velocity(grid)

        def advection(vorticity: Tensor) -> Tensor:
            u, v = grid.values(to_u * vorticity), grid.values(to_v * vorticity)
            result = grid.raw_spectrum(u * v).mul_(shear)
            return result.addcmul_(strain, grid.raw_spectrum(u.square_().addcmul_(v, v, value=-1)))

        return advection

    def rate(self, grid: SpectralGrid, spectrum: Tensor) -> Tensor:
        speed = grid.values(_velocity(grid) * spectrum).abs().sum(1)
        return 2 * math.pi * grid.bandlimit * speed.flatten(1).amax(1)


def _velocity(grid: SpectralGrid) -> Tensor:
    """The symbols that take the vorticity to u and to v."""
    dx, dy = grid.gradient
    return grid.multiplier(torch.stack([-dy, dx]) * grid.inverse_laplacian)
