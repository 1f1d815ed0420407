import itertools

import numpy as np
import pytest
import torch
from helpers import bandlimited, close, periodic, shaken, value_and_gradients
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils.checkpoint import checkpoint

from renobench import resample
from renobench.kernels import modes
from renobench.measures.aliasing import aliasing_error
from renobench.measures.batch import Batch
from renobench.models import BFNO, FNO, AliasFreeFNO, ResFNO, SpectralConv
from renobench.models.activations import Softplus
from renobench.models.layers import Affine, Pointwise

CASES = [
    ((9,), (3,)),
    ((8,), (3,)),
    ((7, 7), (3, 2)),
    ((8, 8), (2, 3)),
    ((6, 11), (2, 4)),
    ((5, 6, 7), (1, 2, 2)),
    ((7, 51), (3, 10)),
    ((6, 5), (0, 0)),
    ((3, 4, 5), (0, 0, 0)),
    ((4, 5, 50), (1, 0, 10)),
]

either_model = pytest.mark.parametrize("kind", [FNO, BFNO])


@pytest.fixture(params=["products", "fft"])
def either_path(request, monkeypatch):
    monkeypatch.setattr(modes, "_MAX_PRODUCT_WAVENUMBER", 99 if request.param == "products" else -1)


def by_fft(conv, x):
    """Multiply mode by mode in a full complex FFT."""
    dims = tuple(range(2, x.ndim))
    spectrum, weights = torch.fft.fftn(x, dim=dims), torch.complex(conv.real, conv.imaginary)
    result = spectrum.new_zeros(len(x), weights.shape[-1], *x.shape[2:])
    first, *later = conv.wavenumbers
    kept = itertools.product(range(first + 1), *(range(-m, m + 1) for m in later))
    for k, weight in zip(kept, weights, strict=True):
        result[..., *k] = (2 if k[0] else 1) * spectrum[..., *k] @ weight
    return torch.fft.ifftn(result, dim=dims).real


@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize(("shape", "wavenumbers"), CASES)
class TestSpectralConv:
    def test_equals_an_fft_in_value_and_gradient(self, shape, wavenumbers):
        conv = SpectralConv(2, 3, wavenumbers).double()
        x = torch.randn(2, 2, *shape, dtype=torch.float64, requires_grad=True)
        ours, reference = (
            value_and_gradients(f, x, conv.parameters()) for f in (conv, lambda v: by_fft(conv, v))
        )
        for a, b in zip(ours, reference, strict=True):
            close(a, b)

    def test_has_no_aliasing_error_where_the_grid_spans(self, shape, wavenumbers):
        conv, frame = SpectralConv(1, 2, wavenumbers).double(), periodic(*shape)
        x = torch.randn(2, 1, *shape, dtype=torch.float64)
        for extra in (1, 2, 9):
            error = aliasing_error(
                conv, Batch(x, frame), periodic(*(n + extra for n in shape))
            ).error
            assert error.abs().max() < 1e-13

    @pytest.mark.parametrize("size", [2, 3, 4])
    def test_a_coarse_grid_is_resampled_up_and_down(self, shape, wavenumbers, size):
        conv = SpectralConv(1, 2, wavenumbers).double()
        x = torch.randn(2, 1, *[size] * len(shape), dtype=torch.float64)
        close(conv(x), resample(by_fft(conv, resample(x, shape)), size))


@pytest.mark.parametrize(("n", "m"), [(196, 96), (256, 127), (315, 100), (1000, 333), (4096, 512)])
def test_a_long_axis_in_two_stages_equals_an_fft_in_value_and_gradient(n, m):
    conv, x = SpectralConv(2, 2, (m,)).double(), torch.randn(3, 2, n).double().requires_grad_()
    assert isinstance(modes.mode_transform((n,), (m,), (1.0,), x.dtype, x.device), modes.ByFactors)
    functions = conv, lambda v: by_fft(conv, v)
    ours, reference = (value_and_gradients(f, x, conv.parameters()) for f in functions)
    for a, b in zip(ours, reference, strict=True):
        close(a, b, 1e-9)


