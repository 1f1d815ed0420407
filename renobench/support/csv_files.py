"""Tables as CSV files, which a spreadsheet may open and save again."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from renobench.support.errors import UserError
from renobench.support.storage import FORMAT_VERSION, atomic, check_version

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", " ", "'")
_DECIMAL = re.compile(r"-?\d+([.,])\d+([eE][-+]?\d+)?")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_EMPTY = ("", "nan", "NaN")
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
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        header, lines = next(reader, []), [[cell.strip() for cell in line] for line in reader]
    except UnicodeDecodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
    except csv.Error as error:
        raise UserError(f"{path} is damaged ({error}). Restore it or delete it.") from error
    header = [name.strip().lower() for name in header]
    if missing := [name for name in (_VERSION, *required) if name not in header]:
        raise UserError(f"{path} has no column {missing[0]} in its first line. Restore the header.")
    if separator != ",":
        lines = _with_decimal_points(lines, path)
    rows = []
    for number, line in enumerate(lines, start=2):
        if not any(line):
            continue
        row = {
            name: cell.removeprefix("'")
            for name, cell in zip(header, line, strict=False)
            if cell not in _EMPTY
        }
        if len(line) != len(header) or _VERSION not in row:
            raise UserError(
                f"Line {number} of {path} is not a whole row of results. Restore it or delete it."
            )
        check_version(re.sub(r"\.0+$", "", row.pop(_VERSION)), path)
        rows.append(row)
    return rows


def _with_decimal_points(lines: list[list[str]], path: Path) -> list[list[str]]:
    numbers = [match for line in lines for cell in line if (match := _DECIMAL.fullmatch(cell))]
    grouped = [number[0] for number in numbers if _THOUSANDS.fullmatch(number[0])]
    if grouped and len({number[1] for number in numbers}) > 1:
        raise UserError(
            f"{path} has both decimal marks, so {grouped[0]} is ambiguous. "
            "Save it with no thousands separator."
        )
    return [[c.replace(",", ".") if _DECIMAL.fullmatch(c) else c for c in line] for line in lines]


def _as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
