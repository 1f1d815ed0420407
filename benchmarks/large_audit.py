"""The time and memory of a large audit, and their growth with depth.

python -m benchmarks.large_audit fno|unet|depth

`fno` and `unet` need the libraries of benchmarks/audited_models.py.
"""

import resource
import sys
import time

import torch
from torch import nn

import renobench


def fno() -> nn.Module:
    from neuralop.models import FNO

    return FNO((32, 32), 1, 1, hidden_channels=152)


def unet() -> nn.Module:
    from the_well.benchmark.models import UNetClassic

    return UNetClassic(1, 1, 2, (128, 128), init_features=82)


def blocks(depth: int) -> nn.Module:
    def block() -> nn.Module:
        return nn.Sequential(nn.Conv2d(8, 8, 3, padding=1), nn.GroupNorm(2, 8), nn.GELU())

    return nn.Sequential(nn.Conv2d(1, 8, 1), *(block() for _ in range(depth)))


def report(name: str, model: nn.Module, n: int) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    result = renobench.audit(model, torch.randn(4, 1, n, n))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    parameters = sum(parameter.numel() for parameter in model.parameters()) / 1e6
    print(
        f"{name}: {parameters:.3g} million parameters, {n}², {wall:.1f} s, {cpu:.1f} s of CPU, "
        f"{peak:.1f} GB; {len(result.findings)} findings, first {result.findings[0].cause}"
    )


def main(case: str) -> None:
    torch.manual_seed(0)
    if case == "depth":
        for depth in (1, 8, 16, 32, 64):  # The first also pays for imports and cached matrices.
            report(f"{depth} blocks", blocks(depth), 32)
    else:
        report(case, {"fno": fno, "unet": unet}[case](), 128)


if __name__ == "__main__":
    main(*sys.argv[1:])
