"""Each kernel against its reference, in value and gradient, and as torch's modes see it."""

import itertools
from dataclasses import dataclass

import pytest
import torch
from helpers import close, periodic, value_and_gradients
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from renobench import frames, kernels
from renobench.kernels import activations, axes, modes, pointwise, spectral, stencil


def random(*shape, dtype=torch.float64):
    return torch.randn(*shape, dtype=dtype, requires_grad=True)


def hidden(*shape, dtype=torch.float64):
    """A tensor in the memory layout that the kernels make."""
    order = [*range(2, len(shape)), 0, 1]
    return torch.empty_permuted(shape, order, dtype=dtype).normal_().requires_grad_()


def agree(kernel, reference, x, weights=(), settings=()):
    tolerance = 1e-12 if x.dtype == torch.float64 else 2e-5
    ours, expected = (
        value_and_gradients(lambda v, f=f: f(v, *weights, *settings), x, weights)
        for f in (kernel, reference)
    )
    with torch.no_grad():
        ours.append(kernel(x, *weights, *settings))
    for a, b in zip(ours, [*expected, expected[0]], strict=True):
        assert a.shape == b.shape
        assert (a - b).norm() <= tolerance * b.norm()


# In float32 the larger sizes go through oneDNN.
either_precision = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
either_layout = pytest.mark.parametrize("make", [random, hidden])


@either_precision
@either_layout
@pytest.mark.parametrize(
    ("shape", "outputs"),
    [((2, 3, 5), 2), ((5, 1, 61, 61), 32), ((5, 32, 61, 61), 1), ((9, 24, 61, 61), 48)],
)
def test_pointwise_linear(shape, outputs, make, dtype):
    weights = random(outputs, shape[1], dtype=dtype), random(outputs, dtype=dtype)
    agree(kernels.pointwise_linear, pointwise.reference, make(*shape, dtype=dtype), weights)


@either_precision
@either_layout
@pytest.mark.parametrize(
    ("grid", "wavenumbers", "periods"),
    [
        ((9,), (3,), (1.0,)),
        ((8,), (6,), (1.25,)),
        ((1024,), (100,), (1.0,)),
        ((4, 6), (3, 3), (1.0, 1.0)),
        ((61, 64), (8, 8), (1.0, 1.125)),
        ((61, 61), (30, 30), (1.0, 1.0)),
        ((12, 1, 70), (3, 0, 20), (1.0, 1.0, 1.0)),
        ((16, 15, 14), (4, 3, 7), (1.125, 1.0, 1.0)),
    ],
)
def test_spectral_convolution(grid, wavenumbers, periods, make, dtype):
    weights = [random(modes.mode_count(wavenumbers), 16, 8, dtype=dtype) for _ in range(2)]
    x = make(4, 16, *grid, dtype=dtype)
    agree(kernels.spectral_convolution, spectral.reference, x, weights, (wavenumbers, periods))


@pytest.mark.parametrize("size", [1, 3, 5])
@pytest.mark.parametrize(
    "wraps", [c for n in (1, 2, 3) for c in itertools.product([True, False], repeat=n)], ids=str
)
def test_stencil_convolution(wraps, size):
    x, weight = random(2, 3, *(5, 4, 6)[: len(wraps)]), random(2, 3, *[size] * len(wraps))
    agree(kernels.stencil_convolution, stencil.reference, x, (weight, random(2)), (wraps,))


@either_precision
@either_layout
def test_gelu(make, dtype):
    agree(kernels.gelu, functional.gelu, make(2, 3, 9, 8, dtype=dtype))


@either_precision
@pytest.mark.parametrize("beta", [0.5, 4.0, 1000.0])
def test_softplus(beta, dtype):
    x = hidden(2, 3, 9, 8, dtype=dtype)
    agree(kernels.softplus, activations.softplus_reference, x, settings=[beta])
    sizes = torch.logspace(-8, 30, 2000, dtype=dtype)
    x = torch.cat([-sizes, sizes])
    exact = torch.logaddexp(beta * x.double(), torch.zeros(())) / beta
    assert ((kernels.softplus(x, beta) - exact).abs() <= 3e-7 * (exact + 1 / beta)).all()


@dataclass(frozen=True)
class Smoothed:
    size: int

    def __call__(self, values):
        return torch.fft.irfft(torch.fft.rfft(values)[..., :3], self.size)


@either_precision
@either_layout
@pytest.mark.parametrize(
    ("shape", "sizes"),
    [
        ((2, 3, 7, 6), {2: 5, 3: 9}),
        ((8, 16, 61, 61), {2: 92, 3: 92}),
        ((2, 3, 5, 6, 7), {3: 8}),
        ((3, 2, 200, 1100), {3: 1200}),
    ],
)
def test_map_axes(shape, sizes, make, dtype):
    x, maps = make(*shape, dtype=dtype), {dim: Smoothed(size) for dim, size in sizes.items()}
    agree(kernels.map_axes, axes.reference, x, settings=[maps])
    close(kernels.map_axes(x.detach(), maps), axes.reference(x, maps), 1e-5)


def test_a_tensor_that_is_given_twice_has_its_second_derivative():
    def function(v, weight):
        return kernels.spectral_convolution(v, weight, weight, (2,), (1.0,))

    arguments = random(2, 2, 6), random(3, 2, 2)
    plain, recorded = (
        torch.autograd.grad(function(*arguments).square().sum(), arguments, create_graph=create)
        for create in (False, True)
    )
    for a, b in zip(plain, recorded, strict=True):
        close(a, b)
    assert torch.autograd.gradgradcheck(function, arguments, fast_mode=True)


class Recording(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        self.calls.append(function)
        return function(*args, **kwargs or {})


def calls():
    spectral_weight = random(15, 3, 3)
    return {
        kernels.gelu: (),
        kernels.softplus: (4.0,),
        kernels.map_axes: ({2: Smoothed(9)},),
        kernels.pointwise_linear: (random(2, 3), random(2)),
        kernels.spectral_convolution: (spectral_weight, spectral_weight, (2, 2), (1.0, 1.0)),
        kernels.stencil_convolution: (random(2, 3, 3, 3), random(2), (True, False)),
        frames.change_frame: (periodic(7, 7), periodic(9, 8)),
        frames.shift: (periodic(7, 7), 0.5),
        frames.resample: (11,),
    }


def test_a_function_mode_sees_each_as_one_operation():
    x, arguments_of = random(2, 3, 7, 7), calls()
    assert {getattr(kernels, name) for name in kernels.__all__} <= arguments_of.keys()
    for function, arguments in arguments_of.items():
        with Recording() as mode:
            result = function(x, *arguments)
        assert mode.calls == [function]
        assert torch.equal(result, function(x, *arguments))
