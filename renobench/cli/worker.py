"""What runs where a launcher has put a job."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path

from omegaconf import DictConfig

from renobench.runs.folder import job_at
from renobench.runs.job import is_held
from renobench.support.errors import Interrupted
from renobench.support.limits import cores


def in_this_process(folder: Path, import_paths: Sequence[str]) -> None:
    """Carry out a job, with all output in its log."""
    from renobench.experiment.execute import execute

    sys.path.extend(import_paths)
    job = job_at(folder)
    with job.log_file.open("a", 1, "utf-8") as log, redirect_stdout(log), redirect_stderr(log):
        execute(job)


def on_slurm_node(folders: Sequence[Path], import_paths: Sequence[str], config: DictConfig) -> None:
    os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(cores())
    try:
        in_this_process(folders[config.job], import_paths)
    except Interrupted as stop:
        if stop.number == signal.SIGUSR2:  # The job is saved; submitit's handler now requeues it.
            signal.raise_signal(stop.number)
        sys.exit(128 + stop.number)


def in_child_process(
    folders: Sequence[Path],
    import_paths: Sequence[str],
    threads: int,
    leash: Path,
    config: DictConfig,
) -> None:
    """Run a job in a process of its own, so that even a crash ends no other job.

    The sweep holds the lock `leash`. Once it lets go, or dies, the job saves itself and stops.
    """
    with suppress(ValueError):  # With one job at a time, this is a thread of the sweep itself.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    if not is_held(leash):
        return
    job = job_at(folders[config.job])
    limits = dict.fromkeys(
        ["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], str(threads)
    )
    with job.log_file.open("a") as log:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, str(job.folder), str(leash), *import_paths],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=os.environ | limits,
            start_new_session=True,
        )
    if (code := child.wait()) and is_held(leash) and job.status()["state"] != "running":
        ending = (
            f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        )
        job.mark_dead(f"its process {ending}")


def _stop_without(leash: Path) -> None:
    while is_held(leash):
        time.sleep(0.2)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_without, args=[Path(sys.argv[2])], daemon=True).start()
    with suppress(Interrupted):
        in_this_process(Path(sys.argv[1]), sys.argv[3:])
