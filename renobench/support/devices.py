"""Where a job computes, and how its process is set up for that."""

import platform
import re
from importlib.metadata import version
from typing import Any

import torch

import renobench
from renobench.support.allocator import keep_freed_memory
from renobench.support.errors import UserError
from renobench.support.limits import cores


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
    torch.backends.cudnn.allow_tf32 = False  # Its round-off would count in the penalty on ε.
    keep_freed_memory()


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
            "torch": str(torch.__version__),
            **{name: version(name) for name in ("numpy", "hydra-core")},
        },
    }
