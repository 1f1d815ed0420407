"""The few fast operations that models and frames are built from.

Each takes and returns (batch, channel, *grid), and is one operation to a `TorchFunctionMode`.
Its file also holds its reference, which says in plain torch operators what it computes.
"""

from renobench.kernels.activations import gelu, softplus
from renobench.kernels.axes import map_axes
from renobench.kernels.pointwise import pointwise_linear
from renobench.kernels.spectral import spectral_convolution
from renobench.kernels.stencil import stencil_convolution

__all__ = [
    "gelu",
    "map_axes",
    "pointwise_linear",
    "softplus",
    "spectral_convolution",
    "stencil_convolution",
]
