import numpy as np
import pytest
import torch
from helpers import close
from scipy.optimize import minimize
from torch import nn

from renobench.models import BFNO, FNO, AliasFreeBFNO, ResFNO
from renobench.support.errors import UserError

RANGES = {
    "softplus": (1e-9, None),
    "sigmoid": (1e-9, 1 - 1e-9),
    "tanh": (-1 + 1e-9, 1 - 1e-9),
    "isru": (-1 + 1e-9, 1 - 1e-9),
    "leaky_relu": (None, None),
}
invertible = pytest.mark.parametrize("name", RANGES)


def layer_of(kind, name):
    layer = kind(dim=1, width=2, depth=2, max_wavenumber=1, activation=name).double().layers[0]
    for parameter in layer.parameters():
        nn.init.normal_(parameter, std=0.3)
    return layer.requires_grad_(False), torch.randn(1, 2, 3, dtype=torch.float64) / 2


def argmin(objective, like, name):
    def flat(w):
        return float(objective(torch.from_numpy(w).view_as(like)))

    options = {"ftol": 0, "gtol": 1e-10}
    start, bounds = np.full(like.numel(), 0.5), [RANGES[name]] * like.numel()
    return minimize(flat, start, jac="3-point", bounds=bounds, options=options).x.reshape(
        like.shape
    )


@invertible
def test_the_layer_is_the_literal_formula(name):
    layer, h = layer_of(BFNO, name)
    sigma, affine = layer.activation, layer.affine
    v = sigma(h)
    local = torch.einsum("oi,bix->box", affine.pointwise.weight, v) + affine.pointwise.bias[:, None]
    close(sigma(layer(h)), sigma(sigma.inverse(v) + affine.spectral(v) + local))


@invertible
def test_the_classical_layer_minimises_the_potential(name):
    layer, v = layer_of(FNO, name)
    psi, drive = layer.activation.potential, layer.affine(v)
    close(argmin(lambda w: (psi(w) - w * drive).sum(), v, name), layer(v), 1e-5)


@invertible
def test_the_bregman_layer_minimises_the_divergence(name):
    layer, h = layer_of(BFNO, name)
    sigma = layer.activation
    v, psi = sigma(h), sigma.potential
    slope = (psi(v + 1e-7) - psi(v - 1e-7)) / 2e-7  # ψ′, without using σ⁻¹

    def objective(w):
        return (psi(w) - psi(v) - slope * (w - v) - w * layer.affine(v)).sum()

    close(argmin(objective, v, name), sigma(layer(h)), 1e-4)


def test_the_residual_layer_adds_the_classical_one():
    layer, v = layer_of(ResFNO, "tanh")
    close(layer(v), v + layer.affine(v).tanh())


@pytest.mark.parametrize("kind", [BFNO, AliasFreeBFNO])
def test_each_layer_starts_as_the_identity(kind):
    h = torch.randn(2, 4, 9, 8)
    assert torch.equal(kind(width=4).layers(h), h)


@pytest.mark.parametrize("beta", [4, 1000])
def test_stays_finite_at_depth_64(beta):
    model = BFNO(dim=1, width=8, depth=64, beta=beta)
    for parameter in model.layers.parameters():
        nn.init.normal_(parameter, std=0.05)
    output = model(100 * torch.randn(2, 1, 32))
    output.square().mean().backward()
    assert output.isfinite().all()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


@pytest.mark.parametrize("name", ["relu", "gelu", "silu", "square"])
def test_refuses_an_activation_without_an_inverse(name):
    with pytest.raises(UserError, match=f"{name} has none"):
        BFNO(activation=name)
