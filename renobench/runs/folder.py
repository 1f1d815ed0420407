"""A training run's folder and its stored results. Reading them needs neither torch nor Hydra."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from operator import attrgetter
from pathlib import Path
from typing import Any

from filelock import BaseFileLock, FileLock
from pydantic import FiniteFloat, TypeAdapter

from renobench.measures.results import TOLERANCE
from renobench.runs.job import Job, Settings
from renobench.runs.rows import Row, latest, read_rows, write_rows
from renobench.support import storage
from renobench.support.csv_files import read_csv
from renobench.support.errors import UserError

# The sections that decide the trained weights. The rest may differ when a run is continued.
TRAINING_KEYS = ("seed", "model", "data", "cure", "trainer", "optimizer", "scheduler", "loss")
FREE_KEYS = ("trainer.checkpoint_seconds",)
PATH_KEYS = ("path", "target_path", "test_path", "test_target_path")  # in `data` and `eval`
_NUMBER: TypeAdapter[int | float] = TypeAdapter(int | FiniteFloat)


class Run(Job):
    config_name = "config.yaml"
    required_keys = TRAINING_KEYS

    def __init__(self, folder: Path | str) -> None:
        super().__init__(folder)
        self.checkpoint_file = self.folder / "checkpoint.pt"
        self.history_file = self.folder / "history.csv"
        self.metrics_file = self.folder / "metrics.json"
        self.aliasing_file = self.folder / "aliasing.csv"
        self.probe_file = self.folder / "probe.json"

    def require_unused(self) -> None:
        """Refuse a folder that is no run, but has files that a run would replace."""
        files = [self.status_file, self.checkpoint_file, self.history_file, self.metrics_file]
        names = [path.name for path in (*files, self.aliasing_file, self.probe_file)]
        names += ["aliasing.png", "learning_curve.png", "prediction.png"]
        storage.require_own(self.folder, self.config_name, names)

    def is_trained(self) -> bool:
        """Whether training has ended, whatever became of a later evaluation."""
        return self.metrics_file.exists() and self.checkpoint_file.exists()

    def metrics(self) -> dict[str, Any]:
        """metrics.json, or nothing before training has ended."""
        if not self.metrics_file.exists():
            return {}
        return storage.read_json(
            self.metrics_file, "data", "frame", "axes", "train_error", "test_error"
        )

    def history(self) -> list[dict[str, float]]:
        """One row per epoch: `epoch`, `train_loss`, `lr` and, with a test set, `test_error`."""
        rows = read_csv(self.history_file) if self.history_file.exists() else []
        try:
            return [{name: float(cell) for name, cell in row.items()} for row in rows]
        except ValueError as error:
            raise UserError(f"{self.history_file} is damaged ({error}).") from error

    def rows(self, tolerance: float | None = None) -> list[Row]:
        """The latest evaluation of this run on each frame, to be judged by one `tolerance`."""
        rows = read_rows(self.aliasing_file) if self.aliasing_file.exists() else []
        # The folder may have been moved.
        return [replace(r, run=str(self.folder), tolerance=tolerance or TOLERANCE) for r in rows]

    def is_writable(self) -> bool:
        return os.access(self.folder, os.W_OK)

    def rows_lock(self) -> BaseFileLock:
        return FileLock(self.folder / ".aliasing.lock")

    def add_rows(self, rows: list[Row]) -> None:
        with self.rows_lock():
            known = latest([*self.rows(rows[0].tolerance), *rows])
            write_rows(
                self.aliasing_file, sorted(known, key=attrgetter("data", "frame", "resolution"))
            )

    def require_same(self, stored: Settings, wanted: Settings) -> None:
        """Refuse to mix the `wanted` settings into this folder's run."""
        if found := differences(stored, wanted):
            raise self.other_settings(found)

    def other_settings(self, found: list[str]) -> UserError:
        return UserError(
            f"{self.folder} holds a run with other settings: {'; '.join(found)}. "
            "Use the same settings, or another folder."
        )


def job_at(folder: Path) -> Job:
    return Run(folder) if Run(folder).config_file.exists() else Job(folder)


def find_runs(root: Path) -> list[Run]:
    """The runs at or below `root`, in the order of their paths."""
    if not root.is_dir():
        raise UserError(f"There is no folder {root}. Name a run or a sweep with runs=DIR.")
    found = []
    for folder, children, files in os.walk(root):
        children[:] = sorted(child for child in children if not child.startswith("."))
        if Run.config_name in files and ("status.json" in files or "run.log" in files):
            found.append(Run(folder))
    return found


def label_of(settings: Settings, wrapped: bool = False) -> str:
    """A model's name in results. It always says what was done to cure the model."""
    cure = settings["cure"]
    parts = [settings["model"]["name"]]
    parts += ["+ penalty"] * bool(cure["penalty"]) + ["+ mixed"] * bool(cure["scales"])
    return " ".join(parts + ["(wrapped)"] * bool(wrapped or cure["wrap"]))


def flattened(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested settings under their dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat |= flattened(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = value
    return flat


def training_settings(settings: Settings) -> dict[str, Any]:
    """The settings that decide the trained weights, under their dotted keys."""
    flat = flattened({key: settings[key] for key in TRAINING_KEYS})
    return {key: as_read(value) for key, value in flat.items() if key not in FREE_KEYS}


def as_read(value: Any) -> Any:
    """One spelling of a setting: 4, 4.0 and "4" all make the same run."""
    if isinstance(value, list):
        return list(map(as_read, value))
    if isinstance(value, str):
        with suppress(ValueError):
            value = _NUMBER.validate_python(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def differences(stored: Settings, wanted: Settings) -> list[str]:
    """Each training setting that differs, in words. Another option stands for all its keys."""
    old, new = training_settings(stored), training_settings(wanted)
    keys = [key for key in old | new if old.get(key) != new.get(key)]
    swapped = {key.removesuffix(".name") for key in keys if key.endswith(".name")}
    return [
        f"{key.removesuffix('.name')} is {old.get(key)}, not {new.get(key)}"
        for key in keys
        if key.endswith(".name") or key.split(".")[0] not in swapped
    ]
