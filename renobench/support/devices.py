"""Where a job computes, and how its process is set up for that."""

import platform
from importlib.metadata import version

import torch

import renobench
from renobench.support.allocator import keep_freed_memory
from renobench.support.errors import UserError
from renobench.support.limits import cores
from renobench.support.provenance import Provenance


def choose_device(name: str) -> torch.device:
    """The device that `name` stands for: "auto" is CUDA where there is one."""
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
    """Set up this whole process for training, as the commands do. Nothing else changes it.

    torch keeps to the job's cores, cuDNN repeats its results, and glibc keeps freed memory.
    """
    torch.set_num_threads(min(torch.get_num_threads(), cores()))
    torch.backends.cudnn.deterministic = True
    keep_freed_memory()


def provenance(device: torch.device) -> Provenance:
    """The device, threads and versions with which this process computes."""
    is_cuda = device.type == "cuda"
    cpu = f"{platform.machine()} {torch.backends.cpu.get_cpu_capability()}"
    return {
        "device": str(device),
        "hardware": torch.cuda.get_device_name(device) if is_cuda else cpu,
        "threads": torch.get_num_threads(),
        "versions": {
            "renobench": renobench.__version__,
            "python": platform.python_version(),
            "torch": str(torch.__version__),
            **{name: version(name) for name in ("numpy", "hydra-core")},
        },
    }
