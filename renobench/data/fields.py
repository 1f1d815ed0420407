"""Gaussian random fields."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from renobench.frames import Function, Space


def squared_wavenumbers(space: Space, dim: int, bandlimit: int) -> Tensor:
    """|k|² for each coefficient of a function of that `bandlimit`."""
    k = torch.from_numpy(space.wavenumbers(space.modes(bandlimit))).double()
    return torch.stack(torch.meshgrid([k**2] * dim, indexing="ij")).sum(0)


def gaussian_field(
    streams: Sequence[np.random.Generator],
    amplitude: Callable[[Tensor], Tensor],
    dim: int,
    bandlimit: int,
    device: torch.device,
    space: Space = Space.FOURIER,
) -> Function:
    """One field per stream, in float64, with unit variance in expectation.

    Coefficients are independent and normal, with deviations in proportion to `amplitude`(|k|²).
    They are drawn without regard to any grid, so a field is the same function on all of them.
    """
    deviations = amplitude(squared_wavenumbers(space, dim, bandlimit))
    noise = torch.from_numpy(np.stack([s.standard_normal(deviations.shape) for s in streams]))
    return Function((space,) * dim, (noise * deviations / deviations.norm())[:, None].to(device))
