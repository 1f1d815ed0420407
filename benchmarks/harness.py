"""How everything is measured: interleaved runs, the median after warm-up, and peak memory."""

import ctypes
import gc
import multiprocessing
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import torch

from renobench.support.devices import tune_process

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
Work = Callable[[], object]


@dataclass(frozen=True)
class Cost:
    seconds: float
    bytes: float


@dataclass(frozen=True)
class Line:
    """A line of the table. A summary has no cost."""

    work: str
    cost: Cost | None = None
    peer: Cost | None = None
    note: str = ""

    @property
    def ratio(self) -> float:
        assert self.cost and self.peer
        return self.peer.seconds / self.cost.seconds


def seconds_of(work: Work) -> float:
    started = time.perf_counter()
    work()
    if DEVICE.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter() - started


def _resident(field: str) -> int:
    found = re.search(rf"{field}:\s+(\d+) kB", Path("/proc/self/status").read_text())
    assert found
    return 1024 * int(found[1])


def peak_of(work: Work, tuned: bool = True) -> tuple[float, int]:
    """The time of `work`, and the host and GPU memory that it adds to the process. Linux only.

    If `tuned`, the process is set up as a command's is, for this work and all that follows.
    """
    gc.collect()
    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    ctypes.CDLL(None).malloc_trim(0)
    if tuned:
        tune_process()  # Each time, as trimming also ends the stretch of huge pages.
    Path("/proc/self/clear_refs").write_text("5")
    before = _resident("VmRSS") + torch.cuda.memory_allocated()
    return seconds_of(work), _resident("VmHWM") + torch.cuda.max_memory_allocated() - before


def costs(*works: Work, budget: float = 1.5, least: int = 5, tuned: bool = True) -> list[Cost]:
    """Run the works in turn, `least` times or for `budget` seconds, after a warm-up."""
    if tuned:
        tune_process()
    for work in works if least > 1 else ():
        work()
    peaks = [peak_of(work, tuned)[1] for work in works]
    rounds: list[list[float]] = []
    while len(rounds) < least or sum(map(sum, rounds)) < budget:
        rounds.append([seconds_of(work) for work in works])
    medians = map(statistics.median, zip(*rounds, strict=True))
    return list(map(Cost, medians, peaks, strict=True))


def in_new_process[T](function: Callable[..., T], *arguments: object) -> T:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def process_cost(arguments: Sequence[object], folder: Path) -> tuple[Cost, str]:
    """A Python process from start to exit, and its output."""
    # A small go-between starts it, because a child's peak memory includes its parent's.
    between = (
        "import os, subprocess, sys, time; start = time.perf_counter();"
        "_, code, use = os.wait4(subprocess.Popen(sys.argv[1:]).pid, 0);"
        "print(time.perf_counter() - start, use.ru_maxrss); sys.exit(bool(code))"
    )
    command = [sys.executable, "-c", between, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
    *output, last = done.stdout.splitlines()
    seconds, kilobytes = map(float, last.split())
    return Cost(seconds, 1024 * kilobytes), "\n".join(output)


def command_cost(line: str, folder: Path) -> Cost:
    return process_cost(["-m", "renobench", *line.split()], folder)[0]


def if_elsewhere(peer_device: str) -> str:
    """A note for a ratio between two kinds of device."""
    return "" if (peer_device == "cpu") == (DEVICE.type == "cpu") else f" (peer on {peer_device})"


def grid_name(shape: Sequence[int]) -> str:
    return f"{shape[0]}{['', '²', '³'][len(shape) - 1]}"