def test_padding_is_a_fraction_of_the_domain():
    padded, plain = SpectralConv(1, 1, (3, 2), (1.25, 1.0)).double(), SpectralConv(1, 1, (3, 2))
    plain.double().load_state_dict(padded.state_dict())
    for n in (8, 16):
        x = bandlimited((n, 5), 2)
        close(padded(x), by_fft(plain, torch.nn.functional.pad(x, (0, 0, 0, n // 4)))[:, :, :n])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("periods", [(1.0, 1.0), (1.25, 1.0)])
@pytest.mark.usefixtures("either_path")
def test_a_layer_has_the_derivatives_of_finite_differences(periods):
    layer = Affine(2, (2, 1), periods, gain=1).double()
    names = [name for name, _ in layer.named_parameters()]
    v = torch.randn(2, 2, 5, 4, dtype=torch.float64, requires_grad=True)

    def function(v, *weights):
        return torch.func.functional_call(layer, dict(zip(names, weights, strict=True)), v)

    arguments = v, *layer.parameters()
    assert torch.autograd.gradcheck(function, arguments, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, arguments, fast_mode=True)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:There is a performance drop")
@pytest.mark.usefixtures("either_path")
@pytest.mark.parametrize("shape", [(7,), (5, 4)])
@either_model
def test_every_way_to_a_second_derivative_gives_that_of_finite_differences(kind, shape):
    model = shaken(kind(dim=len(shape), width=4, depth=2, max_wavenumber=1)).double()
    x, direction = (torch.randn(1, 1, *shape, dtype=torch.float64) for _ in "xd")

    def function(t):
        return model(x + t * direction).square().sum()

    zero, step = torch.zeros((), dtype=torch.float64), 1e-3
    expected = (function(step) - 2 * function(0) + function(-step)) / step**2
    for outer, inner in itertools.product([torch.func.jacfwd, torch.func.jacrev], repeat=2):
        close(outer(inner(function))(zero), expected, 1e-6)
    close(torch.autograd.functional.hessian(function, zero), expected, 1e-6)


@pytest.mark.parametrize("frozen", ["lifting", "layers.0", "layers.1.affine.spectral"])
@either_model
def test_parts_may_be_frozen_or_shared_and_the_whole_recomputed(kind, frozen):
    model = shaken(kind(dim=1, width=3)).double()
    model.layers[3] = model.layers[2]
    x = torch.randn(2, 1, 20, dtype=torch.float64, requires_grad=True)
    free = [p for name, p in model.named_parameters() if not name.startswith(frozen)]
    expected = value_and_gradients(model, x, free)
    model.get_submodule(frozen).requires_grad_(False)
    found = value_and_gradients(lambda v: checkpoint(model, v, use_reentrant=False), x, free)
    for a, b in zip(found, expected, strict=True):
        close(a, b)


def test_inference_equals_training_and_overwrites_nothing_that_a_hook_has_seen():
    model, x, seen = FNO(dim=1, width=3).double(), torch.randn(2, 1, 9).double(), []
    expected, first = model(x), model.layers[0].affine.spectral(model.lifting(x))
    with torch.no_grad():
        close(model(x), expected)
        model.layers[0].affine.spectral.register_forward_hook(lambda *call: seen.append(call[2]))
        close(model(x), expected)
    close(seen[0], first)


def test_inference_does_not_overwrite_what_a_replaced_layer_hands_through():
    projection, v = FNO(dim=1, width=3).projection, torch.randn(2, 6, 9)
    projection.hidden, before = torch.nn.Identity(), v.clone()
    with torch.no_grad():
        projection(v)
    assert torch.equal(v, before)


@pytest.mark.parametrize("order", [*itertools.permutations(range(4))], ids=str)
def test_a_pointwise_map_is_the_same_on_every_memory_layout(order):
    layer, shape = Pointwise(3, 2).double(), (2, 3, 4, 5)
    v = torch.empty_permuted(shape, order, dtype=torch.float64).normal_().requires_grad_()

    def plain(v):
        return torch.einsum("oi,bixy->boxy", layer.weight, v) + layer.bias[:, None, None]

    results = (value_and_gradients(f, v, layer.parameters()) for f in (layer, plain))
    for a, b in zip(*results, strict=True):
        close(a, b)


@pytest.mark.parametrize(
    ("name", "part"),
    [
        ("layers.0", lambda: ResFNO(dim=1, width=4).layers[0]),
        ("layers.0", torch.nn.Identity),
        ("layers.0.affine", lambda: Pointwise(4, 4)),
        ("layers.1.affine.spectral", lambda: torch.nn.Conv1d(4, 4, 1)),
        ("layers.1.affine.pointwise", lambda: Pointwise(4, 4, bias=False)),
        ("layers.1.activation", lambda: Softplus(2.0)),
        ("layers.1.activation", torch.nn.Tanh),
        ("layers", torch.nn.Identity),
        ("layers", torch.nn.Sequential),
        ("projection", lambda: Pointwise(4, 1)),
        ("projection.hidden", lambda: torch.nn.Conv1d(4, 8, 1)),
        ("lifting", lambda: torch.nn.Conv1d(1, 4, 1)),
        ("lifting", lambda: Pointwise(1, 4, bias=False)),
    ],
)
@either_model
def test_a_replaced_part_runs(kind, name, part):
    model, x = shaken(kind(dim=1, width=4)), torch.randn(2, 1, 9)
    before = model(x)
    model.set_submodule(name, part())
    close(model(x), model.projection(model.layers(model.lifting(x))), 1e-6)
    assert not torch.equal(model(x), before)


@pytest.mark.parametrize("layer", [Pointwise(32, 32), Affine(32, (1, 1), (1.0, 1.0), gain=1)])
def test_a_bias_may_be_a_strided_view_on_a_large_grid(layer):
    x = torch.randn(1, 32, 192, 192)
    expected, bias = layer(x), getattr(layer, "pointwise", layer).bias
    bias.data = torch.stack([bias.data, bias.data + 1], dim=1)[:, 0]
    assert torch.equal(layer(x), expected)


@either_model
def test_autocast_changes_no_value_and_may_cover_the_backward_pass(kind):
    model, x = shaken(kind(width=4)), torch.randn(2, 1, 9, 9, requires_grad=True)
    with torch.autocast("cpu", torch.bfloat16):
        cast = value_and_gradients(model, x, model.parameters())
    plain = value_and_gradients(model, x, model.parameters())
    assert torch.equal(cast[0], plain[0])
    for a, b in zip(cast, plain, strict=True):
        assert (a - b).norm() <= 0.02 * b.norm()


@either_model
@pytest.mark.parametrize("create_graph", [False, True])
def test_a_jacobian_may_be_vectorised(kind, create_graph):
    model = shaken(kind(width=3, depth=2, max_wavenumber=1)).double()
    x = torch.randn(1, 1, 5, 4).double()
    both = [torch.autograd.functional.jacobian(model, x, create_graph, False, v) for v in (1, 0)]
    close(*both)
    if create_graph:
        close(*(torch.autograd.grad(j.square().sum(), model.lifting.weight)[0] for j in both))


def test_hooks_on_the_parts_of_a_layer_are_obeyed_and_its_output_may_be_overwritten():
    layer, v = Affine(2, (2,), (1.0,), gain=1).double(), torch.randn(3, 2, 7, dtype=torch.float64)
    layer(v).relu_().sum().backward()
    layer.pointwise.register_forward_hook(lambda module, arguments, output: 0 * output)
    close(layer(v), layer.spectral(v))


@either_model
def test_a_model_can_be_exported_and_traced_and_takes_an_empty_batch(kind):
    model, x = shaken(kind(depth=1)), torch.randn(9, 1, 61, 61)
    modes.mode_transform.cache_clear()
    traced = torch.no_grad()(make_fx(model))(x)
    for graph in (torch.export.export(model, (x,)).module(), traced):
        close(graph(x.flip(-1)), model(x.flip(-1)), 1e-5)
    assert model(x[:0]).shape == (0, 1, 61, 61)


@pytest.mark.parametrize("kind", [FNO, ResFNO, BFNO])
def test_the_tuned_float32_path_equals_float64_in_value_and_gradient(kind):
    model, x = shaken(kind(depth=2)), torch.randn(9, 1, 61, 61, requires_grad=True)
    fast = value_and_gradients(model, x, model.parameters())
    exact = value_and_gradients(model.double(), x.double(), model.parameters())
    for a, b in zip(fast, exact, strict=True):
        assert (a - b).norm() <= 2e-4 * b.norm()


@pytest.mark.usefixtures("either_path")
@pytest.mark.filterwarnings("ignore:There is a performance drop", "ignore::DeprecationWarning")
@either_model
def test_the_tuned_path_has_second_and_forward_derivatives(kind):
    model, x = shaken(kind(depth=2, max_wavenumber=4)), torch.randn(4, 1, 61, 61)

    def derivatives(model, x):
        tangent = torch.func.jvp(model, (x,), (x.flip(-1),))[1]
        x = x.clone().requires_grad_()
        [first] = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        second = torch.autograd.grad(first.square().sum(), model.lifting.weight)[0]
        return tangent, second, torch.func.vmap(model)(torch.stack([x, -x]))

    for a, b in zip(derivatives(model, x), derivatives(model.double(), x.double()), strict=True):
        assert (a - b).norm() <= 1e-3 * b.norm()


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:There is a performance drop")
@pytest.mark.parametrize(
    ("n", "first_call"),
    [
        (37, lambda model, x: torch.inference_mode()(model)(x)),
        (38, lambda model, x: torch.func.hessian(lambda v: model(v).sum())(x)),
        (39, lambda model, x: torch.export.export(model, (x,))),
    ],
)
def test_matrices_that_were_cached_in_any_mode_still_train(n, first_call):
    model, x = AliasFreeFNO(dim=1, width=2, bandlimit=n - 20), torch.randn(1, 1, n)
    first_call(model, x)
    torch.func.hessian(lambda v: model(v).sum())(x)
    model(x.requires_grad_()).sum().backward()
    assert np.isfinite(x.grad.numpy()).all()
