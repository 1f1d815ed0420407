"""Each fast path against the code that would run without it. It must gain 10% to stay."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import torch
from torch import Tensor
from torch.nn import functional

from benchmarks.harness import DEVICE, Line, Work, costs
from benchmarks.models import our_step
from renobench import kernels, models, resample
from renobench.kernels import (
    activations,
    axes,
    chunks,
    modes,
    pointwise,
    products,
    spectral,
    stencil,
)

WIDTH = 32


def weights(*shape: int) -> Tensor:
    return torch.randn(*shape, device=DEVICE, requires_grad=True)


def hidden(batch: int, *grid: int, channels: int = WIDTH) -> Tensor:
    """(batch, channel, *grid) in the memory layout that the kernels make."""
    return weights(*grid, batch, channels).permute(-2, -1, *range(len(grid)))


def both_passes(function: Callable[..., Tensor], *inputs: object) -> Work:
    tensors, gradient = [x for x in inputs if isinstance(x, Tensor)], function(*inputs).detach()
    return lambda: torch.autograd.grad(function(*inputs), tensors, gradient)


def with_reference(
    kernel: Callable[..., Tensor], reference: Callable[..., Tensor], *inputs: object
) -> tuple[Work, Work]:
    return both_passes(kernel, *inputs), both_passes(reference, *inputs)


def with_setting(work: Work, owner: object, name: str, value: object) -> tuple[Work, Work]:
    """`work` as it is, and with the setting that turns its fast path off."""
    return work, patch.object(owner, name, value)(work)


def spectral_inputs(batch: int, grid: tuple[int, ...], m: int) -> tuple[object, ...]:
    wavenumbers = (m,) * len(grid)
    real, imaginary = (weights(modes.mode_count(wavenumbers), WIDTH, WIDTH) for _ in range(2))
    return hidden(batch, *grid), real, imaginary, wavenumbers, (1.0,) * len(grid)


def by_index_add(matrix: modes._Sparse, x: Tensor) -> Tensor:
    counts = matrix.starts.diff(append=matrix.starts.new_tensor([len(matrix.columns)]))
    terms = x[matrix.columns] * matrix.entries[:, None]
    return x.new_zeros(len(counts), x.shape[1]).index_add_(
        0, torch.repeat_interleave(counts), terms
    )


def round_trip(transform: modes.ByProducts | modes.ByFactors, v: Tensor) -> Work:
    return lambda: transform.synthesis(transform.analysis(v))


def _kernels() -> Iterator[tuple[str, tuple[Work, Work]]]:
    """Forward and backward, on a batch of 16 at 61²."""
    v = hidden(16, 61, 61)
    linear = v, weights(WIDTH, WIDTH), weights(WIDTH)
    yield "pointwise_linear", with_reference(kernels.pointwise_linear, pointwise.reference, *linear)
    inputs = spectral_inputs(16, (61, 61), 8)
    yield (
        "spectral_convolution",
        with_reference(kernels.spectral_convolution, spectral.reference, *inputs),
    )
    x = weights(16, 61, 61, 16).movedim(-1, 1)
    inputs = x, weights(16, 16, 5, 5), weights(16), (True, True)
    yield (
        "stencil_convolution",
        with_reference(kernels.stencil_convolution, stencil.reference, *inputs),
    )
    yield "gelu", with_reference(kernels.gelu, functional.gelu, v)
    yield "softplus", with_reference(kernels.softplus, activations.softplus_reference, v, 4.0)
    yield (
        "map_axes, 61² → 92²",
        with_setting(both_passes(resample, v, 92), axes, "_MAX_MATRIX_ENTRIES", 0),
    )


def _inner_paths() -> Iterator[tuple[str, tuple[Work, Work]]]:
    work = both_passes(kernels.spectral_convolution, *spectral_inputs(16, (61, 61), 8))
    yield "oneDNN's product", with_setting(work, products, "_MIN_ONEDNN_MULTIPLIES", math.inf)
    work = both_passes(kernels.spectral_convolution, *spectral_inputs(8, (61, 61), 30))
    yield "embedding_bag, k≤30", with_setting(work, modes._Sparse, "__call__", by_index_add)
    wide, thin = (torch.randn(16 * 61**2, n, device=DEVICE) for n in (WIDTH, 1))
    work = partial(products.multiply_transposed, wide, wide.clone())
    yield (
        "a weight's gradient as a convolution's",
        with_setting(work, products, "_MIN_CONVOLVED_MULTIPLIES", math.inf),
    )
    work = partial(products.multiply_transposed, wide, thin)
    yield "the gradient of a weight on one channel", with_setting(work, products, "_THIN", 0)
    factors = thin, wide[:1]
    yield "an outer product", (partial(products.multiply, *factors), partial(torch.mm, *factors))
    for n, m in (16384, 96), (4096, 512):
        v, sizes = hidden(4, n).detach(), ((n,), (m,), (1.0,))
        two, one = modes.mode_transform(*sizes, v.dtype, v.device), modes.ByProducts(*sizes, v)
        yield f"two stages, {n}, k≤{m}", (round_trip(two, v), round_trip(one, v))
    work = both_passes(kernels.spectral_convolution, *spectral_inputs(4, (8192,), 1500))
    yield "the FFT, 8192, k≤1500", with_setting(work, modes, "_MAX_PRODUCT_WAVENUMBER", math.inf)
    work = partial(resample, torch.randn(1, 1, 2048, 2048, device=DEVICE), 3072)
    yield "slabs, 2048² → 3072²", with_setting(work, axes, "_SLAB_VALUES", 2**62)
    work = our_step(models.FNO(2, 1, 1, WIDTH, 4, 8), torch.randn(32, 1, 96, 96, device=DEVICE))
    yield (
        "pieces, for memory: a step at 96², batch 32",
        with_setting(work, chunks, "_PIECE_SCALE", 2**20),
    )


def fast_paths(_: Path) -> Iterator[Line]:
    for cases, note in (_kernels(), "against its reference"), (_inner_paths(), "against without"):
        for name, works in cases:
            yield Line(name, *costs(*works, budget=0.4), note)
