"""Function spaces, frames and changes of frame: the one home of transforms."""

from renobench.frames.axes import KINDS, Axis, Scattered
from renobench.frames.change import change_frame, resample, shift
from renobench.frames.frame import Frame
from renobench.frames.spaces import Function, Space

__all__ = [
    "KINDS",
    "Axis",
    "Frame",
    "Function",
    "Scattered",
    "Space",
    "change_frame",
    "resample",
    "shift",
]
