"""The `key=value` words of a command line: their sweeps, and the stored runs that they match."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from renobench.cli.usage import GROUPS
from renobench.runs.folder import FREE_KEYS, PATH_KEYS, TRAINING_KEYS, as_read, flattened
from renobench.runs.job import Settings
from renobench.support.errors import UserError
from renobench.support.schema import suggestion

MAX_JOBS = 10_000
_FILE_KEY = re.compile(rf"runs|resume|weights|paths\.\w+|(data|eval)\.({'|'.join(PATH_KEYS)})")
_PATH_KEY = re.compile(rf"{_FILE_KEY.pattern}|module|.*path|hydra\.(run|sweep)\.dir")
_PARSER = OverridesParser.create()


def parsed(word: str) -> Override:
    try:
        return _PARSER.parse_override(word)
    except HydraException:
        if "=" not in word and Path(word).is_dir():
            raise UserError(f"{word} is a folder. Name it with runs={word} or resume=.") from None
        raise UserError(
            f"Cannot read {word!r}. Write key=value, with a list as key=[1,2] and no spaces."
        ) from None


def key_of(word: str) -> str:
    return word.partition("=")[0].lstrip("+~")


def with_quoted_paths(words: Iterable[str], sweeping: bool) -> list[str]:
    """Let a path hold any sign, although Hydra's grammar gives many of them a meaning."""
    result = []
    for word in words:
        key, _, value = word.partition("=")
        is_literal = value not in ("", "null") and value[0] not in "['\"" and "${" not in value
        if _PATH_KEY.fullmatch(key_of(word)) and is_literal:
            paths = value.split(",") if sweeping and not key.startswith("hydra") else [value]
            word = f"{key}=" + ",".join(QuotedString(p, Quote.single).with_quotes() for p in paths)
        result.append(word)
    return result


def with_absolute_path(key: str, value: Any) -> Any:
    """A job may run from another folder, and a run is used long after it was made.

    A link to a file keeps its own name, from which the readers tell its format.
    """
    if isinstance(value, dict):
        return {k: with_absolute_path(f"{key}.{k}".lstrip("."), v) for k, v in value.items()}
    if isinstance(value, list):
        return [with_absolute_path(key, item) for item in value]
    if not (isinstance(value, str) and _FILE_KEY.fullmatch(key)):
        return value
    path = Path(value).expanduser()
    return str(path.parent.resolve() / path.name if path.is_file() else path.resolve())


def expanded(words: Sequence[str]) -> list[list[str]]:
    """The words of each job in a sweep. A later word replaces an earlier one with its key."""
    overrides = list({key_of(word): parsed(word) for word in words}.values())
    swept = [override for override in overrides if override.is_sweep_override()]
    count = 1
    for override in swept:
        if not override.is_discrete_sweep() or override.is_hydra_override():
            raise UserError(f"Cannot sweep over {override.input_line}. List values, as in a=1,2,3.")
        count *= sum(
            1 for _ in zip(override.sweep_string_iterator(), range(MAX_JOBS + 1), strict=False)
        )
    if not 0 < count <= MAX_JOBS:
        raise UserError(f"A sweep must have from 1 to {MAX_JOBS:,} jobs. Change its lists.")
    fixed = [str(o.input_line) for o in overrides if not o.is_sweep_override()]
    return [fixed + job for job in BasicSweeper.split_arguments(swept, None)[0]]


def is_training_word(word: str) -> bool:
    key = key_of(word)
    return key.split(".")[0] in (*TRAINING_KEYS, "experiment") and key not in FREE_KEYS


def require_known_keys(stored: Sequence[Settings], words: Iterable[str]) -> None:
    """Refuse a word whose key none of the `stored` runs has."""
    known = [*GROUPS, *dict.fromkeys(key for settings in stored for key in flattened(settings))]
    for key in map(key_of, words) if stored else ():
        if key not in known:
            siblings = [k for k in known if k.split(".")[0] == key.split(".")[0]]
            raise UserError(f"Unknown key {key}. {suggestion(key, siblings)}")


def mismatches(settings: Settings, words: Iterable[str]) -> list[str]:
    """How stored `settings` differ from what the training `words` ask for."""
    flat, found = flattened(settings), []
    for word in words:
        key, override = key_of(word), parsed(word)
        stored = flat.get(f"{key}.name" if key in GROUPS else key)
        values = override.sweep_iterator() if override.is_sweep_override() else [override.value()]
        wanted = [with_absolute_path(key, _plain(value)) for value in values]
        if as_read(stored) not in as_read(wanted):
            found.append(f"{key} is {stored}, not {' or '.join(map(str, wanted))}")
    return found


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.text if isinstance(value, QuotedString) else value
