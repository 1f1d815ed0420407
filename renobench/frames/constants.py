"""Tensors that depend on sizes alone, and so are made once and kept."""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes


def kept[T](make: Callable[..., T]) -> Callable[..., T]:
    """Cache what `make` returns. Its tensors are plain ones, whatever mode torch is in.

    One that was made under inference mode, torch.func or a tracer would break later calls.
    """

    @lru_cache(maxsize=512)
    def plain(*arguments: Hashable) -> T:
        with _disable_current_modes(), torch.inference_mode(False), torch._C._DisableFuncTorch():
            return make(*arguments)

    @wraps(make)
    def looked_up(*arguments: Hashable) -> T:
        is_compiled = torch.compiler.is_dynamo_compiling()  # The compiler would ignore the cache.
        return (torch.compiler.disable(plain) if is_compiled else plain)(*arguments)

    vars(looked_up)["cache_clear"] = plain.cache_clear
    return looked_up


def constant(like: Tensor, make: Callable[..., np.ndarray], *arguments: Hashable) -> Tensor:
    """`make(*arguments)`, kept with the type and on the device of `like`."""
    return _constant(make, arguments, like.dtype, like.device)


@kept
def _constant(make: Callable[..., np.ndarray], arguments: Any, dtype: Any, device: Any) -> Tensor:
    return torch.tensor(make(*arguments), dtype=dtype, device=device)
