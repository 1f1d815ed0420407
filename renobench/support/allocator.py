"""glibc hands memory back after each step, and faulting it in again can take most of the next."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4
_GLIBC_VARIABLES = {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_MMAP_MAX_"}


def keep_freed_memory() -> None:
    """Have glibc keep freed blocks for reuse, in the whole process and until it ends.

    Resident memory then stays near its peak. Nothing changes under another C library, or where the
    user has tuned glibc's allocator through the environment.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    is_tuned = _GLIBC_VARIABLES & {*os.environ} or "glibc.malloc." in tunables
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(_M_MMAP_MAX, 0)
