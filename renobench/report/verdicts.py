"""Tables with a verdict for each evaluated run."""

from collections.abc import Iterable, Sequence

from renobench.report.aliasing import (
    by_run,
    grouped,
    largest_eps,
    on_training_grid,
    remarks_on,
    setting_of,
    setting_title,
    tolerance_note,
    verdict_of,
)
from renobench.report.record import Record
from renobench.runs.rows import Row
from renobench.support.tables import Table, percent, scientific


def verdict_tables(rows: Sequence[Row], records: Iterable[Record]) -> list[Table]:
    """A table for each comparable setting, with a line for each run."""
    tables = []
    errors = {str(r.folder): r.metrics.test_error for r in records if r.metrics}
    for comparable in grouped(rows, setting_of).values():
        table = Table(
            ["model", "test error", "largest ε", "shift error", "verdict"],
            title=setting_title(comparable[0], rows),
            notes=[tolerance_note(rows)],
        )
        for label, own in by_run(comparable).items():
            error = on_training_grid(own, "test_error")
            if error is None and own[0].inputs == "test":
                error = errors.get(own[0].run)
            cells = scientific(largest_eps(own)), scientific(on_training_grid(own, "shift_error"))
            table.rows.append([label, percent(error), *cells, verdict_of(own).word])
            table.notes += [label + remark for remark in remarks_on(own)]
        if lost := on_training_grid(comparable, "target_aliasing"):
            table.notes.append(f"{percent(lost)} of the target lies beyond the training grid.")
        tables.append(table)
    return tables
