"""A training run's folder and its stored results."""

import os
import zipfile
from dataclasses import replace
from datetime import datetime
from operator import attrgetter
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from renobench.measures.results import TOLERANCE
from renobench.runs.job import Job
from renobench.runs.metrics import Metrics
from renobench.runs.rows import Epoch, Row, latest, read_history, read_rows, write_rows
from renobench.runs.settings import Recipe, RunSettings
from renobench.support import storage
from renobench.support.errors import UserError
from renobench.support.sections import to_section
from renobench.support.terminal import say, shown_path

_METRICS = TypeAdapter(Metrics)
_PICTURES = ("aliasing.png", "learning_curve.png", "prediction.png")


class RunFolder(Job[RunSettings]):
    kind, schema = "config", RunSettings

    def __init__(self, folder: Path | str) -> None:
        super().__init__(folder)
        self.checkpoint_file = self.folder / "checkpoint.pt"
        self.history_file = self.folder / "history.csv"
        self.metrics_file = self.folder / "metrics.json"
        self.aliasing_file = self.folder / "aliasing.csv"

    def exists(self) -> bool:
        return self.config_file.exists()

    def require_unused(self) -> None:
        """Refuse a folder that is no run, but has files that a run would replace."""
        files = self.checkpoint_file, self.history_file, self.metrics_file, self.aliasing_file
        names = [path.name for path in (self.status_file.path, *files)]
        storage.require_own(self.folder, self.config_file.name, [*names, *_PICTURES])

    def is_trained(self) -> bool:
        """Whether training has ended, whatever became of a later evaluation."""
        return self.metrics_file.exists() and self.checkpoint_file.exists()

    def metrics(self) -> Metrics:
        path = self.metrics_file
        try:
            return _METRICS.validate_python(storage.read_json(path, "axes", "train_error"))
        except ValidationError as error:
            key = error.errors()[0]["loc"][0]
            raise UserError(f"{path} is damaged: its {key} is not valid. Restore it.") from None

    def write_metrics(self, metrics: Metrics) -> None:
        storage.write_json(self.metrics_file, to_section(metrics))

    def history(self) -> list[Epoch]:
        """Each epoch up to the last checkpoint."""
        return read_history(self.history_file) if self.history_file.exists() else []

    def rows(self, tolerance: float | None = None) -> list[Row]:
        """The latest evaluation on each frame, with its own tolerance unless another is given."""
        rows = read_rows(self.aliasing_file) if self.aliasing_file.exists() else []
        # The folder may have been moved.
        return [replace(r, run=str(self.folder), tolerance=tolerance or r.tolerance) for r in rows]

    def stored_tolerance(self) -> float | None:
        """The one that this run was last judged by, or else was given for training."""
        return next((row.tolerance for row in self.rows()), self.settings.tolerance)

    def tolerance(self) -> float:
        return self.stored_tolerance() or TOLERANCE

    def is_writable(self) -> bool:
        return os.access(self.folder, os.W_OK)

    def add_rows(self, rows: list[Row], replacing: bool = False) -> None:
        """Join `rows` to the earlier ones, which move aside for other code or if `replacing`."""
        with FileLock(self.folder / ".aliasing.lock"):
            earlier = self.rows(rows[0].tolerance)
            if earlier and (replacing or earlier[0].code != rows[0].code):
                aside = self.folder / f"aliasing_until_{datetime.now():%F_%H-%M-%S-%f}.csv"
                self.aliasing_file.rename(aside)
                say(f"The run's earlier rows do not compare with these. See {shown_path(aside)}")
                earlier = []
            # A failure, as on another device, does not undo a measurement.
            failed, measured = ([r for r in rows if bool(r.reason) is f] for f in (True, False))
            standing = [row for row in earlier if not row.reason]
            order = attrgetter("data", "frame", "resolution")
            write_rows(
                self.aliasing_file,
                sorted(latest([*earlier, *failed, *standing, *measured]), key=order),
            )

    def require_same(self, wanted: Recipe) -> None:
        """Refuse to mix the `wanted` recipe into this folder's run."""
        if found := self.settings.with_moved_files(wanted.flat()).differences(wanted):
            raise self.other_settings(found)

    def require_own_checkpoint(self, trained: Recipe) -> None:
        """Refuse settings that were edited after the checkpoint was `trained` by other ones."""
        # The data is opened by its identity, wherever its files now are.
        if found := replace(trained, data=self.settings.data).differences(self.settings):
            raise self.other_settings(found)

    def other_settings(self, differences: list[str]) -> UserError:
        return UserError(
            f"{self.folder} holds a run with other settings: {'; '.join(differences)}. "
            "Use the same settings, or another folder."
        )


def require_whole(checkpoint: Path, checksums: bool = True) -> None:
    """Refuse a checkpoint that is cut short or, by its `checksums`, changed."""
    try:
        with zipfile.ZipFile(checkpoint) as archive:  # torch.load does not verify the checksums.
            if checksums and archive.testzip():
                raise zipfile.BadZipFile("a checksum is wrong")
    except (zipfile.BadZipFile, ValueError, EOFError, NotImplementedError) as error:
        raise damaged_checkpoint(checkpoint, str(error)) from error


def damaged_checkpoint(path: Path, cause: str) -> UserError:
    return UserError(
        f"The checkpoint {path} is damaged ({cause[:80]}). "
        "Restore it, or delete it and train the run again."
    )


def find_runs(root: Path) -> list[RunFolder]:
    """The runs at or below `root`, in the order of their paths."""
    if not root.is_dir():
        raise UserError(f"There is no folder {root}. Name a run or a sweep with runs=DIR.")
    found = []
    for folder, children, files in root.walk():
        children[:] = sorted(child for child in children if not child.startswith("."))
        if "config.yaml" in files and ("status.json" in files or "run.log" in files):
            found.append(RunFolder(folder))
    return found
