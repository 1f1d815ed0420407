"""How a function's size is spread over wavenumbers."""

import functools

import numpy as np
from torch import Tensor

from renobench.frames.frame import Frame


def shell_spectrum(values: Tensor, frame: Frame) -> np.ndarray:
    """The RMS norm of the part whose largest wavenumber, over the axes, is 0, 1, 2, …

    The shells are cubes, so a function of bandlimit K has nothing beyond entry K.

    Args:
        values: (batch, channel, *frame.shape).
        frame: The frame that they are on.

    Returns:
        One norm for each wavenumber, averaged over the samples and the channels.
    """
    power = frame.synthesis(values.double()).coefficients.square().mean((0, 1)).cpu().numpy()
    wavenumbers = (space.wavenumbers(n) for space, n in zip(frame.spaces, power.shape, strict=True))
    shells = functools.reduce(np.maximum.outer, wavenumbers)
    return np.sqrt(np.bincount(shells.ravel(), power.ravel()))
