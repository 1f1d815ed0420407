"""What all launchers share, and the one that does its jobs in turn.

A launcher hands on only a job's folder, so a YAML file that is edited meanwhile changes nothing.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from pathlib import Path

from renobench.runs.job import AnyJob
from renobench.support import signals
from renobench.support.terminal import Advance, say


class Launcher(ABC):
    def launch(self, jobs: Sequence[AnyJob], folder: Path, sweep_size: int) -> None:
        """Run `jobs`, which are those left of the sweep in `folder`, to their end.

        A job's failure is in its status. A signal raises `Interrupted`.
        """
        if jobs:
            with signals.interrupting():
                self._run(jobs, folder, sweep_size)

    def require_device(self, name: str) -> None:
        """Refuse a device that the jobs cannot have."""
        from renobench.support.devices import choose_device

        choose_device(name)

    @abstractmethod
    def _run(self, jobs: Sequence[AnyJob], folder: Path, sweep_size: int) -> None: ...


@dataclass(frozen=True)
class InTurn(Launcher):
    """One job after another, in this process."""

    def _run(self, jobs: Sequence[AnyJob], folder: Path, sweep_size: int) -> None:
        from renobench.experiment.execute import execute

        for number, job in enumerate(jobs, start=1):
            if sweep_size > 1:
                say(f"[{number}/{len(jobs)}] {job.folder.name}", style="bold")
            execute(job.folder)


def execute_with_log(folder: Path, import_paths: Sequence[str]) -> None:
    """Do a job in the process that a launcher has started for it, with all output in its log."""
    from renobench.experiment.execute import execute

    sys.path += [path for path in import_paths if path not in sys.path]
    log_file = folder / "run.log"
    with log_file.open("a", 1, "utf-8") as log, redirect_stdout(log), redirect_stderr(log):
        execute(folder)


class Announcer:
    """Says how each job has ended, once."""

    def __init__(self, jobs: Sequence[AnyJob], advance: Advance) -> None:
        self.waiting, self.advance = list(jobs), advance

    def look(self, ignoring: Collection[AnyJob] = ()) -> None:
        for job in [job for job in self.waiting if job not in ignoring]:
            if (state := job.status()["state"]) in ("finished", "failed"):
                self.waiting.remove(job)
                say(f"{job.folder.name}: {state}", style="red" if state == "failed" else None)
                self.advance()
