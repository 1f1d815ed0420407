"""Pairs of functions, which may live on disk."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from torch import Tensor

from renobench.frames import Frame
from renobench.kernels.chunks import chunk_size, even_slices
from renobench.measures.batch import Batch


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

    def __getitem__(self, index: Any) -> Batch:
        return Batch(self.input[index], self.frame, self.target[index])

    def targets(self) -> Iterator[Tensor]:
        """All the targets in float64, a few at a time."""
        for part in even_slices(len(self), chunk_size(self.frame.shape)):
            yield self.target[part].cpu().double()
