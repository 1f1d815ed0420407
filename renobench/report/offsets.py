"""When an error is shown relative to the variation of its reference, and not to the whole."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:  # The audit applies the rule too, and needs no pandas.
    import pandas as pd

_FACTOR = 3
LEFT_OUT = "without the results of 0.4.0, which lack this error"


def is_hidden_by_offset(error: float | None, varying: float | None) -> bool:
    """Whether a relative `error` understates the one relative to the variation, `varying`.

    An error of 1 on a pressure of 101325 ± 1 is 0.001% of the whole, and 100% of what varies.
    """
    return error is not None and varying is not None and varying > _FACTOR * error


def error_columns(lines: pd.DataFrame, error: str, varying: str = "") -> list[str]:
    """The columns that a table of `lines` shows for an `error`. A figure shows the last.

    That is `error` itself, or its `_varying` form if an offset hides it in any line. It is both if
    some lines lack that form. `varying` names its column, where the name does not end so.
    """
    varying = varying or f"{error}_varying"
    if varying not in lines or not any(
        map(is_hidden_by_offset, lines[error], lines[varying], strict=True)
    ):
        return [error]
    return [error, varying] if lines[varying].count() < lines[error].count() else [varying]


def heading(column: str) -> str:
    """The name of an error's column in a table or on an axis."""
    column = column.replace("train_", "training_").replace("val_", "validation_")
    return column.replace("_varying", " / variation").replace("_", " ")


def axis_label(column: str) -> str:
    return heading(column) if column.endswith("_varying") else f"{heading(column)} (relative L2)"


def variation_legend(columns: list[str]) -> list[str]:
    """The line that explains the headings of these `columns`, if they need one."""
    if any(column.endswith("_varying") for column in columns):
        return ["/ variation: relative to the field less its mean, as an offset hides the error."]
    return []
