"""A model's state, stored and read back without running any code from the file."""

import io
import zipfile
from collections import OrderedDict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from renobench.support.errors import UserError, one_line

type State = Mapping[str, Any]  # as from `state_dict()`


def model_state(model: nn.Module) -> State:
    """The part of `state_dict()` that torch loads again: tensors, and the modules' extra state.

    Some models add notes to it, as neuraloperator's do with their constructor's arguments.
    """
    state = model.state_dict()
    for key in [key for key, value in state.items() if not is_state(key, value)]:
        del state[key]
    return state


def is_state(key: str, value: object) -> bool:
    """Whether `load_state_dict` takes this entry."""
    return isinstance(value, Tensor) or key.endswith("_extra_state")


def load_state(model: nn.Module, state: State, what: str) -> None:
    """Load a state dict, all of which must fit. `what` names it in the refusal."""
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        raise UserError(
            f"{what} do not fit the model: {' '.join(str(error).split())[:300]} "
            "Build it as it was in training."
        ) from error


def serialised(content: object) -> bytes:
    """`torch.save`, for content that loads with `weights_only=True`. Any other is refused."""
    buffer = io.BytesIO()
    try:
        torch.save(content, buffer)
        buffer.seek(0)
        unsafe = ", ".join(torch.serialization.get_unsafe_globals_in_checkpoint(buffer))
    except Exception as error:  # Pickling raises whatever the object leads it to.
        unsafe = one_line(error)
    if unsafe:
        raise UserError(
            f"The state of the model or the optimizer cannot be stored safely ({unsafe}). Keep "
            "only tensors, numbers, strings, lists and dicts in state_dict() and get_extra_state()."
        )
    return buffer.getvalue()


def read_without_code(path: Path) -> Any:
    """`torch.load`, with an inert object in place of each class and function that the file names.

    Checkpoints often keep their hyperparameters, as objects, beside the weights.
    """
    is_archive = zipfile.is_zipfile(path)
    names = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_archive else []
    stand_ins: list[Any] = [
        (_Dictionary if name.lower().endswith("dict") else _Ignored, name) for name in names
    ]
    with torch.serialization.safe_globals(stand_ins):
        return torch.load(path, map_location="cpu", weights_only=True)


class _Ignored:
    """Stands in for every class and function that a checkpoint names, so that none is run."""

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _Dictionary:
    """Stands in for a subclass of dict, whose items the checkpoint then sets."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()
