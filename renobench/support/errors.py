"""The ends of a job that are no fault of the program."""

import signal

NOT_EQUIVALENT, FAILED = 1, 2  # The exit codes.


class UserError(ValueError):
    """Bad input. The message names the cause and the remedy, and is shown without a traceback."""


class Interrupted(KeyboardInterrupt):
    """A signal asked the job to stop."""

    def __init__(self, number: int) -> None:
        super().__init__(f"interrupted by {signal.Signals(number).name}")
        self.number = number


def one_line(error: BaseException) -> str:
    """The cause of a failure, short enough for a table cell."""
    lines = str(error).strip().splitlines()
    if isinstance(error, UserError | Interrupted):
        return " ".join(lines)
    return f"{type(error).__name__}: {lines[0][:300]}" if lines else type(error).__name__
