import itertools

import numpy as np
import pytest
import scipy.signal
import torch
from helpers import close
from hypothesis import given
from hypothesis import strategies as st

from renobench import resample
from renobench.support.errors import UserError


def by_scipy(x, shape):
    for axis, size in enumerate(shape, start=x.ndim - len(shape)):
        x = scipy.signal.resample(np.asarray(x), size, axis=axis)
    return x


def test_equals_scipy_for_all_small_sizes():
    for source, target in itertools.product(range(1, 19), repeat=2):
        x = torch.randn(2, 2, source, dtype=torch.float64)
        close(resample(x, [target]), by_scipy(x, [target]))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ((700,), (1024,)),
        ((1024,), (700,)),
        ((701,), (500,)),
        ((6, 600), (9, 400)),
        ((600, 5), (801, 4)),
    ],
)
def test_equals_scipy_on_the_fft_path(source, target):
    x = torch.randn(1, 2, *source, dtype=torch.float64)
    close(resample(x, target), by_scipy(x, target))


@given(
    st.lists(st.tuples(st.integers(1, 9), st.integers(1, 9)), min_size=1, max_size=3), st.randoms()
)
def test_equals_scipy_whatever_the_memory_layout(sizes, random):
    source, target = zip(*sizes, strict=True)
    x = torch.randn(2, 3, *source, dtype=torch.float64)
    order = random.sample(range(x.ndim), x.ndim)
    strided = x.permute(order).contiguous().permute(np.argsort(order).tolist())
    close(resample(strided, target), by_scipy(x, target))


@pytest.mark.parametrize(
    ("k", "source", "target"),
    [((3,), (7,), (12,)), ((2, -3), (8, 7), (5, 10)), ((1, 2, -2), (4, 5, 6), (7, 6, 5))],
)
def test_is_exact_on_pure_modes(k, source, target):
    def mode(shape):
        x = np.meshgrid(*(np.arange(n) / n for n in shape), indexing="ij")
        return torch.tensor(np.cos(2 * np.pi * np.tensordot(k, x, 1) + 0.3))[None, None]

    close(resample(mode(source), target), mode(target))


def test_a_coarser_grid_projects_and_does_not_subsample():
    high = torch.cos(2 * torch.pi * 5 * torch.arange(16, dtype=torch.float64) / 16)[None, None]
    close(resample(high, 8), torch.zeros(1, 1, 8))


def test_large_float32_products_equal_scipy_in_value_and_gradient():
    x = torch.randn(4, 16, 61, 61, requires_grad=True)
    y = resample(x, (92, 64))
    close(y, by_scipy(x.detach().double(), (92, 64)), 1e-5)
    weight, exact = torch.randn_like(y), x.detach().double().requires_grad_()
    (y * weight).sum().backward()
    (resample(exact, (92, 64)) * weight).sum().backward()
    close(x.grad, exact.grad, 2e-5)


def test_long_axes_need_no_dense_matrix():
    for source, target in [((65536,), (98304,)), ((2048, 2048), (2049, 2050))]:
        x = torch.randn(1, 1, *source)
        close(resample(resample(x, target), source), x, 1e-4)


def test_takes_integers_and_complex_numbers_and_never_returns_its_input():
    close(resample(torch.tensor([[[1, 3]]]), 4), [[[1.0, 2, 3, 2]]], 1e-6)
    z = torch.randn(1, 1, 5, dtype=torch.complex128)
    close(resample(z, 8), by_scipy(z, [8]))
    x = torch.randn(1, 1, 5)
    assert resample(x, 5).data_ptr() != x.data_ptr()


@pytest.mark.parametrize("shape", [[0], [-3], [], [4] * 5, [10**13]])
def test_refuses_impossible_sizes(shape):
    with pytest.raises(UserError):
        resample(torch.zeros(1, 1, 4), shape)
