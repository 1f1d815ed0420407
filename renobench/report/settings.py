"""The settings in which the runs of a sweep differ, and names made from them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from renobench.support.options import Value

_IN_NAMES = ("seed", "model.name", "data.name", "cure.name", "cure.wrap")


def varied_settings(settings: Sequence[Mapping[str, Value]]) -> pd.DataFrame:
    """A row for each run, and a column for each setting that differs. An absent one is None.

    Left out are the seed, what the names of the model and the data say, and whatever follows from
    the choice of an option. An option is named after its group, such as `optimizer`.
    """
    table = pd.DataFrame(
        [{key: _hashable(value) for key, value in own.items()} for own in settings], dtype=object
    )
    table = table.where(table.notna(), None)
    keys = [key for key in table if key not in _IN_NAMES and _varies(table, key)]
    return table[keys].rename(columns=lambda key: key.removesuffix(".name"))


def _hashable(value: Value) -> Value:
    return (str(value) if value else None) if isinstance(value, list) else value


def _varies(table: pd.DataFrame, key: str) -> bool:
    values, option = table[key], f"{key.partition('.')[0]}.name"
    if key == option or option not in table or values.nunique(dropna=False) == 1:
        return values.nunique(dropna=False) > 1
    # A model's label says that there is a cure, but not how strong it is.
    if option == "cure.name" and values[values.astype(bool)].nunique() > 1:
        return True
    return values.groupby(table[option], sort=False).nunique(dropna=False).max() > 1


def all_but_seed(settings: Mapping[str, Value]) -> str:
    """A key that is equal for runs that differ in nothing but their seed."""
    return repr(sorted((k, v) for k, v in settings.items() if k != "seed" and v is not None))


def data_name(settings: Mapping[str, Value]) -> str:
    """The name of a run's data file, or else of its generator."""
    path = settings.get("data.path")
    return Path(str(path)).stem if path else str(settings.get("data.name"))


def named(lines: pd.DataFrame, name: str, keys: Sequence[str]) -> list[str]:
    """For each line, its column `name` and its values of the `keys`: "fno, width=8"."""
    names = []
    for line in lines[[name, *keys]].to_dict("records"):
        values = (f"{k.split('.', 1)[-1]}={rounded(line[k])}" for k in keys if pd.notna(line[k]))
        names.append(", ".join([line[name], *values]))
    return names


def rounded(value: object) -> object:
    """A setting for display: a search draws floats with 17 digits."""
    return float(f"{value:.6g}") if isinstance(value, float) else value


def in_order(values: pd.Series) -> pd.Series:
    """A key by which to sort settings: numbers by size, then all else as text."""
    return values.map(lambda v: (0, v, "") if isinstance(v, int | float) else (1, 0, str(v)))
