"""Files that are whole or absent, and that say which format they are in."""

import json
import os
import re
import secrets
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any

from renobench.support.errors import UserError

FORMAT_VERSION = 2


def check_version(version: object, path: Path) -> int:
    """The format version of a stored file. Refuses one that this release cannot read."""
    if version is None:
        raise UserError(f"{path} has no format version, so it is damaged or not renobench's.")
    if str(version) not in map(str, range(1, FORMAT_VERSION + 1)):
        raise UserError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade renobench."
        )
    return int(str(version))


def make_folder(folder: Path) -> Path:
    """Make `folder` if need be, and refuse it if nothing can be written there."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        probe = folder / f".{uuid.uuid4().hex}.tmp"
        probe.touch()
        probe.unlink()
    except OSError as error:
        raise UserError(
            f"Cannot write to {folder}: {error.strerror}. "
            "Choose another folder, with paths.outputs, paths.data or hydra.run.dir."
        ) from error
    return folder


def new_folder(named: Path | None, parent: Path, title: str) -> Path:
    """The folder that the user has `named`, or else one in `parent` that no other command has."""
    if named is not None:
        return make_folder(named)
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    folder = make_folder(parent) / f"{stamp}_{safe_name(title)}_{secrets.token_hex(3)}"
    folder.mkdir()
    return folder


def safe_name(text: str) -> str:
    """`text` as a folder's name that needs no quotes in a shell."""
    return re.sub(r"[^A-Za-z0-9_.-]+", "-", re.sub("['+]", "", text))[-100:].strip("-.")


def require_own(folder: Path, marker: str, patterns: Iterable[str]) -> None:
    """Refuse to write files that match `patterns` over anyone else's.

    A command writes its `marker` first, and may then replace its own results.
    """
    if not any(folder.glob(marker)):
        for path in (path for pattern in patterns for path in sorted(folder.glob(pattern))):
            raise UserError(
                f"{folder} holds other results, such as {path.name}. "
                "Name a new folder with hydra.run.dir or hydra.sweep.dir."
            )


@contextmanager
def atomic(path: Path, overwrite: bool = True) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once the block has ended without an error."""
    temporary = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        yield temporary
        with temporary.open("rb") as file:
            os.fsync(file.fileno())
        if not overwrite:
            path.touch(exist_ok=False)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(path: Path) -> None:
    """Delete the temporary files of killed writers of `path`. The caller must hold its lock."""
    for leftover in path.parent.glob(f".{path.name}.*.tmp"):
        leftover.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as temporary:
        temporary.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """Write `content` atomically, with the format version."""
    write_text(path, json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2) + "\n")


def read_json(path: Path, *required: str) -> dict[str, Any]:
    """The content of `write_json`, which must have the `required` keys."""
    try:
        content = dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it or delete it.") from error
    check_version(content.pop("format_version", None), path)
    if missing := [key for key in required if key not in content]:
        raise UserError(f"{path} is damaged: it has no {missing[0]}. Restore it or delete it.")
    return content
