"""Where a job computes, and how its process is set up for that."""

import ctypes
import os
import platform
import re
from functools import cache
from importlib.metadata import version
from typing import Any

import torch
from torch import Tensor

import renobench
from renobench.errors import UserError
from renobench.limits import cores

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_MMAP_MAX = -1, -3, -4
_GLIBC_VARIABLES = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_MMAP_MAX_")
_LARGE_BYTES, _ALWAYS_MAPPED_BYTES = 2**20, 2**25


def require_known(name: str) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(name)):
        raise UserError(f"Unknown device {name!r}. Choose from: auto, cpu, cuda, cuda:N.")


def choose_device(name: str) -> torch.device:
    """The device that `name` stands for: "auto" is CUDA where there is one."""
    require_known(name)
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        raise UserError(
            f"device={name} was asked for, but torch finds {count or 'no'} CUDA GPU here. "
            "Use device=auto or device=cpu."
        )
    return device


def tune_process() -> None:
    """Settings for a process that is ours alone. Importing the package changes none of them."""
    torch.set_num_threads(min(torch.get_num_threads(), cores()))
    torch.backends.cudnn.deterministic = True
    _keep_freed_memory(of_any_size=True)


def expect_tensors_like(hidden: Tensor) -> None:
    """Have glibc keep freed memory, in anyone's process, once our models work on large tensors."""
    size = hidden.numel() * hidden.element_size()
    if hidden.is_cpu and size >= _LARGE_BYTES:
        _keep_freed_memory(of_any_size=size >= _ALWAYS_MAPPED_BYTES)


def expect_many_passes() -> None:
    """Free one large block. glibc then keeps the blocks of each pass for the next, by itself."""
    torch.empty(_ALWAYS_MAPPED_BYTES - 2**20, dtype=torch.uint8, device="cpu")


@cache
def _keep_freed_memory(of_any_size: bool) -> None:
    """glibc hands memory back after each step, and faulting it in again can take most of the next.

    A user who has set any of its variables has the last word.
    """
    if platform.libc_ver()[0] == "glibc" and not {*_GLIBC_VARIABLES} & {*os.environ}:
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
        mallopt(*((_M_MMAP_MAX, 0) if of_any_size else (_M_MMAP_THRESHOLD, _ALWAYS_MAPPED_BYTES)))


def provenance(device: torch.device) -> dict[str, Any]:
    """What a result depends on, beside its settings."""
    is_cuda = device.type == "cuda"
    processor = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return {
        "device": str(device),
        "hardware": torch.cuda.get_device_name(device) if is_cuda else processor,
        "threads": torch.get_num_threads(),
        "versions": {
            "renobench": renobench.__version__,
            "python": platform.python_version(),
            **{name: version(name) for name in ("torch", "numpy", "hydra-core")},
        },
    }
