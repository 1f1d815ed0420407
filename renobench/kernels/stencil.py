"""A convolution whose reach is a number of cells."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional

from renobench.kernels.operations import single_operation

_CONVOLUTIONS = {3: torch.conv1d, 4: torch.conv2d, 5: torch.conv3d}


@single_operation
def stencil_convolution(
    x: Tensor, weight: Tensor, bias: Tensor, periodic: Sequence[bool]
) -> Tensor:
    """A convolution that keeps the grid's size.

    Args:
        x: (batch, in, *grid), with one to three grid axes.
        weight: (out, in, *stencil), with one odd size for all axes.
        bias: (out,).
        periodic: For each grid axis, whether it wraps around. The others are padded with zeros.

    Returns:
        (batch, out, *grid).
    """
    reach = weight.shape[-1] // 2
    x = x.movedim(1, -1)  # The fast convolutions want the channels last in memory.
    for dim, wraps in enumerate(periodic, start=1):
        if wraps and reach:
            x = torch.cat([x.narrow(dim, -reach, reach), x, x.narrow(dim, 0, reach)], dim)
    zeros = [0 if wraps else reach for wraps in periodic]
    return _CONVOLUTIONS[x.ndim](x.contiguous().movedim(-1, 1), weight, bias, 1, zeros)


def reference(x: Tensor, weight: Tensor, bias: Tensor, periodic: Sequence[bool]) -> Tensor:
    reach = weight.shape[-1] // 2
    wrapped = [reach if wraps else 0 for wraps in reversed(periodic) for _side in range(2)]
    zeros = [0 if wraps else reach for wraps in periodic]
    return _CONVOLUTIONS[x.ndim](functional.pad(x, wrapped, "circular"), weight, bias, 1, zeros)
