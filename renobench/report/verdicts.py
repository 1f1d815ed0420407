"""Tables with a verdict for each evaluated run."""

from collections.abc import Iterator, Sequence

import pandas as pd

from renobench.report.evaluations import (
    COMPARABLE,
    evaluations,
    per_run,
    run_labels,
    title_of,
    tolerance_legend,
    with_one_tolerance,
)
from renobench.report.offsets import error_columns, heading, variation_legend
from renobench.report.record import Record
from renobench.runs.rows import Row
from renobench.support.tables import Table, percent, scientific


def verdict_tables(rows: Sequence[Row], records: Sequence[Record]) -> list[Table]:
    """A table for each data set, input and kind of frame in `rows`, with a line for each run.

    The `records` of their runs give the code and the test error at training.
    """
    return tables_of(with_one_tolerance(evaluations(rows, records), COMPARABLE), records)


def tables_of(rows: pd.DataFrame, records: Sequence[Record]) -> list[Table]:
    """Like `verdict_tables`, for `evaluations` that have their tolerance."""
    metrics = {str(record.folder): vars(record.metrics) for record in records if record.metrics}
    trained = pd.DataFrame(metrics.values(), metrics, ["test_error", "test_error_varying"], float)
    tables = []
    for _, comparable in rows.groupby(COMPARABLE, sort=False):
        lines = per_run(comparable).set_index("run", drop=False)
        if (lines.inputs == "test").all():  # The training grid need not have been evaluated.
            lines = lines.fillna({name: lines.run.map(trained[name]) for name in trained})
        tables.append(_table(lines.reset_index(drop=True), title_of(comparable, rows.data)))
    return tables


def _table(lines: pd.DataFrame, title: str) -> Table:
    lines = lines.assign(label=run_labels(lines))
    errors, shifts = (error_columns(lines, name) for name in ("test_error", "shift_error"))
    return Table.of(
        {
            "model": lines.label,
            **{heading(name): map(percent, lines[name]) for name in errors},
            "largest ε": map(scientific, lines.largest_eps),
            **{heading(name): map(scientific, lines[name]) for name in shifts},
            "verdict": lines.verdict,
        },
        title=title,
        legend=tolerance_legend(lines) + variation_legend(errors + shifts),
        notes=list(_notes(lines)),
    )


def _notes(lines: pd.DataFrame) -> Iterator[str]:
    for line in lines.itertuples():
        yield from (line.label + remark for remark in line.remarks)
        if line.edited:
            trained = f"code {line.trained_code[:7]}" if line.trained_code else "unrecorded code"
            yield f"{line.label}: trained with {trained}."
    yield from target_aliasing_notes(lines)


def target_aliasing_notes(lines: pd.DataFrame) -> Iterator[str]:
    if (lost := lines.target_aliasing.max()) > 0:
        yield f"{percent(lost)} of the target lies beyond the training grid."
