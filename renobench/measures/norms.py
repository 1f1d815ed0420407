"""Norms of samples (sample, channel, *grid)."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from renobench.frames import Frame, change_frame

type Norm = Callable[[Tensor, Frame], Tensor]  # A value for each sample, the same on every grid.


def norms(values: Tensor, p: float = 2, start: int = 1) -> Tensor:
    """Norms over the axes from `start` on, in float64: raw units may be too small to square."""
    dtype = torch.promote_types(values.dtype, torch.float64)
    return torch.linalg.vector_norm(values.flatten(start), p, start, dtype=dtype)


def relative(error: Tensor, reference: Tensor, p: float = 2) -> Tensor:
    """‖error‖ / ‖reference‖ for each sample, over all channels and points.

    A reference that is zero everywhere counts as one everywhere, which gives the absolute error.
    """
    above, below = norms(error, p), norms(reference, p)
    ratio = above / below.masked_fill(below == 0, reference[0].numel() ** (1 / p))
    return ratio.to(torch.promote_types(error.dtype.to_real(), torch.float32))


def rms(values: Tensor, frame: Frame, p: float = 2) -> Tensor:
    """Each sample's root mean square over its channels and the domain; for p = 1, its mean size."""
    points = math.prod(frame.shape) if frame.is_grid else 1  # The bases are orthonormal.
    return norms(values, p) / (values.shape[1] * points) ** (1 / p)


def varying(values: Tensor, frame: Frame) -> Tensor:
    """`values` less the constant of each sample and channel."""
    if frame.is_grid:
        return values - values.mean(tuple(range(2, values.ndim)), keepdim=True)
    constants = frame.spectral(0)
    return values - change_frame(change_frame(values, frame, constants), constants, frame)
