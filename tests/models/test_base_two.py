"""The BFNO's shortcut against its layers, called one by one."""

import pytest
import torch
from helpers import close, shaken, value_and_gradients
from torch.utils.checkpoint import checkpoint

from renobench.frames import Frame
from renobench.models import BFNO
from renobench.models.base_two import in_base_two
from renobench.models.bfno import BregmanLayer


def layer_by_layer(model):
    def function(x):
        x = model.coordinates(x, model.frame_of(x, None))
        return model.projection(model.layers(model.lifting(x)))

    return function


def agree(model, x, tolerance, function=None):
    x.requires_grad_()
    free = [parameter for parameter in model.parameters() if parameter.requires_grad]
    results = (value_and_gradients(f, x, free) for f in (function or model, layer_by_layer(model)))
    for a, b in zip(*results, strict=True):
        assert (a - b).norm() <= tolerance * b.norm()


@pytest.mark.parametrize("beta", [0.5, 3.0, 8.0])
@pytest.mark.parametrize(
    ("kind", "shape"),
    [("periodic", (9,)), ("periodic", (4, 7)), ("centres", (8, 6)), ("periodic", (5, 4, 6))],
)
def test_changes_no_value_or_gradient(kind, shape, beta):
    frame = Frame.of(kind, [9] * len(shape))
    model = shaken(BFNO(len(shape), 2, 3, 5, 3, 3, beta=beta, frame=frame)).double()
    x = 4 * torch.randn(2, 2, *shape, dtype=torch.float64)
    lifted = model.coordinates(x, model.frame_of(x, None))
    assert torch.equal(model(x), in_base_two(model, BregmanLayer, lifted))
    agree(model, x, 1e-13)
    with torch.inference_mode():
        close(model(x), layer_by_layer(model)(x))


@pytest.mark.parametrize("where", ["lifting", "layers.1.affine.pointwise"])
@pytest.mark.parametrize(("h", "overflows"), [(-1e4, False), (19, False), (26, True), (1e4, True)])
def test_one_extreme_channel_is_right_in_float32(where, h, overflows):
    model, x = shaken(BFNO(dim=1, width=3, depth=3)), torch.randn(2, 1, 20) / 10
    model.get_submodule(where).bias.data[0] = h
    assert (in_base_two(model, BregmanLayer, x) is None) is overflows
    agree(model, x, 1e-4)


def test_an_overflow_at_one_point_is_seen_by_a_model_that_is_still_zero():
    model, x = BFNO(width=3), torch.zeros(2, 1, 9, 9)
    x[1, 0, 3, 4], x[1, 0, 5, 5] = 1e4, -1e4
    close(model(x), layer_by_layer(model)(x), 0)


def test_a_grid_too_coarse_for_the_modes_of_an_fft():
    model = shaken(BFNO(dim=1, width=2, max_wavenumber=100)).double()
    agree(model, torch.randn(2, 1, 31, dtype=torch.float64), 1e-13)


@pytest.mark.parametrize("frozen", ["lifting", "layers.0", "layers.1.affine.spectral"])
def test_parts_may_be_frozen_or_shared_and_the_whole_recomputed(frozen):
    model, x = shaken(BFNO(dim=1, width=3)).double(), torch.randn(2, 1, 20, dtype=torch.float64)
    model.layers[3] = model.layers[2]
    model.get_submodule(frozen).requires_grad_(False)
    agree(model, x, 1e-13, lambda v: checkpoint(model, v, use_reentrant=False))


def test_has_the_derivatives_of_finite_differences():
    model = shaken(BFNO(width=2, depth=2, max_wavenumber=1)).double()
    names = [name for name, _ in model.named_parameters()]

    def function(x, *weights):
        return torch.func.functional_call(model, dict(zip(names, weights, strict=True)), x)

    arguments = torch.randn(2, 1, 4, 3).double().requires_grad_(), *model.parameters()
    assert torch.autograd.gradcheck(function, arguments, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, arguments, fast_mode=True)


@pytest.mark.parametrize(
    "name", ["lifting", "layers.2", "layers.2.activation", "projection", "projection.hidden"]
)
def test_a_hook_sees_its_module_in_the_units_of_the_formula(name):
    model, x, seen = shaken(BFNO(dim=1, width=3)), torch.randn(2, 1, 20), []
    model.get_submodule(name).register_forward_hook(lambda *call: seen.append(call[2]))
    model(x), layer_by_layer(model)(x)
    assert torch.equal(*seen)


def test_an_activation_whose_function_is_replaced_is_obeyed():
    model = shaken(BFNO(dim=1, width=3)).double()
    model.layers[1].activation.function = torch.tanh
    agree(model, torch.randn(2, 1, 20, dtype=torch.float64), 1e-13)
