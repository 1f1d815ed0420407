"""Progress that shows only once an audit turns out to be long."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

from renobench.support.terminal import Advance, progress

_PATIENCE = 5  # Seconds.


@contextmanager
def progress_if_slow(description: str) -> Iterator[Callable[[float], None]]:
    """Call the result with each share of the whole work that has been done."""
    started, done = time.monotonic(), 0.0
    bar: Advance | None = None
    with ExitStack() as stack:

        def advance(share: float) -> None:
            nonlocal bar, done
            before, done = done, min(done + share, 1)
            if bar:
                bar(round(100 * done) - round(100 * before))
            elif time.monotonic() - started > _PATIENCE:
                bar = stack.enter_context(progress(description, 100, round(100 * done)))

        yield advance
        if bar:
            advance(1)
