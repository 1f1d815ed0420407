"""Which settings are best. Validation decides, or else training; the test error never does."""

import pandas as pd

from renobench.report.offsets import heading
from renobench.support.figures import MAX_CURVES

_CRITERIA = ["val_error", "train_error"]
_FEW = 6


def best_first(groups: pd.DataFrame) -> pd.DataFrame:
    return groups.sort_values(_CRITERIA, kind="stable")


def criterion(groups: pd.DataFrame) -> str:
    """The column that decides between these `groups`."""
    return "val_error" if groups.val_error.count() else "train_error"


def is_best(groups: pd.DataFrame) -> pd.Series:
    """Whether each group has the best of several settings of its model on its data."""
    rivals = best_first(groups.dropna(subset=_CRITERIA, how="all")).groupby(["model", "data"])
    best = (rivals.cumcount() == 0) & (rivals.model.transform("size") > 1)
    return best.reindex(groups.index, fill_value=False)


def foremost(groups: pd.DataFrame) -> pd.DataFrame:
    """As many groups as a panel can show, in their own order: each model's best, then its next."""
    places = best_first(groups).groupby("model").cumcount().sort_values(kind="stable")
    return groups.loc[places.index[:MAX_CURVES]].sort_index()


def shortlist(groups: pd.DataFrame) -> pd.DataFrame:
    """The groups for a table in a paper: all if they are few, and else each model's best."""
    if len(groups) <= _FEW:
        return groups
    return best_first(groups).drop_duplicates("model").sort_index()


def choice_notes(chosen: pd.DataFrame, groups: pd.DataFrame) -> list[str]:
    """The line that says how these were `chosen`, unless they are all the `groups`."""
    error = heading(criterion(groups))
    note = f"{len(chosen)} of {len(groups)} settings: each model's best by {error}."
    return [note] if len(chosen) < len(groups) else []
