"""The `key=value` overrides of a command line: their sweeps, filters and folder names."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

from renobench.experiment.selection import Filter
from renobench.runs.settings import PATH_KEY, is_recipe_key, with_absolute_paths
from renobench.support.errors import UserError
from renobench.support.options import Value
from renobench.support.storage import safe_name

MAX_JOBS = 10_000
_QUOTED_KEY = re.compile(rf"{PATH_KEY.pattern}|module|.*path|hydra\.(run|sweep)\.dir")
_PARSER = OverridesParser.create()


def parsed(override: str) -> Override:
    """One `key=value` in Hydra's grammar."""
    try:
        return _PARSER.parse_override(override)
    except HydraException:
        if "=" not in override and Path(override).is_dir():
            remedy = f"Name it with runs={override} or resume=."
            raise UserError(f"{override} is a folder. {remedy}") from None
        raise UserError(
            f"Cannot read {override!r}. Write key=value, with a list as key=[1,2] and no spaces."
        ) from None


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def is_about_training(override: str) -> bool:
    """Whether it decides the weights. For stored runs, such an override chooses among them."""
    key = key_of(override)
    # `weights` is also the audit's own key.
    return (is_recipe_key(key) and key != "weights") or key.split(".")[0] == "experiment"


def with_quoted_paths(overrides: Iterable[str], sweeping: bool) -> list[str]:
    """Let a path hold any sign, although Hydra's grammar gives many of them a meaning."""
    result = []
    for override in overrides:
        key, _, value = override.partition("=")
        is_literal = value not in ("", "null") and value[0] not in "['\"" and "${" not in value
        if _QUOTED_KEY.fullmatch(key_of(override)) and is_literal:
            paths = value.split(",") if sweeping and not key.startswith("hydra") else [value]
            quoted = (QuotedString(path, Quote.single).with_quotes() for path in paths)
            override = f"{key}={','.join(quoted)}"
        result.append(override)
    return result


def latest(overrides: Iterable[str]) -> list[str]:
    """A later override replaces an earlier one with its key."""
    return list({key_of(item): item for item in overrides}.values())


def expanded(overrides: Sequence[str]) -> list[list[str]]:
    """The overrides of each job in a sweep."""
    choices = list(map(_choices, latest(overrides)))
    if not 0 < math.prod(map(len, choices)) <= MAX_JOBS:
        raise UserError(f"A sweep must have from 1 to {MAX_JOBS:,} jobs. Change its lists.")
    return list(map(list, itertools.product(*choices)))


def _choices(text: str) -> list[str]:
    override = parsed(text)
    if not override.is_sweep_override():
        return [text]
    if override.is_interval_sweep():
        raise UserError(f"Cannot sweep over {text}. List values, or add hydra/sweeper=optuna.")
    if override.is_hydra_override():
        raise UserError(f"Cannot sweep over {text}. List values, as in a=1,2,3.")
    values = itertools.islice(override.sweep_string_iterator(), MAX_JOBS + 1)
    return [f"{override.get_key_element()}={value}" for value in values]


def filter_of(overrides: Iterable[str]) -> Filter:
    """The stored runs that the training overrides among these describe."""
    allowed = {}
    for text in filter(is_about_training, overrides):
        override, key = parsed(text), key_of(text)
        values = override.sweep_iterator() if override.is_sweep_override() else [override.value()]
        allowed[key] = [with_absolute_paths(_plain(value), key) for value in values]
    return Filter(allowed)


def _plain(value: Any) -> Value:
    if isinstance(value, list):
        return list(map(_plain, value))
    return value.text if isinstance(value, QuotedString) else value


def job_names(jobs: Sequence[Sequence[str]]) -> list[str]:
    """A folder name for each job, from the overrides in which the jobs differ."""
    common = set.intersection(*map(set, jobs))
    names = [name_of([item for item in job if item not in common]) for job in jobs]
    counts = Counter(["", "report", *map(str.lower, names)])
    return [
        name if counts[name.lower()] == 1 else f"{name}_{number}".lstrip("_")
        for number, name in enumerate(names)
    ]


def name_of(overrides: Iterable[str]) -> str:
    """Such as fno_lr-0.1, for model=fno and optimizer.lr=0.1."""
    parts = []
    for override in sorted(overrides, key=lambda item: key_of(item) != "model"):
        key, value = key_of(override), override.partition("=")[2]
        parts.append(value if key == "model" else f"{key.rpartition('.')[2]}-{value}")
    return safe_name("_".join(parts))
