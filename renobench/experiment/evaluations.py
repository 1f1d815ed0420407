"""Evaluations of stored runs: a job for each, and one table and figure for all."""

from collections.abc import Sequence
from pathlib import Path

from renobench.experiment.evaluate import frames_of, is_current
from renobench.experiment.launchers.launcher import Launcher
from renobench.experiment.launchers.slurm import require_none_queued
from renobench.experiment.records import record_of
from renobench.frames import Frame
from renobench.report.aliasing import write_figure
from renobench.report.verdicts import verdict_tables
from renobench.runs.folder import RunFolder
from renobench.runs.job import EvaluationJob
from renobench.runs.rows import Row, latest, read_rows, write_rows
from renobench.runs.settings import EvaluationSettings
from renobench.support.errors import UserError
from renobench.support.storage import new_folder, require_own
from renobench.support.terminal import counted, say, shown_path


def evaluate_runs(
    wanted: Sequence[EvaluationSettings], launcher: Launcher, folder: Path | None
) -> bool:
    """Do these evaluations, with their joint results in `folder` or a new one.

    Returns:
        Whether all have finished. The failure of a lone one is raised.
    """
    _check(wanted, launcher)
    folder = new_folder(folder, wanted[0].paths.outputs, "eval")
    require_own(folder, "jobs/*/job.yaml", ["aliasing.csv", "aliasing.png", "config.yaml"])
    require_none_queued(folder)
    jobs = [EvaluationJob(folder / "jobs" / str(number)) for number in range(len(wanted))]
    due = {job: s for job, s in zip(jobs, wanted, strict=True) if not _is_done(job, s)}
    for job, settings in due.items():
        job.status_file.require_free()
        job.prepare(settings)
    if skipped := len(jobs) - len(due):
        say(f"Skipping {counted(skipped, 'finished evaluation')}.")
    launcher.launch(list(due), folder, len(jobs))

    failed = [job for job in jobs if not job.is_finished()]
    if len(jobs) == 1 and failed:
        raise UserError(jobs[0].status().get("cause"))
    if rows := latest(row for job in jobs if job not in failed for row in read_rows(job.rows_file)):
        _show(rows, folder)
    for job in failed:
        say(f"Failed: {job.settings.run}: {job.status().get('cause')}", style="red")
    return not failed


def _check(wanted: Sequence[EvaluationSettings], launcher: Launcher) -> None:
    if len({settings.tolerance for settings in wanted}) > 1:
        raise UserError(
            "An evaluation has one tolerance. `renobench report tolerance=…` takes another."
        )
    for settings in wanted:
        launcher.require_device(settings.device)
        frames_of(settings.eval, Frame.from_plain(RunFolder(settings.run).metrics().axes))


def _is_done(job: EvaluationJob, settings: EvaluationSettings) -> bool:
    if not job.is_finished() or job.settings != settings:
        return False
    return is_current(read_rows(job.rows_file), RunFolder(settings.run), settings, settings.data)


def _show(rows: list[Row], folder: Path) -> None:
    write_rows(folder / "aliasing.csv", rows)
    write_figure(folder, rows)
    records = [record_of(RunFolder(run)) for run in dict.fromkeys(row.run for row in rows)]
    for table in verdict_tables(rows, records):
        table.show()
    say(f"\nTable:  {shown_path(folder / 'aliasing.csv')}")
    say(f"Figure: {shown_path(folder / 'aliasing.png')}")
