"""Shell completion of commands, options and keys."""

import os
import re
from contextlib import suppress

from renobench.cli.compose import Composer
from renobench.cli.usage import COMMANDS, GROUPS
from renobench.support.errors import UserError

# Bash completes only what follows an equals sign.
_SCRIPT = """\
_renobench() {
    local line=${COMP_LINE:0:COMP_POINT}
    mapfile -t COMPREPLY < <(COMP_LINE=$line "$1" -sc query=bash 2>/dev/null)
    if [[ ${line##* } == *=* ]]; then
        COMPREPLY=("${COMPREPLY[@]#*=}")
    elif [[ ${COMPREPLY[0]} == *= ]]; then
        compopt -o nospace
    fi
}
complete -o default -F _renobench renobench"""


def complete(action: str) -> str:
    """The script for `install=bash`, or for `query=bash` the ends of the line in COMP_LINE."""
    if action == "install=bash":
        return _SCRIPT
    if action != "query=bash":
        raise UserError(f"Cannot do -sc {action}. Write -sc install=bash.")
    line = os.environ.get("COMP_LINE", "").lstrip()
    *typed, last = re.split(r"\s+", line)[1:] or [""]
    return "\n".join(word for word in _candidates(line, typed, last) if word.startswith(last))


def _candidates(line: str, typed: list[str], last: str) -> list[str]:
    if not typed:
        return list(COMMANDS)
    folder = re.search(r"(?:--config-dir|-cd)[= ]+(\S+) ", line)
    composer = Composer(folder[1] if folder else None)
    key, is_value, value = last.partition("=")
    if is_value:
        earlier = value[: value.rfind(",") + 1]
        return [f"{key}={earlier}{name}" for name in composer.options(key) if key in GROUPS]
    with suppress(UserError):
        keys = composer.keys([word.partition(",")[0] for word in typed if "=" in word])
        return [f"{key}=" for key in keys if last.startswith("hydra") or "hydra." not in key]
    return []
