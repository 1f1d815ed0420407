"""Darcy flow through two materials. It is not periodic, and lives on cell centres."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from renobench.data.fields import gaussian_field
from renobench.data.generator import RefinedGenerator
from renobench.data.source import Dataset, Layout
from renobench.frames import Frame, Space, change_frame
from renobench.measures.samples import Samples, Split
from renobench.support.options import DEFAULT, option
from renobench.support.schema import Count, Positive

_BANDLIMIT = 32  # of the cosine field whose sign places the materials


@option("data", "darcy")
@dataclass(frozen=True, kw_only=True)
class Darcy(RefinedGenerator):
    """a ↦ u with −∇·(a∇u) = 1 in the unit square, and u = 0 on its edge.

    a takes one of two `permeabilities` in each cell of the solver's grid. Coarser grids get its
    means over their cells, because its projection would overshoot, even below zero.
    """

    resolution: Count = DEFAULT
    permeabilities: tuple[Positive, Positive] = DEFAULT

    revision = 1

    def layout(self) -> Layout:
        return Layout(Frame.of("centres", [self.resolution] * 2), 1, 1)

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

    def coarsened(self, inputs: Tensor, targets: Tensor, frame: Frame) -> tuple[Tensor, Tensor]:
        return cell_means(inputs, frame.resolution), change_frame(
            targets, self.truth_frame(), frame
        )

    def open(self, cache: Path, device: torch.device) -> Dataset:
        def restrict(pairs: Split, frame: Frame) -> Split:
            return replace(pairs, input=_Averaged(pairs.input, pairs.frame, frame.resolution))

        return replace(super().open(cache, device), restrict=restrict)


@dataclass(frozen=True)
class _Averaged:
    """Values on `frame` whose projection on a `resolution` is the cell means of the `samples`."""

    samples: Samples
    frame: Frame
    resolution: int

    @property
    def shape(self) -> Sequence[int]:
        return self.samples.shape

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: slice | Iterable[int]) -> Tensor:
        means = cell_means(self.samples[index], self.resolution)
        return change_frame(means, self.frame.at(self.resolution), self.frame)


def cell_means(values: Tensor, size: int) -> Tensor:
    """The means over size² cells of a function that is constant in the n² cells of `values`."""
    n = values.shape[-1]
    edges = torch.arange(size + 1, dtype=torch.float64)[:, None] * n / size
    shares = (edges - torch.arange(n)).clamp(0, 1).diff(dim=0) * size / n
    return (shares @ values.double() @ shares.T).to(values.dtype)


def pressure(a: np.ndarray, source: np.ndarray) -> np.ndarray:
    """Solve −∇·(a∇u) = source by finite volumes, which are of second order where a is smooth."""
    from scipy import sparse  # Slow to import, and needed for no other data.
    from scipy.sparse.linalg import splu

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
