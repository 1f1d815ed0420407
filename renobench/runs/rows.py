"""aliasing.csv, with a row for each run and frame, and history.csv, with one for each epoch."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import NotRequired, TypedDict

from pydantic import TypeAdapter, ValidationError

from renobench.measures.results import Measures
from renobench.support.csv_files import read_csv, write_csv
from renobench.support.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Row(Measures):
    """A line of aliasing.csv."""

    run: str  # the run's folder
    model: str  # its label, which names any cure
    data: str  # the data set's identity: equal exactly where the data is
    inputs: str  # "test", "train" where there is no test set, or a file's name
    train_resolution: int
    tolerance: float
    code: str = ""  # a hash of the user's code with which it was evaluated


class Epoch(TypedDict):
    """A line of history.csv. Only the last has the test errors."""

    epoch: int
    train_loss: float
    val_error: NotRequired[float]
    val_error_varying: NotRequired[float]
    test_error: NotRequired[float]
    test_error_varying: NotRequired[float]
    lr: NotRequired[float]


HISTORY_COLUMNS = list(Epoch.__annotations__)
ROW_COLUMNS = list(dict.fromkeys(["run", "model", *(field.name for field in fields(Row))]))
_REQUIRED = ("run", "model", "eps_l2", "eps_varying", "round_off", "test_error", "reason")
_ROWS, _EPOCHS = TypeAdapter(list[Row]), TypeAdapter(list[Epoch])


def latest(rows: Iterable[Row]) -> list[Row]:
    """The last of the `rows` for each run, data set, frame and version of the model's code."""
    return list({(r.run, r.data, r.frame, r.resolution, r.code): r for r in rows}.values())


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    write_csv(path, ROW_COLUMNS, map(vars, rows))


def read_rows(path: Path) -> list[Row]:
    return _read(path, _ROWS, _REQUIRED, "Restore it, or delete it and run eval-resolution again.")


def read_history(path: Path) -> list[Epoch]:
    return _read(path, _EPOCHS, ["epoch", "train_loss"], "Restore it.")


def _read[T](
    path: Path, rows: TypeAdapter[list[T]], required: Sequence[str], remedy: str
) -> list[T]:
    try:
        return rows.validate_python(read_csv(path, required))
    except ValidationError as error:
        first = error.errors()[0]
        index, column = first["loc"][:2]
        fault = (
            "is missing" if first["type"] == "missing" else f"is {first['input']!r}. {first['msg']}"
        )
        raise UserError(f"In row {int(index) + 1} of {path}, {column} {fault}. {remedy}") from None
