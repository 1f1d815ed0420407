"""A search from its plan to its report: draw some trials, launch them, and read their errors."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from renobench.experiment.launchers.launcher import Launcher
from renobench.experiment.launchers.slurm import require_none_queued
from renobench.experiment.placement import prepare_runs
from renobench.experiment.records import BEST_COMMAND_FILE, report_on
from renobench.experiment.search.plan import Plan, require_comparable
from renobench.experiment.search.space import Point
from renobench.experiment.search.trials import (
    Trial,
    ranked,
    ranking_table,
    read_points,
    write_points,
    write_trials,
)
from renobench.experiment.sweep import advising_on_stop
from renobench.report.sweep import require_report_folder
from renobench.runs.folder import RunFolder, find_runs
from renobench.support import storage
from renobench.support.errors import UserError
from renobench.support.terminal import counted, say, shown_path

_DIVERGED = "The loss became"


def run_search(
    plan: Plan,
    launcher: Launcher,
    folder: Path | None,
    advising: Callable[[Path], AbstractContextManager[object]] = advising_on_stop,
) -> list[Trial]:
    """Do the search in `folder` or a new one, after any trials that are there, and report on it.

    Args:
        advising: From the folder to a context that says how to go on after an interruption.

    Returns:
        All its trials. If none has finished, `UserError` is raised instead.
    """
    search = _Search(plan, launcher, folder)
    with _alone_in(search.folder), advising(search.folder):
        search.resume()
        search.extend()
        search.report()
    return search.trials


@contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    try:
        lock = FileLock(folder / ".search.lock").acquire(timeout=0)
    except Timeout:
        raise UserError(f"{folder} holds a live search. Wait for it, or stop it.") from None
    with lock:
        require_none_queued(folder)
        yield


class _Search:
    def __init__(self, plan: Plan, launcher: Launcher, folder: Path | None) -> None:
        self.plan, self.launcher, self.example = plan, launcher, plan.check()
        launcher.require_device(self.example.device)
        title = self.example.experiment.name if self.example.experiment else None
        self.folder = storage.new_folder(folder, self.example.paths.outputs, title or "search")
        self.report_folder = self.folder / "report"
        require_report_folder(self.report_folder)
        self.trials: list[Trial] = []
        self._runs: dict[str, RunFolder] = {}  # by the key of their settings

    def resume(self) -> None:
        """Take up the stored trials, and finish those that were cut short."""
        for point in read_points(self.folder, self.plan.space):
            self._add(point)
        # A diverged run would only diverge again. Any other cause may have been mended.
        self._launch([trial for trial in self.trials if not _has_diverged(trial)], opening=True)
        for trial in self.trials:
            trial.read_result()

    def extend(self) -> None:
        """Draw and launch new trials, `n_jobs` at a time, until there are `n_trials`."""
        sweeper = self.plan.sweeper
        while (left := sweeper.n_trials - len(self.trials)) > 0:
            if not (batch := self._draw(min(left, sweeper.n_jobs))):
                say(f"The sampler finds no new point after {counted(len(self.trials), 'trial')}.")
                return
            write_points(self.folder, self.plan.space, self.trials)
            # The best is not trained again, but shows whether the code or the data has changed.
            self._launch([*ranked(self.trials)[:1], *batch])
            for trial in batch:
                trial.read_result()
                outcome = trial.cause or f"validation error {trial.shown_error()}"
                line = f"{trial.state.capitalize()} {trial}: {outcome}"
                say(line, style="red" if trial.cause else None)

    def report(self) -> None:
        best = next(iter(ranked(self.trials)), None)
        command = best and self.plan.command_at(best.point)
        if command:
            storage.write_text(self.folder / BEST_COMMAND_FILE, f"{command}\n")
        if runs := find_runs(self.folder):
            report_on(runs, self.folder, self.report_folder, self.example.tolerance)
            write_trials(self.report_folder / "trials.csv", self.trials)
        if best is None:
            raise UserError(f"No trial has finished. The first failed with: {self.trials[0].cause}")
        storage.write_text(self.report_folder / BEST_COMMAND_FILE, f"{command}\n")
        ranking_table(self.trials).show()
        say(f"\nBest run: {shown_path(self._runs_folder(best.number))}")
        say("To train it again:")
        say(command, style="bold")

    def _draw(self, count: int) -> list[Trial]:
        first = len(self.trials)
        for _ in range(count):
            history = [(trial.point, trial.error) for trial in self.trials]
            if (point := self.plan.sweeper.sampler.draw(self.plan.space, history)) is None:
                break
            self._add(point)
        return self.trials[first:]

    def _add(self, point: Point) -> None:
        number = len(self.trials)
        run = RunFolder(self._runs_folder(number))
        try:
            settings = (self.plan.settings_at if run.exists() else self.plan.checked)(point)
        except UserError as error:
            if run.exists():
                raise
            self.trials.append(Trial(number, point, error=math.inf, cause=str(error)))
            return
        require_comparable(settings, self.example)
        if run.exists():
            run.require_same(settings)
        # Two points may spell the same settings, as 1 and 1.0 do.
        run = self._runs.setdefault(settings.key(), run)
        self.trials.append(Trial(number, point, run, settings))

    def _launch(self, trials: Sequence[Trial], opening: bool = False) -> None:
        wanted = {trial.run: trial.settings for trial in trials if trial.run and trial.settings}
        due = prepare_runs(list(wanted), list(wanted.values()), self.folder)
        if opening:
            say(f"Search: {shown_path(self.folder)}")
            if skipped := len(wanted) - len(due):
                say(f"Skipping {counted(skipped, 'finished trial')}.")
        if due:  # One of them may beat the winner so far.
            for folder in (self.folder, self.report_folder):
                (folder / BEST_COMMAND_FILE).unlink(missing_ok=True)
        sweeper = self.plan.sweeper
        self.launcher.launch(due, self.folder, min(sweeper.n_jobs, sweeper.n_trials))

    def _runs_folder(self, number: int) -> Path:
        return self.folder / f"trial-{number:03d}"


def _has_diverged(trial: Trial) -> bool:
    return trial.run is not None and trial.run.status().get("cause", "").startswith(_DIVERGED)
