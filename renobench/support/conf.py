"""Where the packaged options lie. `--help` lists them without loading any."""

from functools import cache
from importlib.resources import files
from pathlib import Path

CONF = Path(str(files("renobench.conf")))


@cache
def option_names(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))
