"""Arrays and sizes as users of the Python interface hand them in."""

from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import torch
from torch import Tensor

from renobench.support.errors import UserError, one_line


def as_tensor(values: Any) -> Tensor:
    """A tensor as it is, and anything else that NumPy can read."""
    if isinstance(values, Tensor):
        return values
    try:
        array = np.asarray(values)
        return torch.from_numpy(np.require(array, array.dtype.newbyteorder("="), ["C", "W"]))
    except (TypeError, ValueError, RuntimeError) as error:
        raise UserError(
            f"This {type(values).__name__} is not one array of numbers ({one_line(error)}). "
            "Give a tensor (batch, channel, *grid)."
        ) from error


def whole_numbers(value: Any, name: str) -> list[int]:
    """One size or several, as a list. `name` says what they are in a refusal."""
    plain = value.tolist() if hasattr(value, "tolist") else value
    sizes = list(plain) if isinstance(plain, Iterable) else [plain]
    if not sizes or not all(isinstance(n, Real) and n % 1 == 0 and not n < 1 for n in sizes):
        raise UserError(f"The {name} must be positive whole numbers, not {value}.")
    return list(map(int, sizes))
