"""Experiments on one output of a module's own code."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from renobench.diagnostics.body import Body
from renobench.diagnostics.tracing import Call
from renobench.frames import shift
from renobench.frames.spectrum import shell_spectrum
from renobench.measures.norms import varying

_CLEAR = 1e-4  # A relative response above this is no round-off.


class Probe:
    def __init__(self, body: Body, index: int) -> None:
        self.body, self.index, self.exit = body, index, body.exits[index]
        self.carried = body.carried(body.inputs)
        natives = body.run(body.inputs, body.call)[index], body.run(self.carried, body.twin)[index]
        self.error = self.exit.difference(*natives)
        self.output = self.exit.standard(natives[0], self.exit.frame)
        self.other_output = self.exit.standard(natives[1], self.exit.other)
        self.keeps_grid = bool(self.exit.axes) and any(
            entry.axes and entry.frame == self.exit.frame for entry in body.entries
        )

    def spectrum(self) -> np.ndarray:
        """Of the output on the finer grid, for input functions that the training grid holds."""
        return shell_spectrum(self.other_output, self.exit.other)

    def factor(self) -> float | None:
        """The one factor that, with at most a constant, accounts for the error."""
        error, output = self.error, self.output
        if self.exit.axes and self._is_clear(varying(output, self.exit.frame), whole=True):
            error, output = (varying(t, self.exit.frame) for t in (error, output))
        loss = float((error.conj() * output).sum().real / output.abs().square().sum())
        return 1 - loss if (error - loss * output).norm() < 0.05 * error.norm() else None

    def needs_nyquist(self) -> bool:
        """Whether the error goes when the inputs' Nyquist modes do."""
        body = self.body
        if not all(entry.frame.periodic for entry in body.entries):
            return False
        inputs = [
            entry.native(shift(entry.standard(t, entry.frame), entry.frame, 0), t)
            if entry.axes
            else t
            for entry, t in zip(body.entries, body.inputs, strict=True)
        ]
        outputs = body.run(inputs, body.call), body.run(body.carried(inputs), body.twin)
        error = self.exit.difference(*(output[self.index] for output in outputs))
        return bool(
            error.norm() < 0.01 * self.error.norm() or not self._is_clear(error, level=1e-6)
        )

    def is_activation(self) -> bool:
        """Whether it is nonlinear, and commutes with any reordering of the grid points."""
        if not self.keeps_grid:
            return False
        count = math.prod(self.exit.frame.shape)
        order = torch.randperm(count, generator=torch.Generator().manual_seed(0))
        return self.is_nonlinear() and self._commutes(lambda v: v.flatten(2)[..., order].view_as(v))

    def commutes_with_rolls(self) -> bool:
        shape = self.exit.frame.shape
        return self._commutes(lambda v: v.roll([n // 3 + 1 for n in shape], [*range(2, v.ndim)]))

    def is_nonlinear(self) -> bool:
        on_grids = [bool(entry.axes) for entry in self.body.entries]
        middle, mirrored = (
            self._run(
                [factor * t if on else t for on, t in zip(on_grids, self.body.inputs, strict=True)]
            )
            for factor in (0.25, -0.5)
        )
        return self._is_clear(self.output + mirrored - 2 * middle)

    def reaches(self) -> tuple[int, int, bool]:
        """How many output cells across one input point reaches, on the two grids.

        Also whether that is just the point's own cell.
        """
        here = self._response(self.body.inputs, self.body.call, self.output)
        there = self._response(self.carried, self.body.twin, self.other_output)
        widths = [
            int((touched.amax(0) - touched.amin(0)).max()) + 1 if len(touched) else 0
            for touched in (here.nonzero(), there.nonzero())
        ]
        in_place = widths[0] == 1 and bool(here[tuple(n // 2 for n in here.shape)])
        return widths[0], widths[1], in_place

    def _response(self, inputs: list[Tensor], call: Call, output: Tensor) -> Tensor:
        """Which output points answer a kick to the middle point of each input."""

        def kicked(values: Tensor) -> Tensor:
            values = values.clone()
            middle = values.movedim((0, 1), (-2, -1))[tuple(n // 2 for n in values.shape[2:])]
            middle += 4 * values.abs().max() + 1
            return values

        change = (self._run(self._changed(inputs, kicked, call), call) - output).abs().amax((0, 1))
        return change > _CLEAR * change.max()

    def _commutes(self, move: Callable[[Tensor], Tensor]) -> bool:
        def on_this_grid(values: Tensor) -> Tensor:
            return move(values) if values.shape[2:] == self.exit.frame.shape else values

        moved = self._changed(self.body.inputs, on_this_grid, self.body.call)
        return not self._is_clear(self._run(moved) - move(self.output))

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

    def _is_clear(self, response: Tensor, whole: bool = False, level: float = _CLEAR) -> bool:
        reference = (
            self.output if whole or not self.exit.axes else varying(self.output, self.exit.frame)
        )
        floor = 30 * torch.finfo(self.output.dtype).eps * self.output.norm()
        return bool(response.norm() > max(level * reference.norm(), floor))
