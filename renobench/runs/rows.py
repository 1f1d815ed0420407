"""aliasing.csv: the measures of runs, a row for each frame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from pathlib import Path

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


_COLUMNS = list(dict.fromkeys(["run", "model", *(field.name for field in fields(Row))]))
_ROWS = TypeAdapter(list[Row])


def latest(rows: Iterable[Row]) -> list[Row]:
    """The last of the `rows` for each run, data set, frame and version of the model's code."""
    return list({(r.run, r.data, r.frame, r.resolution, r.code): r for r in rows}.values())


def write_rows(path: Path, rows: Sequence[Row]) -> None:
    write_csv(path, _COLUMNS, map(vars, rows))


def read_rows(path: Path) -> list[Row]:
    try:
        return _ROWS.validate_python(read_csv(path))
    except ValidationError as error:
        first = error.errors()[0]
        raise UserError(
            f"{path} is damaged (column {first['loc'][-1]}: {first['msg']}). "
            "Delete it and run eval-resolution again."
        ) from None
