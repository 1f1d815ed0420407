"""The order of a tensor's axes in memory.

Hidden tensors have the shape (batch, channel, *grid), but lie in memory as (*grid, batch, channel).
There a transform along the grid and a map of the channels are both products of contiguous matrices.
"""

from collections.abc import Sequence

import torch
from torch import Tensor


def memory_order(x: Tensor) -> list[int]:
    """The axes of `x`, from the outermost in memory to the innermost."""
    if torch.compiler.is_compiling():  # Comparing strides would fix the sizes of the graph.
        return list(range(x.ndim))
    return sorted(range(x.ndim), key=x.stride().__getitem__, reverse=True)


def unpermute(x: Tensor, order: Sequence[int]) -> Tensor:
    """The inverse of `permute(order)`."""
    return x.permute([order.index(axis) for axis in range(x.ndim)])
