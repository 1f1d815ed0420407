"""A job's folder: its frozen settings, its state, and the claim that keeps two jobs out of it."""

import os
import socket
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import yaml
from filelock import FileLock, Timeout

from renobench.support import storage
from renobench.support.errors import UserError, one_line

Settings = dict[str, Any]

_HEARTBEAT_SECONDS = 15
_SILENCE_SECONDS = 120
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class Job:
    """Work that a launcher runs. Whoever runs it reads its settings from here, and nowhere else."""

    config_name: ClassVar[str] = "job.yaml"
    required_keys: ClassVar[tuple[str, ...]] = ()

    def __init__(self, folder: Path | str) -> None:
        self.folder = Path(folder).absolute()
        self.config_file = self.folder / self.config_name
        self.status_file = self.folder / "status.json"
        self.log_file = self.folder / "run.log"
        self._lock_file = self.folder / ".lock"

    @cached_property
    def settings(self) -> Settings:
        """The resolved config. Each group's section has the chosen option as its `name`."""
        try:
            settings = dict(yaml.load(self.config_file.read_bytes(), _LOADER))
        except FileNotFoundError, NotADirectoryError:
            raise UserError(
                f"{self.folder} holds no run: it has no {self.config_name}. Name a run's folder."
            ) from None
        except (yaml.YAMLError, TypeError, ValueError) as error:
            raise UserError(f"{self.config_file} is damaged ({one_line(error)}).") from error
        storage.check_version(settings.pop("format_version", None), self.config_file)
        if missing := [key for key in self.required_keys if key not in settings]:
            raise UserError(f"{self.config_file} is damaged: it has no {missing[0]}.")
        return settings

    def prepare(self, settings: Settings) -> None:
        """Freeze the settings, and mark the job as waiting. Its results so far are kept."""
        content = {"format_version": storage.FORMAT_VERSION, **settings}
        storage.make_folder(self.folder)
        storage.write_text(self.config_file, yaml.safe_dump(content, sort_keys=False))
        self.settings = settings
        self.log_file.touch()
        self.status_file.unlink(missing_ok=True)

    def status(self) -> dict[str, Any]:
        """status.json, whose `state` is running, finished or failed; a failure has a `cause`.

        A job that has not started is "pending", and one that died without a word has failed.
        """
        status = self._stored_status()
        if status["state"] == "running" and not self._is_alive(status):
            status = self._stored_status()  # It may have ended just now.
            if status["state"] == "running":
                status |= {"state": "failed", "cause": "died without a word (killed, or node lost)"}
        return status

    def require_free(self) -> None:
        """Refuse a folder in which another job is at work."""
        status = self.status()
        if status["state"] != "running":
            return
        # A requeued job may follow its own earlier self, on another node, within seconds.
        moved = status.get("host") != socket.gethostname()
        if not (moved and _slurm_job() and status.get("slurm_job") == _slurm_job()):
            raise self._taken(status)

    @contextmanager
    def claim(self, facts: dict[str, Any]) -> Iterator[None]:
        """Own the folder, and keep status.json true: running, then finished or failed."""
        self.require_free()
        try:
            lock = FileLock(self._lock_file).acquire(timeout=2)
        except Timeout:
            raise self._taken(self.status()) from None
        status = {"host": socket.gethostname(), "pid": os.getpid(), "slurm_job": _slurm_job()}
        status |= {"started": now(), **facts}
        with lock, self._heartbeat():
            try:
                storage.write_json(self.status_file, {"state": "running", **status})
                yield
            except BaseException as error:
                self._end(status, state="failed", cause=one_line(error))
                raise
            self._end(status, state="finished")

    def mark_dead(self, cause: str) -> None:
        """Record the end of a job whose process is known to be gone, unless it did so itself."""
        status = self._stored_status()
        if status.pop("state") in ("pending", "running"):
            self._end(status, state="failed", cause=cause)

    def _stored_status(self) -> dict[str, Any]:
        try:
            return storage.read_json(self.status_file, "state")
        except FileNotFoundError:  # `prepare` may remove it at any moment.
            return {"state": "pending"}

    def _end(self, status: Mapping[str, Any], **outcome: str) -> None:
        storage.write_json(self.status_file, {**outcome, **status, "ended": now()})

    def _taken(self, status: Mapping[str, Any]) -> UserError:
        return UserError(
            f"{self.folder} holds a live run (process {status.get('pid')} on "
            f"{status.get('host')}). Wait for it, stop it, or use another folder."
        )

    def _is_alive(self, status: Mapping[str, Any]) -> bool:
        # Locks do not cross machines on every file system, so other hosts go by the heartbeat.
        if status.get("host") == socket.gethostname():
            with suppress(PermissionError):  # Someone else's folder.
                return is_held(self._lock_file)
        with suppress(FileNotFoundError):
            return time.time() - self.status_file.stat().st_mtime < _SILENCE_SECONDS
        return False

    @contextmanager
    def _heartbeat(self) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(_HEARTBEAT_SECONDS):
                with suppress(OSError):
                    os.utime(self.status_file)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def is_held(lock_file: Path) -> bool:
    """Whether a living process holds this lock."""
    try:
        with FileLock(lock_file, timeout=0):
            return False
    except Timeout:
        return True


def _slurm_job() -> str | None:
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
