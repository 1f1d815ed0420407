"""Print one Markdown table, a line at a time. Arguments pick sections."""

import contextlib
import io
import platform
import sys
import tempfile
from pathlib import Path

import torch

from benchmarks import commands, data, evaluation, kernels, models, transforms
from benchmarks.harness import DEVICE, Cost, Line, in_new_process

SECTIONS = {
    section.__name__: section
    for section in (
        *(models.fno, models.alone, models.others, models.scaling),
        *(kernels.fast_paths, transforms.resampling),
        *(evaluation.sweep, evaluation.audits, evaluation.report),
        *(commands.commands, commands.memory, commands.training, commands.darcy),
        *(data.generators, data.readers, data.solvers),
    )
}


def cells(cost: Cost | None) -> list[str]:
    if cost is None:
        return ["", ""]
    time = f"{cost.seconds:.1f} s" if cost.seconds >= 1 else f"{1000 * cost.seconds:.3g} ms"
    return [time, f"{cost.bytes / 2**20:.0f}"]


def row(line: Line) -> str:
    ratio = f"{line.ratio:.1f}×" if line.peer else ""
    work, *numbers = [line.work, *cells(line.cost), *cells(line.peer), ratio]
    return f"| {work:<46} | " + " | ".join(f"{n:>8}" for n in numbers) + f" | {line.note} |"


def print_section(name: str) -> None:
    table = sys.stdout
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        for line in SECTIONS[name](Path(folder)):
            print(row(line), file=table, flush=True)


def main() -> None:
    if unknown := set(sys.argv[1:]) - SECTIONS.keys():
        sys.exit(f"Unknown section {unknown.pop()}. Choose from: {', '.join(SECTIONS)}.")
    threads = torch.get_num_threads()
    print(f"torch {torch.__version__} on {DEVICE}, {platform.machine()}, {threads} threads\n")
    columns = " | ".join(f"{name:>8}" for name in ("time", "MiB", "peer", "peer MiB", "speed-up"))
    print(f"| {'work':<46} | {columns} | note |\n|---{'|--:' * 5}|---|", flush=True)
    for name in sys.argv[1:] or SECTIONS:
        in_new_process(print_section, name)  # So that none inherits another's heap.
