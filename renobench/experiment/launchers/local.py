"""Jobs side by side on this machine. Each has a process of its own, so a crash ends no other."""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from renobench.experiment.launchers.launcher import Announcer, Launcher, execute_with_log
from renobench.runs.job import AnyJob
from renobench.support.errors import Interrupted
from renobench.support.limits import cores
from renobench.support.terminal import counted, progress, say

_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


@dataclass(frozen=True)
class Local(Launcher):
    n_jobs: int  # At most this many at once; below 1, one for each core.

    def _run(self, jobs: Sequence[AnyJob], folder: Path, sweep_size: int) -> None:
        # By the whole sweep's size, so that a job that is sent again keeps its thread count.
        width = min(self.n_jobs if self.n_jobs > 0 else cores(), cores(), sweep_size)
        threads = min(cores() // width, int(os.environ.get("OMP_NUM_THREADS") or cores()))
        say(
            f"{counted(len(jobs), 'job')}, {width} at a time with {counted(threads, 'thread')} each"
        )
        waiting, running = list(jobs), dict[AnyJob, subprocess.Popen[bytes]]()
        try:
            with progress("Jobs", len(jobs)) as advance:
                announcer = Announcer(jobs, advance)
                while waiting or running:
                    while waiting and len(running) < width:
                        job = waiting.pop(0)
                        running[job] = _start(job, threads)
                    time.sleep(0.1)
                    for job in [job for job, child in running.items() if child.poll() is not None]:
                        _end(job, running.pop(job))
                        announcer.look(ignoring={*waiting, *running})
        except Interrupted:
            say("Stopping: the running jobs are saving themselves.")
            for child in running.values():
                child.terminate()
            for child in running.values():
                child.wait()
            raise


def _start(job: AnyJob, threads: int) -> subprocess.Popen[bytes]:
    with job.log_file.open("a") as log:
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__, job.folder, *sys.path],
            stdin=subprocess.PIPE,  # It closes when this process ends, however that happens.
            stdout=log,
            stderr=log,
            env=os.environ | dict.fromkeys(_THREAD_VARIABLES, str(threads)),
            start_new_session=True,
        )


def _end(job: AnyJob, child: subprocess.Popen[bytes]) -> None:
    child.communicate()
    if (code := child.returncode) and job.status()["state"] != "running":
        how = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
        job.status_file.mark_dead(f"its process {how}")


def _stop_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    with suppress(Interrupted):
        execute_with_log(Path(sys.argv[1]), sys.argv[2:])
