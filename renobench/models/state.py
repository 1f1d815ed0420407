"""Stored weights, put back into a model."""

from collections.abc import Mapping
from typing import Any

from torch import nn

from renobench.errors import UserError


def load_state(model: nn.Module, state: Mapping[str, Any], what: str) -> None:
    """Load a state dict, all of which must fit. `what` names it in the refusal."""
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        raise UserError(
            f"{what} do not fit the model: {' '.join(str(error).split())[:300]} "
            "Build it as it was in training."
        ) from error
