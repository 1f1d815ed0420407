"""Rows of aliasing.csv as a DataFrame, and what they say of each run."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields

import pandas as pd

from renobench.measures.results import verdict
from renobench.report.record import Record
from renobench.runs.rows import Row, latest

COMPARABLE = ["data", "inputs", "frame", "edited"]  # What the rows of a table or a panel share.
_ON_TRAINING_GRID = ["test_error", "test_error_varying", "shift_error", "shift_error_varying"]
_ON_TRAINING_GRID += ["target_aliasing", "raw_units"]
WORST = {"test_error": "worst_error", "test_error_varying": "worst_error_varying"}
_OPTIONAL = (float | None, int | None)
_TYPES = {field.name: float if field.type in _OPTIONAL else field.type for field in fields(Row)}


def evaluations(rows: Iterable[Row], records: Iterable[Record] = ()) -> pd.DataFrame:
    """The `rows` with their fields as columns, NaN for "not measured", and these further ones.

    - `row`: the `Row` itself. `judged`: whether it enters the verdict.
    - `trained_code`: the code at training, if the run is among the `records`.
    - `edited`: whether the run was evaluated with other code than that.
    - `raw_units`: whether its errors add up the channels unscaled, as those of 0.4.0 do.
    """
    rows = latest(rows)
    table = pd.DataFrame(map(vars, rows), columns=list(_TYPES)).astype(_TYPES)
    table["row"] = pd.Series(rows, dtype=object)
    table["judged"] = table.spans & ~table.is_training_frame
    codes = {str(record.folder): record.metrics.code for record in records if record.metrics}
    table["trained_code"] = [codes.get(row.run, row.code) for row in rows]
    # Where training recorded no code, rows still compare if they all come from the same.
    unrecorded = table.code.where(table.trained_code == "")
    agree = unrecorded.notna() & (unrecorded.groupby(table.model).transform("nunique") == 1)
    table["edited"] = (table.code != table.trained_code) & ~agree
    table["raw_units"] = table.test_error_varying.isna() & table.shift_error_varying.isna()
    return table


def with_one_tolerance(rows: pd.DataFrame, tables: Sequence[str]) -> pd.DataFrame:
    """The `rows`, each with the strictest `tolerance` and the `loosest` of those in its table.

    `tables` are the columns that tell the tables apart.
    """
    stored = rows.groupby(list(tables)).tolerance
    return rows.assign(tolerance=stored.transform("min"), loosest=stored.transform("max"))


def tolerance_legend(rows: pd.DataFrame) -> list[str]:
    """The lines that state the tolerance of one table's `rows`."""
    tolerance, loosest = rows.tolerance.min(), rows.loosest.max()
    lines = [f"ε is relative to the output's variation. Equivalence needs ε ≤ {tolerance:g}."]
    if loosest > tolerance:
        lines.append(f"That is the strictest stored tolerance; the loosest is {loosest:g}.")
    return lines


def is_shared(rows: pd.DataFrame) -> pd.Series:
    """Whether all the runs in `rows` were evaluated at each row's resolution."""
    return rows.groupby("resolution").run.transform("nunique") == rows.run.nunique()


def without_older_units(lines: pd.DataFrame, errors: list[str], group: pd.Series) -> pd.DataFrame:
    """The `lines`, less those `errors` in raw units that would share a mean with newer ones."""
    is_older = lines.raw_units.eq(True) & lines.raw_units.eq(False).groupby(group).transform("any")
    return lines.assign(**{name: lines[name].mask(is_older) for name in errors})


def per_run(rows: pd.DataFrame) -> pd.DataFrame:
    """For comparable `rows`, a line for each run and code.

    It has the first row's columns, but with the errors on the training grid, and also the
    `largest_eps` that enters the `verdict`, the `WORST` errors on the spanning grids, and the
    `remarks` that follow the run's name in a note.
    """
    keys = ["run", "code"]
    errors = rows[rows.resolution == rows.train_resolution].groupby(keys)[_ON_TRAINING_GRID].first()
    largest = rows[rows.judged].groupby(keys).eps_varying.max().rename("largest_eps")
    # Where only the training grid has a truth, nothing is known of what ε costs.
    is_tested = rows.test_error.where(rows.judged).groupby([rows.run, rows.code]).transform("count")
    worst = (
        rows[rows.spans & (is_tested > 0)].groupby(keys)[list(WORST)].max().rename(columns=WORST)
    )
    lists = rows.groupby(keys).row.agg(list).rename("rows")
    lines = rows.drop_duplicates(keys).drop(columns=_ON_TRAINING_GRID).set_index(keys)
    lines = lines.join(errors).join(largest).join(worst).join(lists).reset_index()
    judged = list(zip(lines.rows, lines.tolerance, strict=True))
    return lines.assign(
        verdict=[verdict(own, tolerance).word for own, tolerance in judged],
        remarks=[list(_remarks(own, tolerance)) for own, tolerance in judged],
    )


def _remarks(rows: Sequence[Row], tolerance: float) -> Iterator[str]:
    outcome = verdict(rows, tolerance)
    if outcome.equivalent is None:
        remedy = "; eval.frame=nodes does" if "open_nodes" in rows[0].frame else ""
        yield f": {outcome.reason}{remedy}"
    for reason in dict.fromkeys(row.reason for row in rows if row.reason):
        resolutions = ", ".join(str(row.resolution) for row in rows if row.reason == reason)
        yield f" at {resolutions}: {reason}"


def run_labels(rows: pd.DataFrame) -> pd.Series:
    """Each row's model, with its run's folder and its code where others have the same name."""
    labels = rows.model.copy()
    for (model, _), rivals in rows.groupby(["model", "data"]):
        if rivals.run.nunique() > 1:
            root = os.path.commonpath(rivals.run.unique())
            labels[rivals.index] = [f"{model} [{os.path.relpath(run, root)}]" for run in rivals.run]
    return with_code(labels, rows.code, rows.edited)


def with_code(labels: pd.Series, codes: pd.Series, always: pd.Series | bool = False) -> pd.Series:
    """The `labels`, naming the code where one label stands for several."""
    named = (always | (codes.groupby(labels).transform("nunique") > 1)) & (codes > "")
    return labels.mask(named, labels + " (code " + codes.str[:7] + ")")


def title_of(rows: pd.DataFrame, identities: Iterable[str]) -> str:
    """What comparable `rows` share. Their data's hash is shown only if `identities` need it."""
    data, inputs, frame, edited = rows[COMPARABLE].iloc[0]
    if [_without_hash(other) for other in set(identities)].count(_without_hash(data)) == 1:
        data = _without_hash(data)
    inputs = {"train": "training inputs (no test set)", "test": "test inputs"}.get(inputs, inputs)
    title = f"{data}: {frame} frame, {inputs}"
    return f"{title}, other code than recorded at training" if edited else title


def _without_hash(identity: str) -> str:
    return re.sub(r"-[0-9a-f]{10}$", "", identity)
