"""status.json, and the claim that keeps two jobs out of one folder."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Required, cast

from filelock import FileLock, Timeout

from renobench.support import storage
from renobench.support.errors import UserError, one_line
from renobench.support.provenance import Provenance

_HEARTBEAT_SECONDS = 15
_SILENCE_SECONDS = 120


class Status(Provenance, total=False):
    state: Required[Literal["pending", "running", "finished", "failed"]]
    cause: str  # of a failure
    host: str
    pid: int
    slurm_job: str | None
    started: str
    ended: str


class StatusFile:
    """The state of the latest job in a `folder`."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.path, self._lock = folder, folder / "status.json", folder / ".lock"

    def read(self) -> Status:
        """A job that has not started is pending, and one that died without a word has failed."""
        status = self._as_written()
        if status["state"] == "running" and not self._is_alive(status):
            status = self._as_written()  # It may have ended just now.
            if status["state"] == "running":
                status |= {"state": "failed", "cause": "died without a word (killed, or node lost)"}
        return status

    def require_free(self) -> None:
        """Refuse a folder in which another job is at work."""
        status = self.read()
        if status["state"] != "running":
            return
        # A requeued job may follow its own earlier self, on another node, within seconds.
        moved = status.get("host") != socket.gethostname()
        if not (moved and _slurm_job() and status.get("slurm_job") == _slurm_job()):
            raise self._taken(status)

    @contextmanager
    def claim(self, provenance: Provenance) -> Iterator[None]:
        """Own the folder, and keep the file true: running, then finished or failed."""
        self.require_free()
        try:
            lock = FileLock(self._lock).acquire(timeout=2)
        except Timeout:
            raise self._taken(self.read()) from None
        status: Status = {
            "state": "running",
            "host": socket.gethostname(),
            "pid": os.getpid(),
            "slurm_job": _slurm_job(),
            "started": now(),
            **provenance,
        }
        with lock, self._heartbeat():
            try:
                storage.write_json(self.path, status)
                yield
            except BaseException as error:
                self._fail(status, one_line(error))
                raise
            storage.write_json(self.path, {**status, "state": "finished", "ended": now()})

    def mark_dead(self, cause: str) -> None:
        """Record the end of a job whose process is known to be gone, unless it did so itself."""
        if (status := self._as_written())["state"] in ("pending", "running"):
            self._fail(status, cause)

    def _as_written(self) -> Status:
        try:
            return cast(Status, storage.read_json(self.path, "state"))
        except FileNotFoundError:  # A job that is prepared anew loses the file at any moment.
            return {"state": "pending"}

    def _fail(self, status: Status, cause: str) -> None:
        storage.write_json(self.path, {**status, "state": "failed", "cause": cause, "ended": now()})

    def _taken(self, status: Status) -> UserError:
        return UserError(
            f"{self.folder} holds a live run (process {status.get('pid')} on "
            f"{status.get('host')}). Wait for it, stop it, or use another folder."
        )

    def _is_alive(self, status: Status) -> bool:
        # Locks do not cross machines on every file system, so other hosts go by the heartbeat.
        if status.get("host") == socket.gethostname():
            try:
                with suppress(PermissionError), FileLock(self._lock, timeout=0):  # Another's folder
                    return False
            except Timeout:
                return True
        with suppress(FileNotFoundError):
            return time.time() - self.path.stat().st_mtime < _SILENCE_SECONDS
        return False

    @contextmanager
    def _heartbeat(self) -> Iterator[None]:
        done = threading.Event()

        def beat() -> None:
            while not done.wait(_HEARTBEAT_SECONDS):
                with suppress(OSError):
                    os.utime(self.path)

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()


def _slurm_job() -> str | None:
    if "SLURM_ARRAY_JOB_ID" in os.environ:
        return f"{os.environ['SLURM_ARRAY_JOB_ID']}_{os.environ['SLURM_ARRAY_TASK_ID']}"
    return os.environ.get("SLURM_JOB_ID")


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")
