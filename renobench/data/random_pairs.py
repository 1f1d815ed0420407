"""The task of the ReNO paper's Figure 4: unrelated inputs and targets, to be memorised."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from renobench.data.fields import gaussian_field, require_resolution
from renobench.data.generator import Generator
from renobench.data.source import Layout
from renobench.frames import Frame
from renobench.options import Count, Dimension


@dataclass(frozen=True, kw_only=True)
class RandomPairs(Generator):
    """White noise of bandlimit K: on 2K + 1 points, independent normal values of deviation 1/3."""

    n_test: Literal[0] = 0  # Nothing carries over from one pair to another.
    dim: Dimension = 2
    resolution: Count = 61
    bandlimit: Count = 30

    exact = True

    def __post_init__(self) -> None:
        require_resolution(self.resolution, self.bandlimit)

    def layout(self) -> Layout:
        return Layout(Frame.of("periodic", [self.resolution] * self.dim), 1, 1)

    def pairs(
        self, streams: Sequence[np.random.Generator], device: torch.device
    ) -> tuple[Tensor, Tensor]:
        def draw() -> Tensor:
            noise = gaussian_field(streams, torch.ones_like, self.dim, self.bandlimit, device)
            return self.layout().frame.pseudo_inverse(noise) / 3

        return draw(), draw()
