"""A search's trials. search.json holds their points; all else is read from their runs."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from optuna.distributions import distribution_to_json

from renobench.experiment.placement import SEARCH_FILE
from renobench.experiment.search.space import Point, Space
from renobench.report.offsets import is_hidden_by_offset
from renobench.runs.folder import RunFolder, find_runs
from renobench.runs.settings import RunSettings
from renobench.support import storage
from renobench.support.csv_files import write_csv
from renobench.support.errors import UserError
from renobench.support.tables import Table, cell, percent

_SHOWN = 10


@dataclass
class Trial:
    number: int
    point: Point
    run: RunFolder | None = None  # An invalid point has neither a run nor settings.
    settings: RunSettings | None = None
    error: float | None = None  # on the validation set: infinite if it failed, None if it waits
    cause: str = ""

    @property
    def state(self) -> str:
        return "invalid" if self.run is None else "failed" if self.cause else "finished"

    def read_result(self) -> None:
        """Take the error or the cause from the run, whose job has ended."""
        if self.run is None:
            return
        if not self.run.is_finished():
            self.error, self.cause = math.inf, self.run.status().get("cause", "it never started")
        elif (error := self.run.metrics().val_error) is not None and math.isfinite(error):
            self.error, self.cause = error, ""
        else:
            self.error, self.cause = math.inf, "it has no finite validation error"

    def shown_error(self) -> str:
        """The validation error, and that against the variation where an offset hides it."""
        varying = self.run.metrics().val_error_varying if self.run else None
        if is_hidden_by_offset(self.error, varying):
            return f"{percent(self.error)} ({percent(varying)} of the variation)"
        return percent(self.error)

    def row(self) -> dict[str, object]:
        return {
            "trial": self.number,
            **self.point,
            "val_error": None if self.cause else self.error,
            "state": self.state,
            "run": self.run and str(self.run.folder),
            "cause": self.cause,
        }

    def __str__(self) -> str:
        return f"trial {self.number} ({' '.join(f'{k}={v}' for k, v in self.point.items())})"


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """Those that have finished, the best first. Of equals, the earlier wins."""
    finished = [trial for trial in trials if trial.error is not None and not trial.cause]
    return sorted(finished, key=lambda trial: (trial.error, trial.number))


def ranking_table(trials: Sequence[Trial]) -> Table:
    best = ranked(trials)[:_SHOWN]
    columns = {
        "trial": [cell(trial.number) for trial in best],
        **{key: [cell(trial.point[key]) for trial in best] for key in trials[0].point},
        "validation error": [trial.shown_error() for trial in best],
    }
    return Table.of(columns, f"The best {len(best)} of {len(trials)} trials")


def write_trials(path: Path, trials: Sequence[Trial]) -> None:
    write_csv(path, list(trials[0].row()), [trial.row() for trial in trials])


def read_points(folder: Path, space: Space) -> list[Point]:
    """Those that the search in `folder` has drawn. Anything else in there is refused."""
    if not (path := folder / SEARCH_FILE).exists():
        if find_runs(folder):
            raise UserError(f"{folder} holds runs that are not a search's. Name a new folder.")
        return []
    stored, wanted = storage.read_json(path, "space", "points"), _described(space)
    for key in {**stored["space"], **wanted}:
        if stored["space"].get(key) != wanted.get(key):
            raise UserError(
                f"{folder} holds a search over another space: {key} differs from that in its "
                f"{SEARCH_FILE}. Use the same space, or another folder."
            )
    return [{key: point[key] for key in space} for point in stored["points"]]


def write_points(folder: Path, space: Space, trials: Sequence[Trial]) -> None:
    points = [trial.point for trial in trials]
    storage.write_json(folder / SEARCH_FILE, {"space": _described(space), "points": points})


def _described(space: Space) -> dict[str, object]:
    return {key: json.loads(distribution_to_json(space[key])) for key in space}
