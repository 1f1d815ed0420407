"""Function spaces on [0, 1], each with a nested basis that is orthonormal in L².

    FOURIER      1, √2 cos 2πx, −√2 sin 2πx, √2 cos 4πx, −√2 sin 4πx, …
    COSINE       1, √2 cos πx, √2 cos 2πx, …
    POLYNOMIAL   √(2k+1) P_k(2x − 1), with the Legendre polynomials P_k

The signs make Fourier coefficients 2k−1 and 2k the real and imaginary part of √2 f̂(k).
Cutting a coefficient vector short is an orthogonal projection, and its norm is the function's.
"""

import math
from dataclasses import dataclass
from enum import StrEnum
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from renobench.support.errors import UserError

MAX_DENSE_SIZE = 4096


class Space(StrEnum):
    FOURIER = "fourier"
    COSINE = "cosine"
    POLYNOMIAL = "polynomial"

    def wavenumbers(self, modes: int) -> np.ndarray:
        """The wavenumber, or the degree, of each of the first `modes` basis functions."""
        index = np.arange(modes)
        return (index + 1) // 2 if self is Space.FOURIER else index

    def modes(self, bandlimit: int) -> int:
        """The number of basis functions up to the wavenumber `bandlimit`."""
        return 2 * bandlimit + 1 if self is Space.FOURIER else bandlimit + 1

    def basis(self, points: np.ndarray, modes: int) -> np.ndarray:
        """The first `modes` basis functions at `points`, as (points, modes)."""
        k = self.wavenumbers(modes)
        if self is Space.POLYNOMIAL:
            return np.polynomial.legendre.legvander(2 * points - 1, modes - 1) * np.sqrt(2 * k + 1)
        angles = np.pi * np.outer(points, k)
        if self is Space.FOURIER:
            angles = 2 * angles + np.pi / 2 * (np.arange(modes) == 2 * k)
        return np.where(k == 0, 1.0, math.sqrt(2) * np.cos(angles))


@dataclass(frozen=True)
class Function:
    """A batch of functions: coefficients (batch, channel, *modes) in the product of `spaces`."""

    spaces: tuple[Space, ...]
    coefficients: Tensor

    def norm(self) -> Tensor:
        """The L² norm of each sample, over all its channels."""
        return self.coefficients.flatten(1).norm(dim=1)


def project(coefficients: Tensor, source: Space, target: Space, modes: int) -> Tensor:
    """Project on the first `modes` basis functions of `target`, along the last axis."""
    size = coefficients.shape[-1]
    if source is not target:
        return coefficients @ coefficients.new_tensor(_gram(source, size, target, modes))
    if size >= modes:
        return coefficients[..., :modes]
    return functional.pad(coefficients, (0, modes - size))


def translate(coefficients: Tensor, distance: float) -> Tensor:
    """The Fourier coefficients of f(x − distance). The last axis must have an odd length."""
    angles = 2 * np.pi * distance * np.arange(1, coefficients.shape[-1] // 2 + 1)
    cos, sin = coefficients.new_tensor(np.cos(angles)), coefficients.new_tensor(np.sin(angles))
    real, imaginary = coefficients[..., 1::2], coefficients[..., 2::2]
    turned = torch.stack([real * cos + imaginary * sin, imaginary * cos - real * sin], dim=-1)
    return torch.cat([coefficients[..., :1], turned.flatten(-2)], dim=-1)


def require_dense(size: int, what: str) -> None:
    """Refuse a transform that has no fast form on an axis too long for its matrix."""
    if size > MAX_DENSE_SIZE + 1:
        raise UserError(
            f"{what} needs a dense matrix, so an axis may have at most {MAX_DENSE_SIZE:,} values, "
            f"not {size:,}. Use a coarser grid or a uniform frame of the same space."
        )


@lru_cache(maxsize=16)
def _gram(source: Space, source_modes: int, target: Space, target_modes: int) -> np.ndarray:
    """The inner products of two bases, by a Gauss rule long enough to be exact to round-off."""
    from scipy.special import roots_legendre

    require_dense(max(source_modes, target_modes), f"A change from {source} to {target} functions")
    nodes, weights = roots_legendre(source_modes + target_modes + 32)
    points = (nodes + 1) / 2
    return source.basis(points, source_modes).T * (weights / 2) @ target.basis(points, target_modes)
