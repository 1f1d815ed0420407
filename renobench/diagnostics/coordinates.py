"""Coordinates among a model's arguments, and the convention by which they were made."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from renobench.frames import Axis, Frame
from renobench.measures.round_off import COORDINATE_ACCURACY

# Where each convention puts point j of n, between the ends 0 and 1.
CONVENTIONS = {"nodes": "j/(n − 1)", "periodic": "j/n", "centres": "(j + ½)/n", "index": "j"}


@dataclass(frozen=True)
class Coordinate:
    """The values `start + length * position` along one `axis` of a frame."""

    axis: int
    convention: str  # One of CONVENTIONS, or "frame" for the points of an uneven frame.
    start: float
    length: float

    def on(self, frame: Frame) -> Tensor:
        """The values on `frame`, in float64 and of its shape."""
        line = self.start + self.length * _positions(self.convention, frame.axes[self.axis])
        trailing = [1] * (frame.dim - 1 - self.axis)
        return torch.from_numpy(line).view(-1, *trailing).expand(frame.shape)

    def __str__(self) -> str:
        formula = CONVENTIONS.get(self.convention, "the frame's points")
        factor = "" if self.length == 1 else f"{self.length:.4g} × "
        return (f"{self.start:.4g} + " if self.start else "") + factor + formula


def find_coordinate(values: Tensor, frame: Frame, convention: str | None) -> Coordinate | None:
    """The coordinate that one channel (batch, *grid) holds, if it is one.

    Evenly spaced values fit every convention. Unless one is named, that with the roundest ends
    is taken, and the frame's own in a tie.
    """
    first = values[0].double().cpu()
    slack = COORDINATE_ACCURACY * float(first.abs().max())
    fits = []
    for index, axis in enumerate(frame.axes):
        line = first.movedim(index, 0).reshape(axis.size, -1)[:, 0].numpy()
        if abs(line[-1] - line[0]) <= 100 * slack:
            continue
        own = axis.kind if axis.kind in CONVENTIONS else "frame"
        for name in [convention] if convention else dict.fromkeys([own, *CONVENTIONS]):
            positions = _positions(name, axis)
            length = (line[-1] - line[0]) / (positions[-1] - positions[0])
            start, start_digits = _rounded(line[0] - length * positions[0], slack)
            length, length_digits = _rounded(length, slack)
            if name == "index" and length != 1 and not convention:
                continue
            candidate = Coordinate(index, name, start, length)
            made = candidate.on(frame)
            if all((made - sample.cpu()).abs().max() <= 4 * slack for sample in values):
                fits.append((start_digits + (0 if name == "index" else length_digits), candidate))
    return min(fits, key=lambda fit: fit[0])[1] if fits else None


def _positions(convention: str, axis: Axis) -> np.ndarray:
    if convention == "frame":
        return axis.points()
    j, n = np.arange(float(axis.size)), axis.size
    return {"nodes": j / (n - 1), "periodic": j / n, "centres": (j + 0.5) / n, "index": j}[
        convention
    ]


def _rounded(number: float, slack: float) -> tuple[float, int]:
    """The shortest decimal or multiple of π within `slack` of `number`, and its digits."""
    if abs(number) <= slack:
        return 0.0, 0
    for digits in range(1, 5):
        for unit in (1, math.pi):
            short = unit * float(f"{number / unit:.{digits}g}")
            if abs(short - number) <= slack:
                return short, digits
    return float(number), 8
