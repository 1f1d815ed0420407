"""Training jobs, from their settings to their end: check, place, launch and report."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from renobench.experiment.checking import check_runs
from renobench.experiment.launchers.launcher import Launcher
from renobench.experiment.launchers.slurm import require_none_queued
from renobench.experiment.placement import prepare_runs, single_run, sweep_runs
from renobench.experiment.records import record_of, report_on
from renobench.report.sweep import require_report_folder
from renobench.report.verdicts import verdict_tables
from renobench.runs.folder import RunFolder, find_runs
from renobench.runs.settings import RunSettings
from renobench.support.errors import Interrupted, UserError
from renobench.support.terminal import counted, say, shown_path


def train_one(settings: RunSettings, launcher: Launcher, folder: Path | None) -> None:
    """Do one run, in `folder` or a new one. Its failure is raised."""
    _check([settings], launcher, folder)
    folder = single_run(settings, folder).folder
    try:
        _launch([RunFolder(folder)], [settings], launcher, folder, "Run")
    except Interrupted:
        say(f"To continue:  renobench {settings.command} resume={_quoted(folder)}")
        raise
    run = RunFolder(folder)
    if not run.is_finished():
        raise UserError(f"{run.status().get('cause')} (Log: {shown_path(run.log_file)})")
    if settings.command == "run":
        for table in verdict_tables(run.rows(), [record_of(run)]):
            table.show()
        say(f"\nFigure: {shown_path(folder / 'aliasing.png')}")


def train_sweep(
    wanted: Sequence[RunSettings], names: Sequence[str], launcher: Launcher, folder: Path | None
) -> bool:
    """Do these runs, each in a folder of its name in `folder`, and report on all that are there.

    Returns:
        Whether all have finished. A failure stops no other run.
    """
    _check(wanted, launcher, folder)
    runs, folder = sweep_runs(wanted, names, folder)
    return _finish_sweep(runs, wanted, launcher, folder)


def resume_sweep(
    runs: Sequence[RunFolder], wanted: Sequence[RunSettings], launcher: Launcher
) -> bool:
    """Like `train_sweep`, for stored `runs`."""
    if len({run.folder.parent for run in runs}) > 1:
        raise UserError("These runs belong to different sweeps. Resume one sweep at a time.")
    folder = runs[0].folder.parent if len(runs) > 1 else runs[0].folder
    _check(wanted, launcher, folder)
    return _finish_sweep(runs, wanted, launcher, folder)


@contextmanager
def advising_on_stop(folder: Path) -> Iterator[None]:
    """If the block is interrupted, say how to go on with the sweep or search in `folder`."""
    try:
        yield
    except KeyboardInterrupt:
        say(f"Report:       renobench report runs={_quoted(folder)}")
        say(f"To continue, give the same command with hydra.sweep.dir={_quoted(folder)}")
        raise


def _check(wanted: Sequence[RunSettings], launcher: Launcher, folder: Path | None) -> None:
    for device in {settings.device for settings in wanted}:
        launcher.require_device(device)
    check_runs(wanted, folder=folder)


def _finish_sweep(
    runs: Sequence[RunFolder], wanted: Sequence[RunSettings], launcher: Launcher, folder: Path
) -> bool:
    require_report_folder(folder / "report")
    with advising_on_stop(folder):
        _launch(runs, wanted, launcher, folder, "Sweep")
    report_on(find_runs(folder), folder, folder / "report", wanted[0].tolerance)
    return all(run.is_finished() for run in runs)


def _launch(
    runs: Sequence[RunFolder],
    wanted: Sequence[RunSettings],
    launcher: Launcher,
    folder: Path,
    title: str,
) -> None:
    require_none_queued(folder)
    due = prepare_runs(runs, wanted, folder)
    say(f"{title}: {shown_path(folder)}")
    if skipped := len(runs) - len(due):
        say(f"Skipping {counted(skipped, 'finished run')}.")
    launcher.launch(due, folder, len(runs))


def _quoted(folder: Path) -> str:
    return shlex.quote(str(shown_path(folder)))
