"""The main tables of a report: a line for each group of seeds, and notes on what they leave out."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from renobench.report.evaluations import tolerance_legend
from renobench.report.offsets import error_columns, heading, variation_legend
from renobench.report.summary import Summary, errors_of
from renobench.report.verdicts import target_aliasing_notes
from renobench.support.tables import Number, Table, cell, percent, scientific
from renobench.support.terminal import console

_MAX_TERMINAL_ROWS, _MAX_NAMED = 40, 3


def group_table(summary: Summary, groups: pd.DataFrame) -> Table:
    """The errors, verdict and cost of `groups`, which have one `table`."""
    runs, deviation = summary.counted(groups), summary.deviation.loc[groups.index]
    rows = summary.rows[summary.rows.own & summary.rows.run.isin(runs.index)]
    errors, shifts = errors_of(groups), error_columns(groups, "shift_error")
    title, legend, notes = groups.table.iloc[0], list[str](), list[str]()

    columns = _names(summary, groups)
    columns["seeds"] = list(map(_seeds, groups.finished, groups.seeds, strict=True))
    columns |= {
        heading(e): list(map(percent, groups[e], deviation[e], strict=True)) for e in errors
    }
    if not rows.empty:
        spread = deviation.largest_eps.mask(groups.misses_fault)
        columns["largest ε"] = list(map(scientific, groups.eps, spread, strict=True))
        columns |= {heading(name): list(map(scientific, groups[name])) for name in shifts}
        columns["verdict"] = list(map(cell, groups.verdict))
        title += f" ({', '.join(sorted(set(rows.frame)))} frame)"
        legend += tolerance_legend(rows)
        notes += _about_resolutions(rows)
    columns["parameters"] = [cell(count, ",.0f") for count in groups.parameters]
    columns["seconds"] = [cell(seconds, ".1f") for seconds in groups.train_seconds]

    legend += variation_legend(errors + shifts)
    if groups.finished.max() > 1:
        legend.append("Mean ± sample standard deviation over the finished seeds.")
    if groups.raw_units.any():
        legend.append("Raw units: from release 0.4.0, whose errors favour the largest channel.")
    if errors[0].startswith("train"):
        notes.append("There is no test set: ε is measured on the training inputs.")
    notes += [*target_aliasing_notes(runs), *_remarks(summary, groups, errors + shifts)]
    return Table.of(columns, title=title, legend=legend, notes=notes)


def channel_tables(summary: Summary, groups: pd.DataFrame) -> Iterator[Table]:
    """The error of each target channel, if the data of `groups` has several."""
    error = errors_of(groups)[0].removesuffix("_varying")
    errors = groups.filter(regex=rf"^{error}_channel_").dropna(axis="columns", how="all")
    if not errors.empty:
        deviation, columns = summary.deviation.loc[groups.index], _names(summary, groups)
        for index, name in enumerate(errors):
            columns[f"channel {index}"] = list(
                map(percent, errors[name], deviation[name], strict=True)
            )
        yield Table.of(
            columns,
            title=f"{groups.table.iloc[0]}: {heading(error)} of each channel",
            legend=["Each is relative to the whole channel, with any offset."],
        )


def _names(summary: Summary, groups: pd.DataFrame) -> dict[str, list[str]]:
    """The columns that tell the `groups` apart."""
    keys = ["model", *(key for key in summary.varied if not key.startswith("data."))]
    if len(set(groups.data) - {""}) > 1:
        keys.append("data")
    return {key: list(map(cell, groups[key])) for key in keys}


def _seeds(finished: int, seeds: int) -> Number:
    return Number(finished if finished == seeds else f"{finished}/{seeds}")


def _remarks(summary: Summary, groups: pd.DataFrame, errors: list[str]) -> Iterator[str]:
    """Each remark once, after the labels of the groups to which it applies."""
    runs = summary.runs[summary.runs.group.isin(groups.index)]
    repeated = runs.group[runs.trained & ~runs.counted]
    remarks = [(group, ": a seed that was run again counts once.") for group in repeated]
    for name in ["largest_eps", *errors]:
        subject = "ε" if name == "largest_eps" else f"the {heading(name)}"
        remarks += [
            (group, f": {subject} is from {count} of {seeds} seeds.")
            for group, seeds in groups.finished.items()
            if 0 < (count := summary.count.at[group, name]) < seeds
        ]
    worst = ": ε is that of the worst seed and resolution, which decides the verdict."
    remarks += [(group, worst) for group in groups.index[groups.misses_fault]]
    remarks += runs[runs.counted].set_index("group").remarks.explode().dropna().items()
    table = pd.DataFrame(remarks, columns=["group", "remark"]).drop_duplicates()
    for remark, same in table.sort_values("group", kind="stable").groupby("remark", sort=False):
        more = f" and {len(same) - _MAX_NAMED} more" if len(same) > _MAX_NAMED else ""
        yield "; ".join(groups.label[same.group[:_MAX_NAMED]]) + more + remark


def _about_resolutions(rows: pd.DataFrame) -> Iterator[str]:
    """A note, if the runs were not all evaluated at the same resolutions."""
    evaluated, compared = (
        set(part.groupby("run").resolution.agg(frozenset)) for part in (rows, rows[rows.compared])
    )
    if len(compared) > 1:
        yield "The runs have no spanning resolution in common, so their ε does not compare."
    elif len(evaluated) > 1:
        yield (
            f"The largest ε is over the resolutions that all runs have: {sorted(compared.pop())}. "
            "A verdict is over all that its runs have."
        )


def for_terminal(table: Table) -> Table:
    """The table cut down to a screen: its first rows, and as much of each as fits."""
    if (more := len(table.rows) - _MAX_TERMINAL_ROWS) > 0:
        notes = [f"{more} more rows are in the report.", *table.notes]
        table = replace(table, rows=table.rows[:_MAX_TERMINAL_ROWS], notes=notes)
    if table.width() > console.width:
        table = table.without("parameters", "seconds")
    if table.width() > console.width:
        short = [name.rpartition(".")[2] for name in table.columns]
        rows = [list(map(_without_spread, table.columns, row, strict=True)) for row in table.rows]
        table = replace(table, columns=short, rows=rows)
    for name in ("shift error", "shift error / variation", "seeds", "largest ε"):
        if table.width() > console.width:
            table = table.without(name)
    return table


def _without_spread(column: str, text: str) -> str:
    return Number(text.partition(" ± ")[0]) if column == "largest ε" else text
