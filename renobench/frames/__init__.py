"""Function spaces, frames and changes of frame: the one home of transforms."""

from renobench.frames.axes import Axis
from renobench.frames.change import change_frame, resample, shift
from renobench.frames.frame import Frame
from renobench.frames.kinds import KINDS
from renobench.frames.spaces import Function, Space
from renobench.frames.uneven import Scattered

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
