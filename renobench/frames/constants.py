"""Tensors that depend on sizes alone, and so are made once and kept."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache, wraps
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

T = TypeVar("T")


def kept(make: Callable[..., T]) -> Callable[..., T]:
    """Cache what `make` returns. Its tensors are plain ones, whatever mode torch is in.

    One that was made under inference mode, torch.func or a tracer would break later calls.
    """

    @lru_cache(maxsize=512)
    def plain(*arguments: Hashable) -> T:
        with _untraced(), torch.inference_mode(False), torch._C._DisableFuncTorch():
            return make(*arguments)

    @wraps(make)
    def looked_up(*arguments: Hashable) -> T:
        is_compiled = torch.compiler.is_dynamo_compiling()  # The compiler would ignore the cache.
        return (torch.compiler.disable(plain) if is_compiled else plain)(*arguments)

    vars(looked_up)["cache_clear"] = plain.cache_clear
    return looked_up


@contextmanager
def _untraced() -> Iterator[None]:
    state, set_state = torch._C._get_tracing_state(), vars(torch._C)["_set_tracing_state"]
    set_state(None)
    try:
        with _disable_current_modes():
            yield
    finally:
        set_state(state)


def constant(like: Tensor, make: Callable[..., np.ndarray], *arguments: Hashable) -> Tensor:
    """`make(*arguments)`, kept with the type and on the device of `like`."""
    return _constant(make, arguments, like.dtype, like.device)


@kept
def _constant(make: Callable[..., np.ndarray], arguments: Any, dtype: Any, device: Any) -> Tensor:
    return torch.tensor(make(*arguments), dtype=dtype, device=device)
