"""Which stored runs a command means."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from renobench.runs.folder import RunFolder, find_runs
from renobench.runs.settings import RECIPE_GROUPS, RunSettings
from renobench.support.errors import UserError, one_line
from renobench.support.options import Value
from renobench.support.schema import suggestion
from renobench.support.sections import canonical, flattened, to_section
from renobench.support.terminal import say, shown_path


@dataclass(frozen=True)
class Filter:
    """The values that a stored run may have at some dotted keys. A group stands for its option."""

    allowed: Mapping[str, Sequence[Value]]

    def located(self, settings: RunSettings) -> RunSettings:
        """The `settings`, with a data path of this filter in place of one whose file is gone."""
        return settings.with_moved_files({k: v[0] for k, v in self.allowed.items() if len(v) == 1})

    def mismatches(self, settings: RunSettings) -> list[str]:
        """How the `settings` differ from those asked for, each as a phrase."""
        flat = _flat(self.located(settings))
        return [
            f"{key} is {flat.get(key)}, not {' or '.join(map(str, values))}"
            for key, values in self.allowed.items()
            if canonical(flat.get(key)) not in map(canonical, values)
        ]

    def require_known_keys(self, stored: Sequence[RunSettings]) -> None:
        """Refuse a key that none of the `stored` runs has."""
        known = dict.fromkeys(key for settings in stored for key in _flat(settings))
        for key in (key for key in self.allowed if stored and key not in known):
            siblings = [k for k in known if k.split(".")[0] == key.split(".")[0]]
            raise UserError(f"Unknown key {key}. {suggestion(key, siblings)}")

    def __str__(self) -> str:
        return " ".join(f"{k}={','.join(map(str, v))}" for k, v in self.allowed.items())


def _flat(settings: RunSettings) -> dict[str, Value]:
    flat: dict[str, Value] = flattened(to_section(settings))
    return flat | {
        g: flat.get(f"{g}.name")
        for g in (*RECIPE_GROUPS, "experiment")
        if f"{g}.name" in flat or g == "experiment"
    }


def trained_runs(root: Path | None, outputs: Path, wanted: Filter) -> list[RunFolder]:
    """The matching runs in `root` that have finished training, or else each model's newest."""
    found = find_runs(root or outputs) if root or outputs.is_dir() else []
    stored, ended = [], {}
    for run in found:
        try:
            stored.append(run.settings)
            if wanted.mismatches(run.settings):
                continue
            if run.is_trained():
                ended[run] = run.metrics().ended
            elif root:
                say(f"Left out: {shown_path(run.folder)} has not finished training.", "yellow")
        except UserError as error:
            if len(found) == 1:
                raise
            say(f"Left out: {one_line(error)}", "yellow")
    wanted.require_known_keys(stored)
    if not ended:
        which = f" with {wanted}" if wanted.allowed else ""
        raise UserError(
            f"There is no finished run{which} in {shown_path(root or outputs)}. "
            "Make one with `renobench train`, or name one with runs=DIR."
        )
    if root:
        return list(ended)
    newest = {run.settings.label(): run for run in sorted(ended, key=ended.__getitem__)}
    for label, run in sorted(newest.items()):
        say(f"Newest finished {label}: {shown_path(run.folder)}")
    return [newest[label] for label in sorted(newest)]


def reported_runs(root: Path | None, outputs: Path, wanted: Filter) -> tuple[list[RunFolder], Path]:
    """The matching runs in `root`, or else in the newest folder of `outputs`, and that folder."""
    runs = find_runs(folder := root or outputs)
    if runs and not root:
        newest = max(runs, key=lambda run: run.config_file.stat().st_mtime).folder
        folder /= Path(*newest.relative_to(folder).parts[:1])
        say(f"Newest: {shown_path(folder)}")
        runs = find_runs(folder)
    if wanted.allowed:
        wanted.require_known_keys([run.settings for run in runs])
        runs = [run for run in runs if not wanted.mismatches(run.settings)]
    if not runs:
        raise UserError(
            f"There is no such run in {shown_path(folder)}. Name a sweep with runs=DIR."
        )
    return runs, folder


def run_to_resume(folder: Path, wanted: Filter) -> tuple[RunFolder, RunSettings]:
    """The run in `folder`, which must match, and its settings with any moved files."""
    run = RunFolder(folder)
    if not run.exists() and folder.is_dir() and find_runs(folder):
        raise UserError(
            f"{folder} is a sweep. Give its command again with hydra.sweep.dir={folder}."
        )
    wanted.require_known_keys([run.settings])
    if found := wanted.mismatches(run.settings):
        raise run.other_settings(found)
    return run, wanted.located(run.settings)
