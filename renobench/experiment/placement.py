"""Which folder each training job gets, and whether there is work left in it."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from renobench.experiment.datasets import checked_identity
from renobench.experiment.evaluate import is_current
from renobench.runs.code import code_of, require_unedited
from renobench.runs.folder import RunFolder, find_runs, require_whole
from renobench.runs.settings import RunSettings
from renobench.support.errors import UserError
from renobench.support.options import Option
from renobench.support.storage import new_folder

SEARCH_FILE = "search.json"


def single_run(settings: RunSettings, folder: Path | None) -> RunFolder:
    """The run in the `folder` that the user named, or else in a new one."""
    run = RunFolder(new_folder(folder, settings.paths.outputs, settings.model.name))
    if not run.exists() and find_runs(run.folder):
        raise UserError(
            f"{run.folder} holds a sweep. Add -m to send it again, or name a new folder."
        )
    return run


def with_stored_splits(
    wanted: Sequence[RunSettings], folder: Path | None, given: Collection[str]
) -> list[RunSettings]:
    """Let runs that join a folder keep its validation and test sets, so that they compare.

    The keys that the user has `given` stay as they are.
    """
    runs = find_runs(folder) if folder and folder.is_dir() else []
    stored = {repr(run.settings.data): run.settings.data for run in runs}.values()
    free = [key for key in ("n_val", "n_test") if f"data.{key}" not in given]

    def adapted(data: Option) -> Option:
        for other in () if data in stored else stored:
            if data.changed(**{k: v for k, v in other.arguments.items() if k in free}) == other:
                return other
        return data

    return [replace(settings, data=adapted(settings.data)) for settings in wanted]


def sweep_runs(
    wanted: Sequence[RunSettings], names: Sequence[str], folder: Path | None
) -> tuple[list[RunFolder], Path]:
    """Each job's run, and the sweep's folder. A stored run with a job's settings is that job's."""
    if len({settings.key() for settings in wanted}) < len(wanted):
        raise UserError(
            "Two jobs of this sweep would train the same run. Sweep over eval settings with "
            "`renobench eval-resolution -m`, and list each value once."
        )
    first = wanted[0]
    title = first.experiment.name if first.experiment else None
    folder = new_folder(folder, first.paths.outputs, title or "sweep")
    if RunFolder(folder).exists():
        raise UserError(
            f"{folder} holds a single run. Continue it with resume=, or name a new folder."
        )
    if (folder / SEARCH_FILE).exists():
        raise UserError(f"{folder} holds a search. Give its own command, or name a new folder.")
    stored = {run.settings.with_moved_files(first.flat()).key(): run for run in find_runs(folder)}
    _require_same_sweep(list(stored.values()), wanted)
    runs = []
    for settings, name in zip(wanted, names, strict=True):
        if (run := stored.get(settings.key())) is None:
            run = RunFolder(folder / name)
            if run.exists():  # New seeds take the names that their old ones had.
                run.require_same(replace(settings, seed=run.settings.seed))
                run = RunFolder(folder / f"{name}_seed-{settings.seed}")
        runs.append(run)
    return runs, folder


def _require_same_sweep(stored: Sequence[RunFolder], wanted: Sequence[RunSettings]) -> None:
    """Refuse to add to runs with which the new ones have nothing in common, or other code."""
    if not stored:
        return
    first = wanted[0]
    own = {run.settings.with_moved_files(first.flat()).key(seed=False) for run in stored}
    if own.isdisjoint(settings.key(seed=False) for settings in wanted):
        min(stored, key=lambda run: len(run.settings.differences(first))).require_same(first)
    for run in stored:
        if any(settings.model.target == run.settings.model.target for settings in wanted):
            _require_unedited(run)


def _require_unedited(run: RunFolder) -> None:
    """Code may be mended until a run has a checkpoint."""
    if run.settings.code and run.checkpoint_file.exists():
        require_unedited(run.settings.code, code_of(run.settings), run.folder)


def prepare_runs(
    runs: Sequence[RunFolder], wanted: Sequence[RunSettings], folder: Path
) -> list[RunFolder]:
    """Freeze the settings of each run that has work left, and return those runs.

    Nothing is written unless every one of them is free, and has these settings or none.
    """
    with FileLock(folder / ".prepare.lock"):
        afresh = (RunFolder(run.folder) for run in runs)  # They may have changed until now.
        due = [(run, s) for run, s in zip(afresh, wanted, strict=True) if _is_due(run, s)]
        shared = next((run.stored_tolerance() for run in find_runs(folder)), None)
        for run, settings in due:
            tolerance = settings.tolerance or (run.stored_tolerance() if run.exists() else shared)
            run.prepare(replace(settings, tolerance=tolerance, code=code_of(settings)))
    return [run for run, _ in due]


def _is_due(run: RunFolder, settings: RunSettings) -> bool:
    if not run.exists():
        run.require_unused()
        return True
    run.require_same(settings)
    run.status_file.require_free()
    _require_unedited(run)
    if not (run.is_finished() and run.is_trained()):
        return True
    try:
        require_whole(run.checkpoint_file)
    except UserError:
        return True  # Its job then fails with that cause, and stops no other.
    checked_identity(run, settings.data, settings.paths.data)
    if settings.command != "run":
        return False
    same = run.settings.command == "run" and run.settings.eval == settings.eval
    same &= settings.tolerance in (None, run.tolerance())
    return not (same and is_current(run.rows(), run, settings, settings.data))
