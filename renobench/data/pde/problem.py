"""What the periodic equations share: random data, a time step, and a check of the result."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from renobench.data.fields import gaussian_field
from renobench.data.generator import PeriodicGenerator, RefinedGenerator
from renobench.data.pde.integrator import ETDRK4, Nonlinear
from renobench.data.pde.spectral import SpectralGrid
from renobench.frames import Frame
from renobench.kernels.chunks import DRAW_SCALE, STEP_SCALE, chunk_size, chunks
from renobench.measures.norms import norms
from renobench.measures.round_off import MARGIN, noise_like
from renobench.support.errors import UserError
from renobench.support.options import DEFAULT
from renobench.support.schema import NonNegative, Positive

_RATE_PER_STEP = 1.5  # RK4 is stable up to 2.8.
_MIN_STEPS, _MAX_STEPS = 32, 10**6
_STEPS_PER_STAGE = 4
_LEAST_REMAINDER = 1e-14  # Float32 cannot square much less.
_MAX_ROUND_OFF, _MAX_PROBES = 1e-3, 8
_MAX_TAIL = 2e-3  # The share of a solution's norm that its top tenth of wavenumbers may hold.


@dataclass(frozen=True, kw_only=True)
class Problem(PeriodicGenerator):
    """Solutions for fields of zero mean and RMS `amplitude`, with spectra (|k|² + 9)^−decay."""

    decay: NonNegative = DEFAULT
    amplitude: Positive = DEFAULT

    @abstractmethod
    def solve(self, values: Tensor) -> Tensor:
        """The solution for periodic point values, on their grid and in their precision."""

    def pairs(
        self, streams: Sequence[np.random.Generator], device: torch.device
    ) -> tuple[Tensor, Tensor]:
        def amplitudes(k2: Tensor) -> Tensor:
            return (k2 > 0) * (k2 / 9 + 1) ** -self.decay

        field = gaussian_field(streams, amplitudes, self.dim, self.bandlimit, device)
        values = self.amplitude * self.truth_frame().pseudo_inverse(field)
        return values, self.solve(values if self.exact else values.float())


@dataclass(frozen=True, kw_only=True)
class LinearProblem(Problem):
    """A solution operator that multiplies each mode. It keeps the band, so every grid is exact."""

    exact = True

    @abstractmethod
    def symbol(self, grid: SpectralGrid) -> Tensor: ...

    def solve(self, values: Tensor) -> Tensor:
        grid = SpectralGrid(Frame.of("periodic", values.shape[2:]), 1, values)
        return grid.unload(grid.load(values) * grid.multiplier(self.symbol(grid)))


@dataclass(frozen=True, kw_only=True)
class Evolution(RefinedGenerator, Problem):
    """u(0) ↦ u(time) for ∂ₜu = L u + N(u), solved with all the modes of a finer grid."""

    time: Positive = DEFAULT

    degree: ClassVar[int] = 2  # of the polynomial N
    revision = 1
    chunk_scale = DRAW_SCALE

    @property
    @abstractmethod
    def diffusion(self) -> float:
        """ν."""

    def linear(self, grid: SpectralGrid) -> Tensor:
        """The symbol of L, which is real."""
        return self.diffusion * grid.laplacian

    @abstractmethod
    def nonlinear(self, grid: SpectralGrid) -> Nonlinear:
        """N, from spectrum to spectrum."""

    @abstractmethod
    def rate(self, grid: SpectralGrid, spectrum: Tensor) -> Tensor:
        """For each sample, a bound on how fast N turns or damps any mode."""

    def solve(self, values: Tensor, steps: int | None = None) -> Tensor:
        """Unless `steps` is given, each sample gets a count of its own, whatever its batch."""
        grid = SpectralGrid(Frame.of("periodic", values.shape[2:]), self.degree, values)
        state, nonlinear = grid.load(values), self.nonlinear(grid)
        before = state.flatten(1).norm(dim=1)
        # A mean that is only round-off would outlast a solution that decays.
        noise = MARGIN * torch.finfo(values.dtype).eps * before.view(-1, *[1] * (state.ndim - 1))
        state.masked_fill_((grid.shell == 0) & (state.abs() < noise), 0)
        counts = np.array([steps or self._steps(r) for r in self.rate(grid, state).tolist()])
        # L is real, so the steps take the two parts of each mode as real numbers, which is faster.
        linear, parts = torch.stack([self.linear(grid)] * 2, dim=-1), torch.view_as_real(state)

        def on_parts(u: Tensor) -> Tensor:
            return torch.view_as_real(nonlinear(torch.view_as_complex(u)))

        stiffness = 0 if steps else self.dim * self.diffusion * (2 * math.pi * self.bandlimit) ** 2
        for count in np.unique(counts).tolist():
            alike = np.flatnonzero(counts == count).tolist()
            for size, repeats in _stages(self.time / count, count, stiffness):
                integrator = ETDRK4(linear, on_parts, size, parts.dtype)
                for part in chunks(len(alike), grid.shape, values.device.type, scale=STEP_SCALE):
                    u = parts[alike[part]]
                    for _ in range(repeats):
                        u = integrator.step(u)
                    parts[alike[part]] = u
        self._require_resolved(grid, state, before)
        return grid.unload(state)

    def verify(self, inputs: Tensor, targets: Tensor) -> None:
        """Refuse an equation that amplifies round-off, by solving again from rounded inputs.

        That happens in chaos, and where round-off breaks a symmetry and then outgrows the solution.
        """
        count = min(chunk_size(inputs.shape[2:]), _MAX_PROBES)
        probes = torch.arange(count) % len(inputs)
        start, end = inputs[probes].float(), targets[probes]
        again = self.solve(start * (1 + torch.finfo(start.dtype).eps * noise_like(start)))
        if not (norms(again - end) <= _MAX_ROUND_OFF * norms(end)).all():
            raise UserError(
                f"Round-off grows to more than {_MAX_ROUND_OFF:.1%} of the {self.name} solution. "
                "Lower data.time, or raise data.bandlimit."
            )

    def _steps(self, rate: float) -> int:
        needed = max(self.time * rate / _RATE_PER_STEP, _MIN_STEPS)
        if not needed <= _MAX_STEPS:
            raise UserError(
                f"A stable solution would take more than {_MAX_STEPS:,} steps. "
                "Lower data.time, data.amplitude or data.truth_resolution."
            )
        return round(2 ** (math.ceil(2 * math.log2(needed)) / 2))  # Few counts make large batches.

    def _require_resolved(self, grid: SpectralGrid, state: Tensor, before: Tensor) -> None:
        after = state.flatten(1).norm(dim=1)
        if (after < _LEAST_REMAINDER * before).any():
            raise UserError(f"The {self.name} solution dies out. Lower data.time or the diffusion.")
        tail = (state * (grid.shell > 0.9 * grid.bandlimit)).flatten(1).norm(dim=1)
        if not (tail <= _MAX_TAIL * after).all():
            fate = "outgrew its grid" if tail.isfinite().all() else "blew up"
            raise UserError(
                f"The {self.name} solution {fate}. Raise data.truth_resolution or the "
                "diffusion, or lower data.time or data.amplitude."
            )


def _stages(size: float, count: int, stiffness: float) -> list[tuple[float, int]]:
    """`count` steps of this `size`, as sizes and repeats, with the first ones split if need be.

    Modes that decay at the rate `stiffness` feed the lasting ones before they go, so the steps
    start short enough to follow them, and double as the time does.
    """
    if size * stiffness <= 1:
        return [(size, count)]
    short = [size / 2**n for n in range(math.ceil(math.log2(size * stiffness)), 0, -1)]
    return [*((s, _STEPS_PER_STAGE) for s in [short[0], *short]), (size, count - _STEPS_PER_STAGE)]
