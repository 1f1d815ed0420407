"""Hand prepared jobs to a Hydra launcher, and follow them to their end.

A launcher composes each job's config again where it runs. It is given an empty one that holds
only the job's number, so that a YAML file edited meanwhile changes nothing.
"""

import copy
import os
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from pathlib import Path

from filelock import FileLock
from hydra._internal.callbacks import Callbacks
from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.utils import create_config_search_path
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from renobench.cli import slurm, worker
from renobench.cli.plan import Plan
from renobench.runs.job import Job
from renobench.support import signals
from renobench.support.devices import choose_device, require_known
from renobench.support.errors import Interrupted, UserError
from renobench.support.limits import cores
from renobench.support.terminal import Advance, progress, say, shown_path

_BARE = [
    "hydra.sweep.dir=.",
    "hydra.sweep.subdir=.",
    "hydra.output_subdir=null",
    "hydra/job_logging=none",
]


def launcher_kind(plan: Plan) -> str:
    """One of basic, local and slurm. Refuses a launcher that cannot work here."""
    name = plan.config.hydra.launcher._target_.rpartition(".")[2]
    kinds = {"BasicLauncher": "basic", "JoblibLauncher": "local", "SlurmLauncher": "slurm"}
    if name not in kinds:
        raise UserError(
            "This launcher is not supported. Use hydra/launcher=local, slurm or slurm_gpu."
        )
    if kinds[name] == "slurm" and not shutil.which("sbatch"):
        raise UserError(
            "There is no sbatch on this machine, so nothing was submitted. "
            "Run this on a Slurm login node, or use hydra/launcher=local."
        )
    return kinds[name]


def require_device(plan: Plan, name: str) -> None:
    """Refuse a device that the jobs cannot have. A Slurm node's GPUs are not seen from here."""
    (require_known if launcher_kind(plan) == "slurm" else choose_device)(name)


def launch(plan: Plan, jobs: Sequence[Job], folder: Path, sweep_size: int) -> None:
    """Run `jobs`, which are those left of a sweep, to their end. Failures are in their status."""
    if jobs:
        with signals.interrupting():
            match launcher_kind(plan):
                case "local":
                    _side_by_side(plan, jobs, folder, sweep_size)
                case "slurm":
                    _on_slurm(plan, jobs, folder)
                case _:
                    _one_by_one(plan, jobs)


def _one_by_one(plan: Plan, jobs: Sequence[Job]) -> None:
    from renobench.experiment.execute import execute

    for number, job in enumerate(jobs, start=1):
        if plan.is_sweep:
            say(f"[{number}/{len(jobs)}] {job.folder.name}", style="bold")
        execute(job)


def _side_by_side(plan: Plan, jobs: Sequence[Job], folder: Path, sweep_size: int) -> None:
    config = copy.deepcopy(plan.config)
    wanted = config.hydra.launcher.n_jobs
    # By the whole sweep's size, so that a job that is sent again keeps its thread count.
    width = min(wanted if wanted > 0 else cores(), cores(), sweep_size)
    config.hydra.launcher.n_jobs = width
    threads = min(cores() // width, int(os.environ.get("OMP_NUM_THREADS") or cores()))
    say(f"{len(jobs)} jobs, {width} at a time with {threads} thread{'s' * (threads > 1)} each")
    with tempfile.TemporaryDirectory() as scratch, progress("Jobs", len(jobs)) as advance:
        leash, folders = Path(scratch) / "leash", [job.folder for job in jobs]
        task = partial(worker.in_child_process, folders, plan.composer.import_paths, threads, leash)
        launcher, watch = _Launcher(config, folder, task, len(jobs)), _Watch(jobs, advance)
        try:
            with FileLock(leash):
                launcher.start()
                while not launcher.ended.wait(0.5):
                    watch.look()
        except Interrupted:
            say("Stopping: the running jobs are saving themselves.")
            launcher.ended.wait()
            raise
        watch.look()
        if launcher.error:
            raise launcher.error


def _on_slurm(plan: Plan, jobs: Sequence[Job], folder: Path) -> None:
    config, logs = copy.deepcopy(plan.config), slurm.log_folder(folder)
    config.hydra.launcher.submitit_folder = f"{logs}/%j"
    earlier = slurm.submitted(folder)
    task = partial(worker.on_slurm_node, [job.folder for job in jobs], plan.composer.import_paths)
    launcher = _Launcher(config, folder, task, len(jobs))
    ids: list[str] = []
    try:
        with signals.deferring():  # A half-submitted array would fail on the nodes.
            launcher.start()
            while not launcher.ended.wait(0.2):
                if len(slurm.submitted(folder) - earlier) == len(jobs):
                    break
            ids = sorted(slurm.submitted(folder) - earlier, key=lambda name: (len(name), name))
        if not ids:
            cause = " ".join(str(launcher.error).split())[:400]
            raise UserError(f"Slurm took no job: {cause} Check the hydra.launcher settings.")
        array = ids[0].partition("_")[0]
        say(f"Submitted {len(jobs)} job{'s' * (len(jobs) > 1)} as Slurm job {array}.")
        # The launcher would wait for ever on a killed job, so the queue tells when all is over.
        with progress("Jobs", len(jobs)) as advance:
            watch, started = _Watch(jobs, advance), time.monotonic()
            while (queued := slurm.queued(ids)) != set():
                pairs = zip(jobs, ids, strict=True)
                watch.look(ignoring={job for job, name in pairs if name in (queued or ids)})
                time.sleep(min(1 + (time.monotonic() - started) / 30, 30))
            watch.look()
    except Interrupted:
        if ids:
            array = ids[0].partition("_")[0]
            left = ids if (queued := slurm.queued(ids)) is None else queued
            say(f"\n{len(left)} of {len(jobs)} jobs are still running or waiting in Slurm.")
            say(f"See them:     squeue -j {array}\nCancel them:  scancel {array}")
        raise
    for job, name in zip(jobs, ids, strict=True):
        if job.status().get("slurm_job", name) == name:
            job.mark_dead(f"left the queue without a word; see {shown_path(logs / name)}")


class _Launcher(threading.Thread):
    """Hydra's launcher blocks, so it runs beside the thread that follows the jobs."""

    def __init__(
        self, config: DictConfig, folder: Path, task: Callable[..., None], count: int
    ) -> None:
        super().__init__(daemon=True)
        config.hydra.sweep.dir = str(folder)
        config.hydra.job.config_name = None
        config.hydra.overrides.hydra = _BARE
        context = HydraContext(ConfigLoaderImpl(create_config_search_path(None)), Callbacks())
        self.launcher = Plugins.instance().instantiate_launcher(context, task, config)
        self.count = count
        self.error: Exception | None = None
        self.ended = threading.Event()  # An interrupted `join` takes the thread for ended.

    def run(self) -> None:
        try:
            self.launcher.launch([[f"+job={number}"] for number in range(self.count)], 0)
        except Exception as error:
            self.error = error
        finally:
            self.ended.set()


class _Watch:
    """Announces each job as it ends."""

    def __init__(self, jobs: Sequence[Job], advance: Advance) -> None:
        self.open, self.advance = list(jobs), advance

    def look(self, ignoring: Collection[Job] = ()) -> None:
        for job in [job for job in self.open if job not in ignoring]:
            if (state := job.status()["state"]) in ("finished", "failed"):
                self.open.remove(job)
                say(f"{job.folder.name}: {state}", style="red" if state == "failed" else None)
                self.advance()
