"""Tables as CSV files, which a spreadsheet may open and save again."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from renobench.support.errors import UserError
from renobench.support.storage import FORMAT_VERSION, atomic, check_version

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a table. None is an empty cell, and no text cell is a formula to a spreadsheet."""
    with atomic(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_as_text, [*columns, "format_version"]))
        writer.writerows(
            [*(_as_text(row.get(name)) for name in columns), FORMAT_VERSION] for row in rows
        )


def read_csv(path: Path) -> list[dict[str, str]]:
    """Read a table of `write_csv`, leaving out its empty cells."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            header, *lines = csv.reader(file)
        rows = [
            {name: cell.removeprefix("'") for name, cell in zip(header, line, strict=True) if cell}
            for line in lines
            if any(line)
        ]
    except (ValueError, csv.Error) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it or delete it.") from error
    for version in {row.pop("format_version", None) for row in rows}:
        check_version(version, path)
    return rows


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
