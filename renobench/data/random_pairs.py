"""The task of the ReNO paper's Figure 4: unrelated inputs and targets, to be memorised."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from renobench.data.fields import gaussian_field
from renobench.data.generator import PeriodicGenerator
from renobench.support.options import option


@option("data", "random_pairs")
@dataclass(frozen=True, kw_only=True)
class RandomPairs(PeriodicGenerator):
    """White noise of bandlimit K: on 2K + 1 points, independent normal values of deviation 1/3."""

    # Nothing carries over from one pair to another.
    n_val: Literal[0] = 0
    n_test: Literal[0] = 0

    exact = True

    def pairs(
        self, streams: Sequence[np.random.Generator], device: torch.device
    ) -> tuple[Tensor, Tensor]:
        def draw() -> Tensor:
            noise = gaussian_field(streams, torch.ones_like, self.dim, self.bandlimit, device)
            return self.layout().frame.pseudo_inverse(noise) / 3

        return draw(), draw()
