"""Tensors that depend on sizes alone, and so are cached."""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps

import numpy as np
import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes


def cache_tensors[T](make: Callable[..., T]) -> Callable[..., T]:
    """Like `lru_cache`, but `make` gives ordinary tensors, whatever mode torch is in.

    One that was made under inference mode, torch.func or a tracer would break later calls.
    """

    @lru_cache(maxsize=512)
    def cached(*arguments: Hashable) -> T:
        with _disable_current_modes(), torch.inference_mode(False), torch._C._DisableFuncTorch():
            return make(*arguments)

    @wraps(make)
    def look_up(*arguments: Hashable) -> T:
        is_compiled = torch.compiler.is_dynamo_compiling()  # The compiler would ignore the cache.
        return (torch.compiler.disable(cached) if is_compiled else cached)(*arguments)

    vars(look_up)["cache_clear"] = cached.cache_clear
    return look_up


def constant(like: Tensor, make: Callable[..., np.ndarray], *arguments: Hashable) -> Tensor:
    """`make(*arguments)` as a cached tensor, with the type and on the device of `like`."""
    return _constant(make, arguments, like.dtype, like.device)


@cache_tensors
def _constant(
    make: Callable[..., np.ndarray],
    arguments: tuple[Hashable, ...],
    dtype: torch.dtype,
    device: torch.device,
) -> Tensor:
    return torch.tensor(make(*arguments), dtype=dtype, device=device)
