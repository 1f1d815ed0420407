"""Darcy flow through two materials. It is not periodic, and lives on cell centres."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from scipy.sparse.linalg import splu
from torch import Tensor

from renobench.data.fields import gaussian_field
from renobench.data.generator import Generator
from renobench.data.pde.problem import require_finer
from renobench.data.source import Layout
from renobench.frames import Frame, Space
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Count, Positive

_BANDLIMIT = 32  # of the cosine field whose sign places the materials


@option("data", "darcy")
@dataclass(frozen=True, kw_only=True)
class Darcy(Generator):
    """a ↦ u with −∇·(a∇u) = 1 in the unit square, and u = 0 on its edge."""

    resolution: Count = DEFAULT
    truth_resolution: Count = DEFAULT
    permeabilities: tuple[Positive, Positive] = DEFAULT

    def __post_init__(self) -> None:
        super().__post_init__()
        require_finer(self.truth_resolution, self.resolution)

    def layout(self) -> Layout:
        return Layout(Frame.of("centres", [self.resolution] * 2), 1, 1)

    def truth_frame(self) -> Frame:
        return self.layout().frame.at(self.truth_resolution)

    def pairs(
        self, streams: Sequence[np.random.Generator], device: torch.device
    ) -> tuple[Tensor, Tensor]:
        def amplitudes(k2: Tensor) -> Tensor:
            return (k2 > 0) / (np.pi**2 * k2 + 9)

        field = gaussian_field(
            streams, amplitudes, 2, _BANDLIMIT, torch.device("cpu"), Space.COSINE
        )
        inside = self.truth_frame().pseudo_inverse(field).numpy() > 0
        a = np.array(self.permeabilities)[inside.astype(int)]
        u = np.stack([pressure(sample, np.ones_like(sample)) for [sample] in a])
        return torch.from_numpy(a), torch.from_numpy(u[:, None])


def pressure(a: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Solve −∇·(a∇u) = source by finite volumes, which are of second order where a is smooth."""
    n = len(a)
    jumps = sparse.eye_array(n + 1, n) - sparse.eye_array(n + 1, n, k=-1)  # across each face
    matrix = sparse.csc_array((n * n, n * n))
    for across in (
        sparse.kron(jumps, sparse.eye_array(n)),
        sparse.kron(sparse.eye_array(n), jumps),
    ):
        # A face's resistance is that of the half cells beside it; at the edge there is only one.
        resistance = abs(across) @ (0.5 / a.ravel())
        matrix += across.T @ sparse.diags_array(n**2 / resistance) @ across
    return splu(matrix.tocsc(), "MMD_AT_PLUS_A").solve(source.ravel()).reshape(n, n)
