"""What this process may use, and quick refusals of work that cannot fit."""

import math
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from renobench.support.errors import UserError


def cores() -> int:
    """The cores that this job was given."""
    if granted := os.environ.get("SLURM_CPUS_PER_TASK"):
        return int(granted)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def memory() -> int:
    """The machine's memory in bytes."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def require_memory(size: float, what: str, remedy: str) -> None:
    """Refuse `what` if its `size` in bytes exceeds the machine's memory."""
    _require(size, memory(), f"{what} is too large for memory", remedy)


def require_grid_room(shape: Sequence[int], channels: int, remedy: str) -> None:
    """Refuse a grid on which one sample, with `channels` and some working space, cannot fit."""
    grid = "×".join(map(str, shape))
    require_memory(4 * math.prod(shape) * (channels + 16), f"A grid of {grid}", remedy)


def require_disk(size: float, folder: Path, what: str, remedy: str) -> None:
    """Refuse `what` if its `size` in bytes exceeds the free space of `folder`."""
    _require(size, shutil.disk_usage(folder).free, f"{what} is too large for {folder}", remedy)


def _require(size: float, available: int, cause: str, remedy: str) -> None:
    if size > available:
        raise UserError(
            f"{cause}: it needs about {size / 2**30:,.1f} GiB, "
            f"and there are {available / 2**30:,.1f}. {remedy}"
        )
