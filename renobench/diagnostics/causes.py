"""Why a module depends on its grid, as far as probing its behaviour shows."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from renobench.diagnostics.body import Body
from renobench.diagnostics.tracing import Call
from renobench.frames import Frame
from renobench.frames.spectrum import shell_spectrum
from renobench.measures import varying

REMEDIES = {
    "parity": "Check the indexing around the FFT: ifftshift, not fftshift, undoes fftshift on odd "
    "sizes, and irfft must be told the size.",
    "scale": "Make sums into means, or weigh them by the cell size; use one `norm` for both FFTs.",
    "stencil": "Give kernels, pooling and padding a size in the domain, not in cells, as a "
    "spectral convolution has; or wrap the model (renobench.wrap, cure=wrapper).",
    "position": "Take coordinates from the frame (j/n on a periodic grid) and keep them smooth; "
    "a periodic problem needs none.",
    "pointwise": "Apply it on a fixed finer grid and project back, as model=fno_alias_free does; "
    "or wrap the model (renobench.wrap, cure=wrapper).",
    "unknown": "Look for a use of the grid's size in its code; or wrap the model "
    "(renobench.wrap, cure=wrapper).",
}

_CLEAR = 1e-4  # A probe's relative response above this is no round-off.


@dataclass(frozen=True)
class Cause:
    kind: str  # a key of REMEDIES
    evidence: str

    @property
    def remedy(self) -> str:
        return REMEDIES[self.kind]


def parity(errors: Mapping[Frame, float], training: Frame) -> Cause | None:
    """From the error on each spanning frame: whether it is large on one parity alone."""
    same, other = (
        {
            f.resolution: e
            for f, e in errors.items()
            if (f.resolution - training.resolution) % 2 == odd
        }
        for odd in (0, 1)
    )
    if not (same and other):
        return None
    # Other errors grow with the resolution, so a fall on a finer grid says much more than a rise.
    least, most = min(other.values()), max(same.values())
    if least <= (2.5 if min(other) < max(same) else 1000) * most:
        return None
    bad, good = ("even", "odd") if training.resolution % 2 else ("odd", "even")
    return Cause(
        "parity",
        f"It follows the grid's parity: from {training.resolution} points, the error is "
        f"{least:.2g} or more on {bad} grids and at most {most:.1e} on {good} ones.",
    )


class Probe:
    """Experiments on the output number `index` of a module's own code."""

    def __init__(self, body: Body, index: int) -> None:
        self.body, self.index, self.exit = body, index, body.exits[index]
        self.carried = body.carried(body.inputs)
        self.natives = (
            body.run(body.inputs, body.call)[index],
            body.run(self.carried, body.twin)[index],
        )
        self.output = self.exit.standard(self.natives[0], self.exit.frame)
        self.other_output = self.exit.standard(self.natives[1], self.exit.other)
        self.keeps_grid = bool(self.exit.axes) and all(
            entry.frame == self.exit.frame for entry in body.entries if entry.axes
        )
        self.grid_dims = tuple(range(2, self.output.ndim))

    def causes(self) -> list[Cause]:
        if scale := self._scale():
            return [scale]
        if self.is_activation():
            return [
                Cause("pointwise", "It is a pointwise nonlinearity, whose high modes fold back.")
            ]
        found = [cause for cause in [self._stencil() or self._position()] if cause]
        if self._is_nonlinear():
            evidence = "It is nonlinear, so it makes high modes that fold back."
            found.append(Cause("pointwise", evidence))
        return found

    def is_activation(self) -> bool:
        """Whether it is nonlinear, and commutes with any reordering of the grid points."""
        if not self.keeps_grid:
            return False
        count = math.prod(self.exit.frame.shape)
        order = torch.randperm(count, generator=torch.Generator().manual_seed(0))

        def shuffled(values: Tensor) -> Tensor:
            return values.flatten(2)[..., order].view_as(values)

        return self._is_nonlinear() and not self._is_clear(self._defect(shuffled))

    def spectrum(self) -> np.ndarray:
        """Of the output on the finer grid, for input functions that the training grid holds."""
        return shell_spectrum(self.other_output, self.exit.other)

    def _scale(self) -> Cause | None:
        """Whether one factor, and at most a constant, accounts for the error."""
        error = self.exit.difference(*self.natives)
        output = self.output
        if self.exit.axes and self._is_clear(varying(output, self.exit.frame), whole=True):
            error, output = (varying(t, self.exit.frame) for t in (error, output))
        loss = float((error.conj() * output).sum().real / output.abs().square().sum())
        explains = (error - loss * output).norm() < 0.05 * error.norm()
        entry = next((e for e in [self.exit, *self.body.entries] if e.axes), None)
        if not (explains and entry and loss < 1 and abs(loss) > 1e-5):
            return None
        before, after = entry.frame.resolution, entry.other.resolution
        power = math.log(1 - loss) / math.log(after / before)
        return Cause(
            "scale",
            f"Its scale depends on the number of points: the output is {1 - loss:.3g} times as "
            f"large on {after} points as on {before}, which is like n^{power:.2g}.",
        )

    def _stencil(self) -> Cause | None:
        """Whether one input point reaches as many output cells on a finer grid."""
        if not self.exit.axes:
            return None
        here = self._reach(self.body.inputs, self.body.call, self.output)
        there = self._reach(self.carried, self.body.twin, self.other_output)
        if not (
            0 < here < self.exit.frame.resolution / 2 and there <= here + (not self.keeps_grid)
        ):
            return None
        if here == 1 and self.keeps_grid and not self._moves():
            return None
        return Cause(
            "stencil",
            "It is a stencil or padding fixed in cells: one input point reaches "
            f"{here} output cell{'s' * (here > 1)} across, however fine the grid.",
        )

    def _position(self) -> Cause | None:
        """Whether it fails to commute with a move by whole cells."""
        if not self.keeps_grid:
            return None
        steps = [n // 3 + 1 for n in self.exit.frame.shape]
        if not self._is_clear(self._defect(lambda values: values.roll(steps, self.grid_dims))):
            return None
        return Cause(
            "position", "It depends on position: moving the input does not just move the output."
        )

    def _is_nonlinear(self) -> bool:
        pairs = zip(self.body.entries, self.body.inputs, strict=True)
        scaled = [(entry.axes, tensor) for entry, tensor in pairs]
        half, mirrored = (
            self._run([factor * t if axes else t for axes, t in scaled]) for factor in (0.25, -0.5)
        )
        return self._is_clear(self.output + mirrored - 2 * half)

    def _moves(self) -> bool:
        """Whether the response to one input point lies at another point."""
        response = self._response(self.body.inputs, self.body.call, self.output)
        return not response[tuple(n // 2 for n in response.shape)]

    def _reach(self, inputs: list[Tensor], call: Call, output: Tensor) -> int:
        touched = self._response(inputs, call, output).nonzero()
        return int((touched.amax(0) - touched.amin(0)).max()) + 1 if len(touched) else 0

    def _response(self, inputs: list[Tensor], call: Call, output: Tensor) -> Tensor:
        """Which output points answer a kick to the middle point of each input."""

        def kicked(values: Tensor) -> Tensor:
            values = values.clone()
            middle = values.movedim((0, 1), (-2, -1))[tuple(n // 2 for n in values.shape[2:])]
            middle += 4 * values.abs().max() + 1
            return values

        change = (self._run(self._changed(inputs, kicked, call), call) - output).abs().amax((0, 1))
        return change > _CLEAR * change.max()

    def _defect(self, move: Callable[[Tensor], Tensor]) -> Tensor:
        return self._run(self._changed(self.body.inputs, move, self.body.call)) - move(self.output)

    def _changed(
        self, inputs: list[Tensor], change: Callable[[Tensor], Tensor], call: Call
    ) -> list[Tensor]:
        return [
            entry.native(
                change(entry.standard(t, entry.frame if call is self.body.call else entry.other)), t
            )
            if entry.axes
            else t
            for entry, t in zip(self.body.entries, inputs, strict=True)
        ]

    def _run(self, inputs: list[Tensor], call: Call | None = None) -> Tensor:
        call = call or self.body.call
        frame = self.exit.frame if call is self.body.call else self.exit.other
        return self.exit.standard(self.body.run(inputs, call)[self.index], frame)

    def _is_clear(self, response: Tensor, whole: bool = False) -> bool:
        reference = (
            self.output if whole or not self.exit.axes else varying(self.output, self.exit.frame)
        )
        floor = 30 * torch.finfo(self.output.dtype).eps * self.output.norm()
        return bool(response.norm() > max(_CLEAR * reference.norm(), floor))
