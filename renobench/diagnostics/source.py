"""The line of a model's source that is running."""

import linecache
import os
from collections.abc import Iterable
from types import FrameType
from typing import NamedTuple

import torch

# Their lines say nothing about a model. Of renobench, only the models' own files do.
_LIBRARIES = {"torch", "einops", "opt_einsum", "tensorly", "jaxtyping", "contextlib", "renobench"}


class Line(NamedTuple):
    file: str
    number: int

    def code(self) -> str:
        return linecache.getline(self.file, self.number).strip()


def model_line(frames: Iterable[tuple[FrameType, int]]) -> Line:
    """The innermost of these `frames`, given from the inside out, that is the model's own code.

    A model that is made of torch's modules alone has the line in torch's `forward`.
    """
    in_torch = None
    for frame, number in frames:
        module, file = frame.f_globals.get("__name__", ""), frame.f_code.co_filename
        if module.partition(".")[0] not in _LIBRARIES or module.startswith("renobench.models."):
            return Line(file if file.startswith("<") else os.path.abspath(file), number)  # noqa: PTH100
        if frame.f_code.co_name == "forward" and module.startswith("torch."):
            in_torch = in_torch or Line(file, number)
    return in_torch or Line(torch.__file__, 1)
