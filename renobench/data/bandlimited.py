"""Bandlimited random fields, and a nonlinear, non-local target without aliasing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from renobench.data.fields import gaussian_field, squared_wavenumbers
from renobench.data.generator import PeriodicGenerator
from renobench.frames import Space
from renobench.support.options import option


@option("data", "bandlimited")
@dataclass(frozen=True, kw_only=True)
class Bandlimited(PeriodicGenerator):
    """f ↦ g + ½ P_K(f·g), where g is f with mode k damped by 1/(1 + |k|²/16).

    f has the bandlimit K, amplitudes 1/(|k|² + 9) and unit variance in expectation.
    """

    exact = True

    def pairs(
        self, streams: Sequence[np.random.Generator], device: torch.device
    ) -> tuple[Tensor, Tensor]:
        f = gaussian_field(streams, lambda k2: 1 / (k2 + 9), self.dim, self.bandlimit, device)
        damping = 1 + squared_wavenumbers(Space.FOURIER, self.dim, self.bandlimit).to(device) / 16
        g = replace(f, coefficients=f.coefficients / damping)
        # The product reaches 2K. On 3K + 1 points or more, none of it folds back into the band.
        frame = self.layout().frame
        fine = frame.at(3 * self.bandlimit + 1)
        product = fine.synthesis(fine.pseudo_inverse(f) * fine.pseudo_inverse(g))
        in_band = frame.spectral(self.bandlimit).pseudo_inverse(product)
        target = replace(g, coefficients=g.coefficients + in_band / 2)
        return frame.pseudo_inverse(f), frame.pseudo_inverse(target)
