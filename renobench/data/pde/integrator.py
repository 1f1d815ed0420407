"""Exponential time differencing of fourth order (ETDRK4, after Cox and Matthews)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

Nonlinear = Callable[[Tensor], Tensor]


def phi(order: int, z: Tensor) -> Tensor:
    """φₙ(z) = Σ zʲ/(j + n)!: by that series near zero, where the closed form cancels."""
    closed, series = z.exp(), torch.zeros_like(z)
    for j in range(order):
        closed = (closed - 1 / math.factorial(j)) / z
    for j in reversed(range(14)):
        series = series * z + 1 / math.factorial(j + order)
    return torch.where(z.abs() < 0.5, series, closed)


class ETDRK4:
    """Steps of length `dt` for û′ = `linear`·û + `nonlinear`(û). The linear part is exact."""

    def __init__(self, linear: Tensor, nonlinear: Nonlinear, dt: float, dtype: torch.dtype) -> None:
        z = linear * dt
        one, two, three = (phi(order, z) for order in (1, 2, 3))
        self.nonlinear = nonlinear
        self.whole, self.half, self.stage, self.first, self.middle, self.last = (
            factor.to(dtype)
            for factor in (
                z.exp(),
                (z / 2).exp(),
                dt / 2 * phi(1, z / 2),
                dt * (one - 3 * two + 4 * three),
                dt * (2 * two - 4 * three),
                dt * (4 * three - two),
            )
        )

    def step(self, u: Tensor) -> Tensor:
        halfway, n_u = self.half * u, self.nonlinear(u)
        a = halfway.addcmul(self.stage, n_u)
        n_a = self.nonlinear(a)
        n_b = self.nonlinear(halfway.addcmul_(self.stage, n_a))
        n_c = self.nonlinear(
            a.mul_(self.half).addcmul_(self.stage, n_b.sub(n_u, alpha=0.5), value=2)
        )
        u = (self.whole * u).addcmul_(self.first, n_u).addcmul_(self.last, n_c)
        return u.addcmul_(self.middle, n_a.add_(n_b))
