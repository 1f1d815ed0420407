"""glibc hands memory back after each step, and faulting it in again can take most of the next."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _MADV_HUGEPAGE = -1, -4, 14
_GLIBC_VARIABLES = {"MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_MMAP_MAX_"}
_HUGE_PAGE_BYTES = 2**30


def keep_freed_memory() -> None:
    """Have glibc keep freed blocks for reuse, in huge pages, until the process ends.

    Resident memory then stays near its peak. Nothing changes under another C library, or where the
    user has tuned glibc's allocator through the environment.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    is_tuned = _GLIBC_VARIABLES & {*os.environ} or "glibc.malloc." in tunables
    if platform.libc_ver()[0] == "glibc" and not is_tuned:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(_M_MMAP_MAX, 0)
        _ask_for_huge_pages(libc)


def _ask_for_huge_pages(libc: ctypes.CDLL) -> None:
    """Mark the next stretch of the heap. It takes addresses, but no memory until it is used."""
    import resource  # Windows has none.

    limits = (resource.getrlimit(kind)[0] for kind in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if any(limit != resource.RLIM_INFINITY for limit in limits):
        return
    size = ctypes.c_size_t(_HUGE_PAGE_BYTES)
    libc.valloc.restype = ctypes.c_void_p
    if block := ctypes.c_void_p(libc.valloc(size)):
        libc.madvise(block, size, _MADV_HUGEPAGE)
        libc.free(block)
