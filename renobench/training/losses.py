"""The norms in which the loss takes each sample's relative error."""

from dataclasses import dataclass
from typing import Literal, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from renobench.frames import Frame, Space
from renobench.kernels.constants import constant
from renobench.measures.norms import norms, rms


@runtime_checkable
class Norm(Protocol):
    def __call__(self, values: Tensor, frame: Frame) -> Tensor:
        """The norm of each of `values` (sample, channel, *grid), which no finer grid changes."""


@dataclass(frozen=True)
class Lp:
    p: Literal[1, 2]

    def __call__(self, values: Tensor, frame: Frame) -> Tensor:
        return rms(values, frame, self.p)


@dataclass(frozen=True)
class H1:
    """√(‖f‖² + ‖∇f‖²), with exact derivatives on the unit cube."""

    def __call__(self, values: Tensor, frame: Frame) -> Tensor:
        return norms(_with_gradient(values, frame))


def _with_gradient(values: Tensor, frame: Frame) -> Tensor:
    """The function and each partial derivative, as coefficients in orthonormal bases."""
    coefficients = frame.synthesis(values).coefficients
    parts = [coefficients]
    for dim, space in enumerate(frame.spaces, start=2):
        along = coefficients.movedim(dim, -1)
        derivative = constant(along, _derivative, space, along.shape[-1])
        derivative = along @ derivative if derivative.ndim == 2 else along * derivative
        parts.append(derivative.movedim(-1, dim))
    return torch.cat(parts, dim=1)


def _derivative(space: Space, modes: int) -> np.ndarray:
    """d/dx on the coefficients: a matrix for polynomials, and else a factor for each mode."""
    k = space.wavenumbers(modes)
    if space is not Space.POLYNOMIAL:
        return (2 if space is Space.FOURIER else 1) * np.pi * k
    steps = k[:, None] - k  # P′ₖ sums (2j + 1) Pⱼ over j = k − 1, k − 3, …
    return 2 * np.sqrt(np.outer(2 * k + 1, 2 * k + 1)) * (steps > 0) * (steps % 2)
