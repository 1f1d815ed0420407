"""Messages and progress: live on a terminal, plain lines elsewhere."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

# Markup and emoji codes are off, so that a name such as "[red]" is printed as it is.
console = Console(markup=False, emoji=False, highlight=False)
if not console.is_terminal:
    console.width = 2000  # A log has no screen to fit, so its lines stay whole.

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_SECONDS_PER_LINE = 5


def printable(text: object) -> str:
    """`text` with its control characters spelled out, so that it cannot steer a terminal."""
    return _CONTROLS.sub(lambda match: f"\\x{ord(match[0]):02x}", str(text))


def say(text: object, style: str | None = None) -> None:
    """Print a message on one unbroken line, so that paths and commands in it can be copied."""
    console.print(printable(text), style=style, soft_wrap=True)


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def shown_path(path: Path) -> Path:
    """`path` as the user would type it from the current folder."""
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


class Advance(Protocol):
    def __call__(self, steps: int = 1, note: str | None = None) -> None: ...


@contextmanager
def progress(description: str, total: int, done: int = 0) -> Iterator[Advance]:
    """Show the progress of `total` steps. Call the result as steps end, with an optional note."""
    bar = Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TimeRemainingColumn(compact=True, elapsed_when_finished=True),
        TextColumn("{task.fields[note]}", markup=False),
        console=console,
        refresh_per_second=4,
        disable=not console.is_terminal,
    )
    bar.add_task(printable(description), total=total, completed=done, note="")
    [task] = bar.tasks
    printed = time.monotonic()

    def advance(steps: int = 1, note: str | None = None) -> None:
        nonlocal printed
        bar.update(task.id, advance=steps, note=printable(note or task.fields["note"]))
        due = time.monotonic() - printed > _SECONDS_PER_LINE or (steps and task.finished)
        if bar.disable and due:
            say(f"{description}: {task.completed:.0f}/{total} {task.fields['note']}".rstrip())
            printed = time.monotonic()

    with bar:
        yield advance
