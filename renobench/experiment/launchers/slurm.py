"""Jobs as a Slurm array, sent through submitit and followed through the queue."""

import getpass
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from renobench.experiment.launchers.launcher import Announcer, Launcher, execute_with_log
from renobench.runs.job import AnyJob
from renobench.support import signals
from renobench.support.errors import Interrupted, UserError
from renobench.support.limits import cores
from renobench.support.options import Value
from renobench.support.schema import Count, Natural
from renobench.support.terminal import counted, progress, say, shown_path

# submitit takes these by their own names, and all others with the prefix "slurm_".
_GENERIC = (
    "name",
    "timeout_min",
    "mem_gb",
    "nodes",
    "cpus_per_task",
    "gpus_per_node",
    "tasks_per_node",
    "stderr_to_stdout",
)


class Slurm(Launcher):
    """`parameters` are those of submitit's Slurm executor, as in conf/hydra/launcher/slurm.yaml."""

    def __init__(self, max_num_timeout: Natural, timeout_min: Count, **parameters: Value) -> None:
        if not shutil.which("sbatch"):
            raise UserError(
                "There is no sbatch on this machine, so nothing was submitted. "
                "Run this on a Slurm login node, or use hydra/launcher=local."
            )
        self.max_num_timeout = max_num_timeout
        self.parameters = {"timeout_min": timeout_min, **parameters}

    def require_device(self, name: str) -> None:
        """A node's GPUs are not seen from here."""

    def _run(self, jobs: Sequence[AnyJob], folder: Path, sweep_size: int) -> None:
        ids: list[str] = []
        try:
            with signals.deferring():  # A half-submitted array would fail on the nodes.
                ids = self._submit(jobs, folder)
            say(f"Submitted {counted(len(jobs), 'job')} as Slurm job {_arrays(ids)}.")
            _follow(dict(zip(jobs, ids, strict=True)))
        except Interrupted:
            if ids:
                left = ids if (in_queue := queued(ids)) is None else in_queue
                say(f"\n{len(left)} of {len(jobs)} jobs are still running or waiting in Slurm.")
                say(f"See them:     squeue -j {_arrays(ids)}\nCancel them:  scancel {_arrays(ids)}")
            raise
        for job, name in zip(jobs, ids, strict=True):
            if job.status().get("slurm_job", name) == name:
                logs = shown_path(_log_folder(folder) / name)
                job.status_file.mark_dead(f"left the queue without a word; see {logs}")

    def _submit(self, jobs: Sequence[AnyJob], folder: Path) -> list[str]:
        import submitit

        parameters = {
            key if key in _GENERIC else f"slurm_{key}": value
            for key, value in self.parameters.items()
            if value is not None
        }
        try:
            executor = submitit.AutoExecutor(
                _log_folder(folder) / "%j", "slurm", slurm_max_num_timeout=self.max_num_timeout
            )
            executor.update_parameters(**parameters)
            sent = executor.map_array(_OnNode(sys.path), [str(job.folder) for job in jobs])
        except (RuntimeError, ValueError, NameError, TypeError) as error:
            cause = " ".join(str(error).split())[:400]
            raise UserError(f"Slurm took no job: {cause} Check hydra.launcher.") from error
        return [job.job_id for job in sent]


class _OnNode:
    """What submitit calls on the node."""

    def __init__(self, import_paths: Sequence[str]) -> None:
        self.import_paths = list(import_paths)

    def __call__(self, folder: str) -> None:
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = str(cores())
        try:
            execute_with_log(Path(folder), self.import_paths)
        except Interrupted as stop:
            if stop.number == signal.SIGUSR2:  # It is saved; submitit's handler now requeues it.
                signal.raise_signal(stop.number)
            sys.exit(128 + stop.number)

    def checkpoint(self, folder: str) -> object:
        """Have submitit requeue the same call at the time limit."""
        from submitit.helpers import DelayedSubmission

        return DelayedSubmission(self, folder)


def _follow(ids: dict[AnyJob, str]) -> None:
    """Wait until the queue has none of these jobs. submitit would wait for ever on a killed one."""
    with progress("Jobs", len(ids)) as advance:
        announcer, started = Announcer(list(ids), advance), time.monotonic()
        while (in_queue := queued(ids.values())) != set():
            if in_queue is not None:
                announcer.look(ignoring={job for job, name in ids.items() if name in in_queue})
            time.sleep(min(1 + (time.monotonic() - started) / 30, 30))
        announcer.look()


def queued(ids: Collection[str]) -> set[str] | None:
    """Those of `ids` that Slurm still holds, or None while it does not answer."""
    command = f"squeue --noheader --array --all --format=%i --user={getpass.getuser()}".split()
    try:
        listed = subprocess.check_output(command, text=True, stderr=subprocess.PIPE)
    except OSError, subprocess.CalledProcessError:
        return None
    return set(ids) & set(listed.split())


def require_none_queued(sweep: Path) -> None:
    """Refuse to send a sweep again while jobs of it still wait or run."""
    ids = {path.parent.name for path in _log_folder(sweep).glob("*/*_submitted.pkl")}
    if ids and (left := queued(ids)):
        raise UserError(
            f"{sweep} holds a live run: Slurm still has {len(left)} of its jobs. "
            f"Wait for them, or cancel them with `scancel {_arrays(left)}`."
        )


def _log_folder(sweep: Path) -> Path:
    return sweep / ".submitit"


def _arrays(ids: Collection[str]) -> str:
    return ",".join(sorted({name.partition("_")[0] for name in ids}))
