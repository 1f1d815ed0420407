"""Pointwise activations. An invertible σ comes with its Legendre function ψ, where σ⁻¹ = ψ′."""

from abc import ABC, abstractmethod
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn import functional

from renobench import kernels
from renobench.support.errors import UserError
from renobench.support.options import packaged


class GELU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return kernels.gelu(x)


class ReLU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.relu()


class SiLU(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return functional.silu(x)


class Square(nn.Module):
    """x². It only doubles the bandlimit, so a grid 3/2 as fine holds its projection exactly."""

    def forward(self, x: Tensor) -> Tensor:
        return x * x


class Invertible(nn.Module, ABC):
    """A strictly increasing σ. `inverse` and `potential` are defined on its range."""

    @abstractmethod
    def inverse(self, v: Tensor) -> Tensor:
        """σ⁻¹(v)."""

    @abstractmethod
    def potential(self, v: Tensor) -> Tensor:
        """ψ(v)."""


class Softplus(Invertible):
    """log(1 + exp βx)/β, which nears ReLU as β grows."""

    def __init__(self, beta: float) -> None:
        super().__init__()
        self.beta = beta

    def forward(self, x: Tensor) -> Tensor:
        return kernels.softplus(x, self.beta)

    def inverse(self, v: Tensor) -> Tensor:
        return v + (-torch.expm1(-self.beta * v)).log() / self.beta

    def potential(self, v: Tensor) -> Tensor:
        """v²/2 + Li₂(exp −βv)/β². The dilogarithm comes from SciPy, so it has no gradient."""
        from scipy.special import spence

        dilogarithm = spence(-torch.expm1(-self.beta * v).cpu().numpy())
        return v**2 / 2 + v.new_tensor(dilogarithm) / self.beta**2

    def extra_repr(self) -> str:
        return f"beta={self.beta}"


class Sigmoid(Invertible):
    def forward(self, x: Tensor) -> Tensor:
        return x.sigmoid()

    def inverse(self, v: Tensor) -> Tensor:
        return v.logit()

    def potential(self, v: Tensor) -> Tensor:
        return v.xlogy(v) + (1 - v).xlogy(1 - v)


class Tanh(Invertible):
    def forward(self, x: Tensor) -> Tensor:
        return x.tanh()

    def inverse(self, v: Tensor) -> Tensor:
        return v.atanh()

    def potential(self, v: Tensor) -> Tensor:
        return ((1 + v).xlogy(1 + v) + (1 - v).xlogy(1 - v)) / 2


class ISRU(Invertible):
    """The inverse square root unit, x/√(1 + x²)."""

    def forward(self, x: Tensor) -> Tensor:
        return x * (1 + x**2).rsqrt()

    def inverse(self, v: Tensor) -> Tensor:
        return v * (1 - v**2).rsqrt()

    def potential(self, v: Tensor) -> Tensor:
        return -(1 - v**2).sqrt()


class LeakyReLU(Invertible):
    slope = 0.01

    def forward(self, x: Tensor) -> Tensor:
        return functional.leaky_relu(x, self.slope)

    def inverse(self, v: Tensor) -> Tensor:
        return functional.leaky_relu(v, 1 / self.slope)

    def potential(self, v: Tensor) -> Tensor:
        return v * self.inverse(v) / 2


ACTIVATIONS: dict[str, type[nn.Module]] = {
    "gelu": GELU,
    "relu": ReLU,
    "silu": SiLU,
    "square": Square,
    "softplus": Softplus,
    "sigmoid": Sigmoid,
    "tanh": Tanh,
    "isru": ISRU,
    "leaky_relu": LeakyReLU,
}
_BETA = cast(float, packaged("model", "fno")["beta"])  # for the models without a key of their own


def make_activation(name: str, beta: float = _BETA) -> nn.Module:
    """The activation with this `name`. Only softplus uses `beta`."""
    if name not in ACTIVATIONS:
        raise UserError(f"Unknown activation {name!r}. Choose from: {', '.join(ACTIVATIONS)}.")
    return Softplus(beta) if name == "softplus" else ACTIVATIONS[name]()


def require_inverse(name: str) -> None:
    """Refuse an activation that a Bregman layer cannot use."""
    invertible = [key for key, kind in ACTIVATIONS.items() if issubclass(kind, Invertible)]
    if name not in invertible:
        raise UserError(
            f"A Bregman layer needs an activation with an inverse, and {name} has none. "
            f"Set model.activation to one of: {', '.join(invertible)}."
        )
