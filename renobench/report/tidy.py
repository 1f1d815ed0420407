"""A report's CSV files. They leave nothing out, and their errors are fractions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from renobench.report.record import Record
from renobench.report.summary import Summary
from renobench.runs.rows import write_rows
from renobench.support.csv_files import write_csv

_INTEGERS = ["test_samples", "best_epoch", "parameters"]


def write_tidy(folder: Path, records: Sequence[Record], summary: Summary | None) -> None:
    """Write runs.csv, and whichever of the others the `summary` has results for."""
    runs = pd.DataFrame({"run": str(r.folder), "state": r.state, "cause": r.cause} for r in records)
    if summary is None:
        _write(folder / "runs.csv", runs)
        return
    names = summary.groups[["model", "data", "code", *summary.varied]]
    details = summary.runs[[*names, "seed", *summary.count, "verdict", "tolerance"]]
    details = details.astype(dict.fromkeys(_INTEGERS, "Int64") | {"seed": object})
    _write(folder / "runs.csv", runs.join(details, on="run")[["run", "state", *details, "cause"]])
    _write(folder / "summary.csv", names.join(_by_measure(summary)))
    if not summary.rows.empty:
        judged = zip(summary.rows.row, summary.rows.tolerance, strict=True)
        write_rows(folder / "aliasing.csv", [replace(row, tolerance=t) for row, t in judged])
        lines = summary.resolutions.set_index("group").drop(columns="label")
        lines = lines.rename(columns={"data": "test_data"})
        _write(folder / "resolutions.csv", names.join(lines, how="inner"))


def _by_measure(summary: Summary) -> pd.DataFrame:
    """A line for each group and measure."""
    measures = [name for name in summary.count if not name.endswith("_se")]
    standard_errors = summary.groups.filter(regex="_error.*_se$")
    tables = {
        "mean": summary.groups,
        "deviation": summary.deviation,
        "standard_error": standard_errors.rename(columns=lambda name: name.removesuffix("_se")),
        "count": summary.count,
    }
    lines = pd.DataFrame({name: t.reindex(columns=measures).stack() for name, t in tables.items()})
    return lines.rename_axis(["group", "measure"]).reset_index("measure")


def _write(path: Path, table: pd.DataFrame) -> None:
    write_csv(path, list(table), table.astype(object).where(table.notna(), None).to_dict("records"))
