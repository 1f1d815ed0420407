"""Carry out one prepared job, wherever a launcher has put it."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch import nn

from renobench.experiment.evaluate import evaluate
from renobench.experiment.train import train
from renobench.runs.checkpoint import Checkpoint
from renobench.runs.code import code_of, require_unedited
from renobench.runs.folder import RunFolder
from renobench.runs.job import AnyJob, EvaluationJob
from renobench.runs.rows import write_rows
from renobench.support import signals
from renobench.support.devices import choose_device, provenance, tune_process
from renobench.support.errors import one_line


def execute_run(run: RunFolder, network: nn.Module | None = None) -> None:
    """Train `run`, on the given `network` if any, and evaluate it if its command says so."""
    settings, device = run.settings, choose_device(run.settings.device)
    with run.status_file.claim({"seed": settings.seed, **provenance(device)}):
        require_unedited(settings.code, code_of(settings), run.folder)  # It may have waited long.
        if not run.is_trained():
            train(run, device, network)
        elif settings.command == "train":
            run.require_own_checkpoint(Checkpoint.read(run.checkpoint_file).settings)
        if settings.command == "run":
            evaluate(run, settings, device, network=network)


def execute_evaluation(job: EvaluationJob) -> None:
    """Evaluate the job's run, and store the rows in both folders."""
    settings, device = job.settings, choose_device(job.settings.device)
    with job.status_file.claim(provenance(device)):
        write_rows(
            job.rows_file, evaluate(RunFolder(settings.run), settings, device, settings.data)
        )


def execute(folder: Path) -> None:
    """Do the job in `folder`, in a process that is ours. A failure is recorded, and not raised."""
    job = RunFolder(folder) if RunFolder(folder).exists() else EvaluationJob(folder)
    if job.is_finished():
        return
    tune_process()
    with recording_failure(job), signals.interrupting():
        if isinstance(job, RunFolder):
            execute_run(job)
        else:
            execute_evaluation(job)


@contextmanager
def recording_failure(job: AnyJob) -> Iterator[None]:
    """Put the block's exception into the job's log and status, and go on."""
    try:
        yield
    except Exception as error:
        with job.log_file.open("a", encoding="utf-8") as log:
            traceback.print_exc(file=log)
        if job.status()["state"] == "pending":  # Else it has said so, or the folder is another's.
            job.status_file.mark_dead(one_line(error))
