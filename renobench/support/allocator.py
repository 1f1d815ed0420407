"""glibc hands memory back after each step, and faulting it in again can take most of the next."""

import ctypes
import os
import platform
from functools import cache

import torch
from torch import Tensor

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_GLIBC_VARIABLES = {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_MMAP_MAX_"}
_LARGE_BYTES, _ALWAYS_MAPPED_BYTES = 2**20, 2**25


def expect_tensors_like(hidden: Tensor) -> None:
    """Have glibc keep freed memory, in anyone's process, once our models work on large tensors."""
    if hidden.is_cpu and not torch.compiler.is_compiling():
        size = hidden.numel() * hidden.element_size()
        if size >= _LARGE_BYTES:
            keep_freed_memory(of_any_size=size >= _ALWAYS_MAPPED_BYTES)


def expect_many_passes() -> None:
    """Free one large block. glibc then keeps the blocks of each pass for the next, by itself."""
    torch.empty(_ALWAYS_MAPPED_BYTES - 2**20, dtype=torch.uint8, device="cpu")


@cache
def keep_freed_memory(of_any_size: bool) -> None:
    """A user who has tuned glibc's allocator has the last word."""
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    is_tuned = _GLIBC_VARIABLES & {*os.environ} or "glibc.malloc." in tunables
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(*((_M_MMAP_MAX, 0) if of_any_size else (_M_MMAP_THRESHOLD, _ALWAYS_MAPPED_BYTES)))
