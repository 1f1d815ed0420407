"""The super-resolution tables: the test error on each grid, and what a finer grid gains."""

from collections.abc import Iterator, Sequence

import pandas as pd

from renobench.report.evaluations import COMPARABLE, title_of, without_older_units
from renobench.report.offsets import error_columns, heading, variation_legend
from renobench.support.tables import MISSING, Number, Table, cell, percent

_HEADINGS = {
    "test_error": "test error",
    "interpolation_error": "interpolated",
    "ratio": "ratio",
    "in_band_error": "within band",
    "beyond_band_error": "beyond band",
}
_MEASURES = [name + form for form in ("", "_varying") for name in _HEADINGS]
_CELL = [*COMPARABLE, "group", "label", "train_resolution", "resolution"]


def by_resolution(rows: pd.DataFrame) -> pd.DataFrame:
    """A line for each curve, resolution and measure, with its `mean`, `deviation` and `count`.

    `rows` are `evaluations` with the `group` and `label` of their curve, and its number of `seeds`.
    A line also says for how many of those seeds the grid has `failed`, and one's `reason`.
    """
    rows = without_older_units(rows, [name for name in _MEASURES if name in rows], rows.group)
    rows = rows.assign(
        ratio=rows.test_error / rows.interpolation_error,
        ratio_varying=rows.test_error_varying / rows.interpolation_error_varying,
        failure=rows.reason.where((rows.reason > "") & rows.eps_l2.isna()),
    )
    cells = rows.groupby(_CELL, sort=False)
    values = cells[_MEASURES]
    spreads = {"mean": values.mean(), "deviation": values.std(), "count": values.count()}
    lines = pd.DataFrame({name: table.stack() for name, table in spreads.items()})
    shared = cells.agg(
        seeds=("seeds", "first"), failed=("failure", "count"), reason=("failure", "first")
    )
    lines = lines.rename_axis([*_CELL, "measure"]).reset_index().join(shared, on=_CELL)
    return lines[(lines["count"] > 0) | (lines.measure == "test_error")]


def resolution_tables(
    lines: pd.DataFrame, legend: Sequence[str] = (), *, brief: bool = True
) -> Iterator[Table]:
    """The tables for each comparable part of `lines`, which come from `by_resolution`.

    If `brief`, the error is split at two finer grids only. `legend` joins each table's own.
    """
    for _, part in lines.groupby(COMPARABLE, sort=False):
        means = part.pivot(index=_CELL, columns="measure", values="mean").reindex(columns=_MEASURES)
        grids = part[(part["count"] > 0) | (part.failed > 0)]
        if not means.test_error.count() or (grids.resolution == grids.train_resolution).all():
            continue
        for error in error_columns(means, "test_error"):
            title = f"{title_of(part, lines.data)}: {heading(error)}"
            shared = [*legend, *variation_legend([error])]
            yield _overview(part, error, f"{title} by resolution", shared)
            if means[error.replace("test", "interpolation")].count():
                yield _split(part, error, f"{title} on finer grids", shared, brief)


def _overview(lines: pd.DataFrame, error: str, title: str, legend: list[str]) -> Table:
    known = sorted(set(lines.resolution[(lines.measure == error) & (lines["count"] > 0)]))
    grids = sorted({*known, *lines.resolution[lines.failed > 0]})
    curves, cells = _curves(lines), _cells(lines, error)
    training = set(lines.train_resolution)
    columns = {"model": [label for _, label in curves]}
    for grid in grids:
        name = f"{grid} (training)" if training == {grid} else str(grid)
        columns[name] = [cells.get((*curve, grid), MISSING) for curve in curves]
    legend = [*_seeds_legend(lines[lines.resolution.isin(grids)]), *legend]
    if unknown := sorted(set(lines.resolution).difference(grids)):
        legend.append(f"There is no test error at {', '.join(map(str, unknown))}.")
    if lines.failed.any():
        legend.append("Failed: the model gave no finite output there. The CSV files say why.")
    return Table.of(columns, title, legend=legend, breaks=list(columns)[1:])


def _split(lines: pd.DataFrame, error: str, title: str, legend: list[str], brief: bool) -> Table:
    form = error.removeprefix("test_error")
    grids = finer = sorted(set(lines.resolution[lines.measure == f"interpolation_error{form}"]))
    if brief:
        grids = sorted({finer[(len(finer) - 1) // 2], finer[-1]})
    lines = lines[lines.resolution.isin(grids)]
    keys = [(*curve, grid) for curve in _curves(lines) for grid in grids]
    columns = {"model": [label for _, label, _ in keys], "grid": [cell(grid) for *_, grid in keys]}
    for measure, name in _HEADINGS.items():
        cells = _cells(lines, measure + form)
        columns[name] = [cells.get(key, MISSING) for key in keys]
    legend = [
        "Interpolated: the error of the model's own prediction on the training grid.",
        "Ratio: test error over interpolated. Only below 1 does the finer grid gain.",
        "Within, beyond: the test error's parts inside and outside the training band.",
        *_seeds_legend(lines),
        *legend,
    ]
    if len(grids) < len(finer):
        legend.append(f"{len(grids)} of {len(finer)} finer grids; the CSV files have all.")
    return Table.of(columns, title, legend=legend, breaks=["test error", "within band"])


def _curves(lines: pd.DataFrame) -> list[tuple[object, str]]:
    return list(dict.fromkeys(zip(lines.group, lines.label, strict=True)))


def _cells(lines: pd.DataFrame, measure: str) -> dict[tuple[object, ...], str]:
    """The text of `measure` by group, label and resolution."""
    lines = lines.set_index(["group", "label", "resolution"])
    failed = lines.index[lines.failed > 0] if measure.startswith("test") else []
    cells: dict[tuple[object, ...], str] = dict.fromkeys(failed, Number("failed"))
    for key, line in lines[(lines.measure == measure) & (lines["count"] > 0)].iterrows():
        spread = None if "band" in measure else line["deviation"]  # They would not fit a screen.
        is_ratio = measure.startswith("ratio")
        text = f"{line['mean']:.2f}" if is_ratio else percent(line["mean"], spread)
        if line["count"] < line["seeds"]:
            text += f" ({line['count']}/{line['seeds']})"
        cells[key] = Number(text)
    return cells


def _seeds_legend(lines: pd.DataFrame) -> Iterator[str]:
    if lines["count"].max() > 1:
        yield "Mean ± standard deviation over seeds."
    if lines["count"].between(1, lines.seeds - 1).any():
        yield "(m/n): from m of n seeds. The others failed there, or were not measured."
