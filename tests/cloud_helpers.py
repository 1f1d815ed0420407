"""Point clouds, and operators whose dependence on them is known. benchmarks/ uses them too."""

import torch
from torch import Tensor


def cloud(count: int, seed: int, dim: int = 2, kind: str = "even") -> tuple[Tensor, Tensor, Tensor]:
    """A smooth function's values, positions and weights, each (1, point, channel).

    The `kind` is "even" or "uneven" for random points, or "grid".
    """
    generator = torch.Generator().manual_seed(seed)
    x = torch.rand(count, dim, generator=generator)
    if kind == "grid":
        side = round(count ** (1 / dim))
        x = torch.cartesian_prod(*[(torch.arange(side) + 0.5) / side] * dim).reshape(-1, dim)
    w = torch.full((len(x), 1), 1 / len(x))
    if kind == "uneven":
        x, w = (x + x**2) / 2, w * (0.5 + x).prod(1, keepdim=True)
    waves, phases = (torch.randn(n, 4, generator=generator) for n in (dim, 1))
    u = torch.sin(4 * x @ waves + 3 * phases).sum(1, keepdim=True) / 2 + 0.5
    return u[None], x[None], w[None]


def distances(x: Tensor) -> Tensor:
    return torch.cdist(x, x, compute_mode="donot_use_mm_for_euclid_dist")


def gaussian(x: Tensor, width: float) -> Tensor:
    return torch.exp(-(distances(x) / width).square().clamp(max=50))


def others(x: Tensor) -> Tensor:
    return 1 - torch.eye(x.shape[1], dtype=x.dtype)


def two_layers(u: Tensor, w: Tensor, kernel: Tensor) -> Tensor:
    kernel = kernel / (kernel @ w).clamp(min=1e-9)
    return kernel @ (w * torch.nn.functional.gelu(3 * kernel @ (w * u) - 1))


def attention(u: Tensor, bias: Tensor | float) -> Tensor:
    return (u @ u.mT + bias).softmax(2) @ u


def standardised(u: Tensor, w: Tensor) -> Tensor:
    """With the n - 1 of an unbiased variance, whose effect vanishes."""
    w, n = w / w.sum(1, keepdim=True), u.shape[1]
    centred = u - (w * u).sum(1, keepdim=True)
    return centred / ((w * centred**2).sum(1, keepdim=True) * n / (n - 1)).sqrt()


def nearest(u: Tensor, x: Tensor, k: int) -> Tensor:
    return u[0][distances(x)[0].topk(k, largest=False).indices].mean(1)[None]


def singular(x: Tensor) -> Tensor:
    return (distances(x) + 1 - others(x)) ** (-x.shape[2] / 4) * others(x)


SOUND = {
    "pointwise": lambda u, x, w: torch.tanh(u + x),
    "integral": lambda u, x, w: (w * u).sum(1),
    "wide kernel": lambda u, x, w: gaussian(x, 0.5) @ (w * u),
    "narrow kernel": lambda u, x, w: gaussian(x, 0.05) @ (w * u),
    "two nonlinear local layers": lambda u, x, w: two_layers(u, w, (distances(x) < 0.1).to(u)),
    "weighted attention": lambda u, x, w: attention(u, w.log().mT),
    "maximum": lambda u, x, w: u - u.amax(1, keepdim=True),
    "unbiased variance": lambda u, x, w: standardised(u, w),
    "nonlinear, without self-loops": lambda u, x, w: two_layers(u, w, gaussian(x, 0.2) * others(x)),
    "singular kernel": lambda u, x, w: torch.tanh(singular(x) @ (w * u)),
}
# Each with the dependences that must be found, and those that it also has.
FAULTY = {
    "mean": (lambda u, x, w: u - u.mean(1, keepdim=True), {"density"}, set()),
    "global mean": (lambda u, x, w: u.mean(1), {"density"}, set()),
    "kernel mean": (lambda u, x, w: gaussian(x, 0.2) @ u / u.shape[1], {"density"}, set()),
    "attention": (lambda u, x, w: attention(u, 0), {"density"}, set()),
    "sum": (lambda u, x, w: gaussian(x, 0.2) @ u, {"count"}, {"density"}),
    "integral × count": (lambda u, x, w: gaussian(x, 0.2) @ (w * u) * u.shape[1], {"count"}, set()),
    "8 nearest": (lambda u, x, w: nearest(u, x, 8), {"count"}, {"density"}),
    "convolution": (
        lambda u, x, w: torch.conv1d(u.mT, u.new_tensor([[[1, 2, 1]]]), padding=1).mT,
        {"order"},
        set(),
    ),
    "cumsum": (lambda u, x, w: (w * u).cumsum(1), {"order"}, set()),
}
