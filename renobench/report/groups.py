"""The main tables of a report: a line for each group of seeds, and notes on what they leave out."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from renobench.report.choice import criterion, is_best
from renobench.report.evaluations import tolerance_legend
from renobench.report.offsets import error_columns, heading, variation_legend
from renobench.report.settings import rounded
from renobench.report.summary import Summary, errors_of
from renobench.report.verdicts import (
    OPTIONAL,
    accuracy_columns,
    columns_legend,
    target_aliasing_notes,
    verdict_columns,
)
from renobench.support.tables import Number, Table, cell, percent, scientific

_MAX_TERMINAL_ROWS, _MAX_NAMED = 40, 3
_BEST = " *"


def group_table(summary: Summary, groups: pd.DataFrame) -> Table:
    """The errors, verdict and cost of `groups`, which have one `table`."""
    runs, deviation = summary.counted(groups), summary.deviation.loc[groups.index]
    rows = summary.rows[summary.rows.own & summary.rows.run.isin(runs.index)]
    errors, best = errors_of(groups), is_best(groups)
    if best.any():
        chooser = criterion(groups)
        errors = list(dict.fromkeys([chooser, *error_columns(groups, chooser), *errors]))
    elif groups.val_error.count():
        errors = [*error_columns(groups, "val_error"), *errors]
    title, legend, notes = groups.table.iloc[0], list[str](), list[str]()

    columns = _names(summary, groups.assign(model=groups.model.mask(best, groups.model + _BEST)))
    columns["seeds"] = list(map(_seeds, groups.finished, groups.seeds, strict=True))
    columns |= accuracy_columns(groups, errors, deviation)
    if not rows.empty:
        spread = deviation.largest_eps.mask(groups.misses_fault)
        columns |= verdict_columns(groups, list(map(scientific, groups.eps, spread, strict=True)))
        title += f" ({', '.join(sorted(set(rows.frame)))} frame)"
        legend += tolerance_legend(rows)
        notes += _about_resolutions(rows)
    columns["parameters"] = [cell(count, ",.0f") for count in groups.parameters]
    columns["seconds"] = [cell(seconds, ".1f") for seconds in groups.train_seconds]

    if groups.finished.max() > 1:
        legend.append("Mean ± standard deviation over the finished seeds.")
    legend += [*columns_legend(groups), *variation_legend(errors)]
    if best.any():
        legend.append(f"*: the model's best setting, by {heading(criterion(groups))}.")
    if groups.raw_units.any():
        legend.append("Raw units: from release 0.4.0, whose loss favours the largest channel.")
    if errors[-1].startswith("train"):
        notes.append("There is no test set: ε is measured on the training inputs.")
    shown = [name for name in summary.count if heading(name) in columns and "error" in name]
    notes += [*target_aliasing_notes(runs), *_remarks(summary, groups, shown)]
    breaks = ["seeds", "largest ε", "parameters"]
    return Table.of(columns, title, notes, dict.fromkeys(legend), breaks, OPTIONAL)


def channel_tables(summary: Summary, groups: pd.DataFrame) -> Iterator[Table]:
    """The error of each target channel, if the data of `groups` has several."""
    error = errors_of(groups)[0].removesuffix("_varying")
    errors = groups.filter(regex=rf"^{error}_channel_").dropna(axis="columns", how="all")
    if not errors.empty:
        deviation, columns = summary.deviation.loc[groups.index], _names(summary, groups)
        legend = []
        for index, plain in enumerate(errors):
            for name in error_columns(groups, plain, f"{error}_varying_channel_{index}"):
                column = f"channel_{index}" if name == plain else f"channel_{index}_varying"
                cells = map(percent, groups[name], deviation[name], strict=True)
                columns[heading(column)] = list(cells)
                legend += variation_legend([column])
        yield Table.of(
            columns,
            title=f"{groups.table.iloc[0]}: {heading(error)} of each channel",
            legend=dict.fromkeys(legend),
            breaks=[name for name in columns if name.startswith("channel ")],
        )


def _names(summary: Summary, groups: pd.DataFrame) -> dict[str, list[str]]:
    """The columns that tell the `groups` apart."""
    keys = ["model", *(key for key in summary.varied if not key.startswith("data."))]
    if len(set(groups.data) - {""}) > 1:
        keys.append("data")
    return {key: [cell(rounded(value)) for value in groups[key]] for key in keys}


def _seeds(finished: int, seeds: int) -> Number:
    return Number(finished if finished == seeds else f"{finished}/{seeds}")


def _remarks(summary: Summary, groups: pd.DataFrame, errors: list[str]) -> Iterator[str]:
    """Each remark once, after the labels of the groups to which it applies."""
    runs = summary.runs[summary.runs.group.isin(groups.index)]
    repeated = runs.group[runs.trained & ~runs.counted]
    remarks = [(group, ": a seed that was run again counts once.") for group in repeated]
    # The run's own test set has another identity only once its copies have been left out.
    rows = summary.rows[summary.rows.run.isin(runs.index)]
    rows = rows[rows.inputs.isin(["test", "train"]) & (rows.data != rows.run.map(runs.data))]
    copies = ": the test error counts samples that also train. Train it again."
    remarks += [(group, copies) for group in runs.group[rows.run]]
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
            "A verdict and a worst error are over all that their runs have."
        )


def for_terminal(table: Table) -> Table:
    """The table cut down to its first rows, and those of the best settings."""
    rows = [
        row
        for index, row in enumerate(table.rows)
        if index < _MAX_TERMINAL_ROWS or row[0].endswith(_BEST)
    ]
    if more := len(table.rows) - len(rows):
        return replace(
            table, rows=rows, notes=[f"{more} more rows are in the report.", *table.notes]
        )
    return table
