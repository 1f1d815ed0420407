"""`renobench COMMAND [key=value …]`: the arguments, and how a command ends."""

import argparse
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import renobench
from renobench.cli.usage import COMMANDS, usage
from renobench.support.errors import FAILED, UserError, one_line


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message[0].upper()}{message[1:]}. See `renobench --help`.")


def parse(argv: Sequence[str]) -> argparse.Namespace:
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("positional", nargs="*")
    parser.add_argument("--help", "-h", action="store_true")
    parser.add_argument("--version", action="store_true")
    parser.add_argument("--multirun", "-m", action="store_true")
    parser.add_argument("--config-dir", "-cd")
    parser.add_argument("--config-name", "-cn", default="config")
    parser.add_argument("--cfg", "-c", choices=["job", "hydra", "all"])
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("--shell-completion", "-sc", action="store_true")
    return parser.parse_intermixed_args(argv)


def _run(arguments: argparse.Namespace) -> int:
    if arguments.version:
        print(f"renobench {renobench.__version__}")
        return 0
    if arguments.help or not arguments.positional:
        print(usage())
        return 0

    # Imported only now, so that help needs neither Hydra nor torch.
    from renobench.cli.compose import Composer
    from renobench.support.schema import suggestion

    if arguments.shell_completion:
        from renobench.cli.completion import complete

        print(complete(arguments.positional[0]))
        return 0
    composer = Composer(arguments.config_dir, arguments.config_name)
    command, *overrides = arguments.positional
    if command not in COMMANDS:
        raise UserError(f"Unknown command {command!r}. {suggestion(command, COMMANDS)}")
    if arguments.cfg:
        print(composer.as_yaml(overrides, arguments.cfg, arguments.resolve), end="")
        return 0

    from renobench.cli.commands import dispatch

    return dispatch(command, composer, overrides, arguments.multirun)


def main(argv: Sequence[str] | None = None) -> int:
    """Carry out a command line, by default this process's, and return its exit code."""
    try:
        return _run(parse(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt as stop:
        _complain("Stopped.")
        return 128 + getattr(stop, "number", 2)
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (Exception, SystemExit) as error:  # A user's model must not choose the exit code.
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        hint = (
            "" if isinstance(error, UserError | OSError) else " (HYDRA_FULL_ERROR=1 shows where.)"
        )
        _complain(f"Error: {one_line(error)}{hint}")
        return FAILED


def _complain(message: str) -> None:
    from renobench.support.terminal import printable

    print(printable(message), file=sys.stderr)
