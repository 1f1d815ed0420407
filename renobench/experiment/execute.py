"""Carry out one prepared job, wherever a launcher has put it."""

import traceback

import torch

from renobench.experiment.evaluate import evaluate
from renobench.experiment.train import train
from renobench.report.aliasing import write_figure
from renobench.runs.folder import Run
from renobench.runs.job import Job
from renobench.runs.rows import write_rows
from renobench.support import signals
from renobench.support.devices import choose_device, provenance, tune_process
from renobench.support.errors import one_line
from renobench.training.checkpoint import Checkpoint


def execute(job: Job) -> None:
    """Do what the job's settings say. A failure is recorded in its folder, and not raised."""
    if job.status()["state"] == "finished":
        return
    tune_process()
    settings = job.settings
    try:
        with signals.interrupting():
            device = choose_device(settings["device"])
            facts = {"seed": settings["seed"]} if isinstance(job, Run) else {}
            with job.claim(facts | provenance(device)):
                _work(job, device)
    except Exception as error:
        with job.log_file.open("a", encoding="utf-8") as log:
            traceback.print_exc(file=log)
        if job.status()["state"] == "pending":  # Else it has said so, or the folder is another's.
            job.mark_dead(one_line(error))


def _work(job: Job, device: torch.device) -> None:
    if isinstance(job, Run):
        if job.is_trained():
            job.require_same(Checkpoint.read(job.checkpoint_file).settings, job.settings)
        else:
            train(job, device)
        if job.settings["command"] == "run":
            job.add_rows(evaluate(job, job.settings, device))
            write_figure(job.folder, job.rows(job.settings["tolerance"]))
        return
    run = Run(job.settings["runs"])
    rows = evaluate(run, job.settings, device)
    write_rows(job.folder / "rows.csv", rows)
    if run.is_writable():  # With the run, where `report` looks, unless it is not ours.
        run.add_rows(rows)
        write_figure(run.folder, run.rows(job.settings["tolerance"]))
