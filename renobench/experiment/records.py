"""From runs' folders to their report."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from renobench.report.record import Record
from renobench.report.sweep import write_report
from renobench.runs.folder import RunFolder, require_whole
from renobench.support.errors import UserError

BEST_COMMAND_FILE = "best_command.txt"  # In the folder of a search that has ended.


def report_on(
    runs: Sequence[RunFolder], root: Path, folder: Path, tolerance: float | None = None
) -> None:
    """Write into `folder` the report of `runs`, which lie below `root`, and print its tables."""
    notes = []
    if (command := root / BEST_COMMAND_FILE).exists():
        notes = [
            "The search's best trial, by validation error:",
            command.read_text("utf-8").strip(),
        ]
    write_report([record_of(run) for run in runs], root, folder, tolerance, notes)


def record_of(run: RunFolder) -> Record:
    """All that a report needs of `run`. A damaged run gets a record too, with the cause."""
    record = Record(folder=run.folder, state="damaged", history=lambda: pd.DataFrame(run.history()))
    try:
        settings, status = run.settings, run.status()
        figures = settings.experiment.figures if settings.experiment else ()
        record = replace(record, label=settings.label(), settings=settings.flat(), figures=figures)
        if run.metrics_file.exists():
            metrics = run.metrics()
            record = replace(record, label=metrics.model, metrics=metrics, rows=run.rows())
        elif status["state"] == "finished":
            raise UserError("Its metrics.json is missing. `renobench train resume=DIR` makes it.")
        if run.checkpoint_file.exists():  # Only a failure is worth reading every byte for.
            require_whole(run.checkpoint_file, checksums=status["state"] == "failed")
    except (UserError, OSError) as error:
        return replace(record, cause=str(error))
    cause = status.get("cause", "")
    # An interrupted run can go on, and Slurm may requeue it.
    state = "interrupted" if cause.startswith("interrupted") else status["state"]
    return replace(record, state=state, cause=cause)
