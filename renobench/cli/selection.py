"""Which stored runs a command means."""

from collections.abc import Sequence
from pathlib import Path

from renobench.cli.overrides import mismatches, require_known_keys
from renobench.runs.folder import Run, find_runs, label_of
from renobench.runs.job import Settings
from renobench.support.errors import UserError, one_line
from renobench.support.terminal import say, shown_path


def finished_runs(settings: Settings, narrowing: Sequence[str]) -> list[Run]:
    """The finished runs in `runs`, or else the newest of each model, that match `narrowing`."""
    root = Path(settings["runs"] or settings["paths"]["outputs"])
    found = find_runs(root) if settings["runs"] or root.is_dir() else []
    stored, ended = [], {}
    for run in found:
        try:
            stored.append(run.settings)
            if mismatches(run.settings, narrowing):
                continue
            if run.is_trained():
                ended[run] = run.metrics().get("ended", "")
            elif settings["runs"]:
                say(
                    f"Left out: {shown_path(run.folder)} has not finished training.", style="yellow"
                )
        except UserError as error:
            if len(found) == 1:
                raise
            say(f"Left out: {one_line(error)}", style="yellow")
    require_known_keys(stored, narrowing)
    if not ended:
        which = f" with {' '.join(narrowing)}" if narrowing else ""
        raise UserError(
            f"There is no finished run{which} in {shown_path(root)}. "
            "Make one with `renobench train`, or name one with runs=DIR."
        )
    if settings["runs"]:
        return list(ended)
    newest = {label_of(run.settings): run for run in sorted(ended, key=ended.__getitem__)}
    for label, run in sorted(newest.items()):
        say(f"Newest finished {label}: {shown_path(run.folder)}")
    return [newest[label] for label in sorted(newest)]
