"""Slurm's queue."""

import getpass
import subprocess
from collections.abc import Collection
from pathlib import Path

from renobench.support.errors import UserError


def log_folder(sweep: Path) -> Path:
    return sweep / ".submitit"


def submitted(sweep: Path) -> set[str]:
    """The Slurm jobs that have been submitted for this folder."""
    return {path.parent.name for path in log_folder(sweep).glob("*/*_submitted.pkl")}


def queued(ids: Collection[str]) -> set[str] | None:
    """Those of `ids` that Slurm still holds, or None while it does not answer."""
    command = f"squeue --noheader --array --all --format=%i --user={getpass.getuser()}".split()
    try:
        return set(ids) & set(
            subprocess.check_output(command, text=True, stderr=subprocess.PIPE).split()
        )
    except OSError, subprocess.CalledProcessError:
        return None


def require_none_queued(sweep: Path) -> None:
    """Refuse to send a sweep again while jobs of it still wait or run."""
    if (ids := submitted(sweep)) and (left := queued(ids)):
        arrays = " ".join(sorted({name.partition("_")[0] for name in left}))
        raise UserError(
            f"{sweep} holds a live run: Slurm still has {len(left)} of its jobs. "
            f"Wait for them, or cancel them with `scancel {arrays}`."
        )
