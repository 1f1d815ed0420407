"""Ctrl-C, `kill`, and Slurm's warning of the time limit."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from renobench.support.errors import Interrupted

STOPS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR2)


@contextmanager
def _handling(handler: Callable[[int], None]) -> Iterator[None]:
    stops = STOPS if threading.current_thread() is threading.main_thread() else ()
    before = {stop: signal.signal(stop, lambda number, _: handler(number)) for stop in stops}
    try:
        yield
    finally:
        for stop, earlier in before.items():
            signal.signal(stop, earlier)


@contextmanager
def interrupting() -> Iterator[None]:
    """Raise `Interrupted` as soon as a signal comes."""

    def interrupt(number: int) -> None:
        raise Interrupted(number)

    with _handling(interrupt):
        yield


@contextmanager
def deferring() -> Iterator[list[int]]:
    """Collect signals, for the block to stop where it is safe. A second Ctrl-C stops it at once."""
    received: list[int] = []

    def note(number: int) -> None:
        if number == signal.SIGINT and number in received:
            raise Interrupted(number)
        received.append(number)

    with _handling(note):
        yield received
    if received:
        raise Interrupted(received[0])
