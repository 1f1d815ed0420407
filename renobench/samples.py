"""Pairs of functions, which may live on disk, and the chunks in which they are worked through."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from renobench.frames import Frame

# Hidden tensors of about this many grid points stay in a CPU's cache.
_CPU_POINTS, _GPU_POINTS = 2**15, 2**20


class Samples(Protocol):
    """An array (sample, channel, *grid). A tensor is one, and so is a view of a file.

    A slice or a list of sample numbers, in any order, gives a tensor.
    """

    @property
    def shape(self) -> Sequence[int]: ...

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Tensor: ...


@dataclass(frozen=True)
class Split:
    """Inputs and their targets, on one frame."""

    input: Samples
    target: Samples
    frame: Frame

    def __len__(self) -> int:
        return len(self.input)


def chunks(
    count: int, shape: Sequence[int], device_type: str = "cpu", scale: int = 1
) -> Iterator[slice]:
    """Cut `count` samples on a grid of `shape` into even chunks, the same in every run.

    Work with a high cost per chunk asks for chunks that are `scale` times as large.
    """
    points = _CPU_POINTS if device_type == "cpu" else _GPU_POINTS
    size = max(scale * points // math.prod(shape), 1)
    number = math.ceil(count / size)
    return (slice(i * count // number, (i + 1) * count // number) for i in range(number))
