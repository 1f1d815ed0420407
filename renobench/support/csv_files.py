"""Tables as CSV files, which a spreadsheet may open and save again."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from renobench.support.errors import UserError
from renobench.support.storage import FORMAT_VERSION, atomic, check_version

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_DECIMAL = re.compile(r"-?\d+([.,])\d+([eE][-+]?\d+)?")
_VERSION = "format_version"


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> None:
    """Write a table. None is an empty cell, and no text cell is a formula to a spreadsheet."""
    with atomic(path) as temporary, temporary.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_as_text, [*columns, _VERSION]))
        writer.writerows(
            [*(_as_text(row.get(name)) for name in columns), FORMAT_VERSION] for row in rows
        )


def read_csv(path: Path, required: Sequence[str] = ()) -> list[dict[str, str]]:
    """Read a table of `write_csv`, also after a spreadsheet has saved it in any locale.

    The header must have the `required` columns, so that a renamed one is not taken for empty.

    Returns:
        For each row, its cells that are not empty, by column. Numbers have a decimal point.
    """
    try:
        text = path.read_text("utf-8-sig")
        # The column names hold none of the separators, so the header shows which is in use.
        separator = max(",;\t", key=text.partition("\n")[0].count)
        reader = csv.reader(io.StringIO(text), delimiter=separator)
        lines = {reader.line_num: line for line in reader if "".join(line).strip()}
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise UserError(f"{path} is damaged ({error}). Restore it or delete it.") from error
    header = lines.pop(1, [])
    if missing := [name for name in (_VERSION, *required) if name not in header]:
        raise UserError(f"{path} has no column {missing[0]} in its first line. Restore the header.")
    for number, line in lines.items():
        if len(line) != len(header):
            raise UserError(
                f"{path} is damaged: line {number} has {len(line)} cells under {len(header)} "
                "column names. Restore it or delete it."
            )
    cells = list(lines.values())
    if separator != ",":
        cells = _with_decimal_points(cells, path)
    rows = [
        {name: cell.removeprefix("'") for name, cell in zip(header, line, strict=True) if cell}
        for line in cells
    ]
    for version in {row.pop(_VERSION, None) for row in rows}:
        check_version(version, path)
    return rows


def _with_decimal_points(lines: list[list[str]], path: Path) -> list[list[str]]:
    numbers = {
        match[1]: cell for line in lines for cell in line if (match := _DECIMAL.fullmatch(cell))
    }
    if len(numbers) > 1:  # One of the two marks then groups thousands.
        raise UserError(
            f"{path} has both {numbers[',']} and {numbers['.']}. "
            "Save it with one decimal mark and no thousands separator."
        )
    return [[c.replace(",", ".") if _DECIMAL.fullmatch(c) else c for c in line] for line in lines]


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
