"""Tables with a verdict for each evaluated run, and the columns that all verdicts come with."""

from collections.abc import Iterator, Sequence

import numpy as np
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
from renobench.report.resolutions import by_resolution, resolution_tables
from renobench.runs.rows import Row
from renobench.support.tables import MISSING, Table, cell, percent, scientific

OPTIONAL = ["shift error", "shift error / variation", "parameters", "seconds"]
_ERRORS = ["test_error", "test_error_varying"]
_STANDARD_ERRORS = ["test_error_se", "test_error_varying_se", "test_samples"]
_BARELY = 0.9  # of a constant's error


def verdict_tables(rows: Sequence[Row], records: Sequence[Record]) -> list[Table]:
    """For each data set, input and kind of frame in `rows`, tables with a line for each run.

    The verdicts come first, and then the errors by resolution. The `records` of the runs give the
    code and the errors at training.
    """
    table = with_one_tolerance(evaluations(rows, records), COMPARABLE)
    curves = table.assign(label=run_labels(table), group=table.run, seeds=1)
    return [*tables_of(table, records), *resolution_tables(by_resolution(curves))]


def tables_of(rows: pd.DataFrame, records: Sequence[Record]) -> Iterator[Table]:
    """The verdicts of `evaluations` that have their tolerance."""
    metrics = {(str(r.folder), r.metrics.data): vars(r.metrics) for r in records if r.metrics}
    columns = [*_ERRORS, *_STANDARD_ERRORS, "constant_error"]
    for _, comparable in rows.groupby(COMPARABLE, sort=False):
        lines = per_run(comparable)
        own = [metrics.get(key, {}) for key in zip(lines.run, lines.data, strict=True)]
        trained = pd.DataFrame(own, columns=columns, dtype=float)
        if not lines.edited.any():  # The training grid need not have been evaluated.
            lines = lines.fillna(trained[_ERRORS])
        # Other code or another kind of frame gives other errors, whose scatter is not known.
        is_same = np.isclose(lines.test_error, trained.test_error, rtol=0.01, atol=0)
        lines = lines.join(trained[_STANDARD_ERRORS][is_same]).join(trained.constant_error)
        yield _table(lines.assign(label=run_labels(lines)), title_of(comparable, rows.data))


def _table(lines: pd.DataFrame, title: str) -> Table:
    errors = error_columns(lines, "test_error")
    columns = {"model": list(lines.label), **accuracy_columns(lines, errors)}
    columns |= verdict_columns(lines, list(map(scientific, lines.largest_eps)))
    legend = [*tolerance_legend(lines), *columns_legend(lines)]
    breaks = [heading(errors[0]), "largest ε"]
    return Table.of(columns, title, _notes(lines), legend, breaks, OPTIONAL)


def accuracy_columns(
    lines: pd.DataFrame, errors: Sequence[str], deviation: pd.DataFrame | None = None
) -> dict[str, list[str]]:
    """The cells of the `errors`, each with any `deviation` over seeds, and the last one's SE."""
    columns = {}
    for name in errors:
        spread = [None] * len(lines) if deviation is None else deviation[name]
        columns[heading(name)] = list(map(percent, lines[name], spread, strict=True))
    if (name := f"{errors[-1]}_se") in lines and lines[name].count():
        columns["SE"] = list(map(percent, lines[name]))
    return columns


def verdict_columns(lines: pd.DataFrame, eps: list[str]) -> dict[str, list[str]]:
    """The cells of `eps` and of the verdict, and those that say what it is worth."""
    columns = {"largest ε": eps}
    for name in error_columns(lines, "shift_error"):
        columns[heading(name)] = list(map(scientific, lines[name]))
    columns["verdict"] = list(map(cell, lines.verdict))
    for error in error_columns(lines, "test_error"):
        if lines[name := error.replace("test", "worst")].count():
            columns[heading(name)] = list(map(percent, lines[name]))
    if lines.constant_error.count():
        pairs = zip(lines.test_error, _constant_error(lines), strict=True)
        columns["beats constant"] = [_beats(error, constant) for error, constant in pairs]
    return columns


def _constant_error(lines: pd.DataFrame) -> pd.Series:
    """That of the better constant: the training mean, or zero, whose relative error is 1."""
    return lines.constant_error.clip(upper=1)


def _beats(error: float, constant: float) -> str:
    if np.isnan(error + constant):
        return MISSING
    return "yes" if error < _BARELY * constant else "barely" if error < constant else "not at all"


def columns_legend(lines: pd.DataFrame) -> Iterator[str]:
    """What the headings of `accuracy_columns` and `verdict_columns` mean."""
    if lines.test_error_se.count():
        counts = " or ".join(f"{count:,.0f}" for count in lines.test_samples.dropna().unique())
        yield f"SE: standard error over the {counts} test samples. More seeds do not shrink it."
    if lines.worst_error.count():
        yield "Worst error: the largest test error on a spanning grid whose truth is known."
    if lines.constant_error.count():
        constant = percent(_constant_error(lines).min())
        if error_columns(lines, "test_error") != ["test_error"]:
            constant += " of the whole"
        yield f"A constant's test error is {constant}. Barely: above {_BARELY:g} times that."
    errors = [error_columns(lines, name)[-1] for name in ("test_error", "shift_error")]
    yield from variation_legend(errors)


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
