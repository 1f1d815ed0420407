"""The main table of a report: a line for each group of seeds, and notes on what it leaves out."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from renobench.report.aliasing import grouped, remarks_on, tolerance_note
from renobench.report.summary import Group, Record
from renobench.support.tables import MISSING, Table, percent, scientific
from renobench.support.terminal import console

_MAX_TERMINAL_ROWS, _MAX_NAMED = 40, 3
_BUDGET_COLUMNS = ("parameters", "seconds")


def group_table(groups: Sequence[Group]) -> Table:
    first = next((group for group in groups if group.finished), groups[0])
    keys = [key for key in first.varied if not key.startswith("data.")]
    error = first.error_name.replace("train", "training").replace("_", " ")
    evaluated = any(group.verdict for group in groups)
    identities = {group.identity for group in groups} - {None}
    columns = ["model", *keys, *["data"] * (len(identities) > 1), "seeds", error]
    columns += ["largest ε", "shift error", "verdict"] * evaluated + [*_BUDGET_COLUMNS]
    table = Table(columns, title=first.data())
    for group in groups:
        spreads = group.spreads
        seeds = len({record.settings["seed"] for record in group.records})
        row = [group.model, *(_cell(group.varied[key]) for key in keys)]
        row += [_cell(group.identity)] * (len(identities) > 1)
        row += [f"{len(group.finished)}" + f"/{seeds}" * (len(group.finished) < seeds)]
        row += [percent(group.error.mean, group.error.deviation)]
        if evaluated:
            eps = spreads["largest_eps"]
            row += [scientific(eps.mean, eps.deviation), scientific(spreads["shift_error"].mean)]
            row += [group.verdict or MISSING]
        row += [
            _cell(spreads["parameters"].mean, ",.0f"),
            _cell(spreads["train_seconds"].mean, ".1f"),
        ]
        table.rows.append(row)
    if any(len(group.finished) > 1 for group in groups):
        table.notes.append("Mean ± sample standard deviation over the finished seeds.")
    if first.error_name == "train_error":
        table.notes.append("There is no test set: ε is measured on the training inputs.")
    if first.finished and (lost := first.finished[0].metrics.get("target_aliasing")):
        table.notes.append(f"{percent(lost)} of the target lies beyond the training grid.")
    if records := [r for g in groups for r in g.finished if r.own_rows]:
        judged = [record.own_rows[0] for record in records]
        table.title += f" ({', '.join(sorted({row.frame for row in judged}))} frame)"
        table.notes.append(tolerance_note(judged))
        table.notes += _about_resolutions(records)
    remarks = ((remark, group.label()) for group in groups for remark in _remarks(group))
    for remark, same in grouped(dict.fromkeys(remarks), lambda pair: pair[0]).items():
        labels = "; ".join(label for _, label in same[:_MAX_NAMED])
        more = f" and {len(same) - _MAX_NAMED} more" * (len(same) > _MAX_NAMED)
        table.notes.append(labels + more + remark)
    return table


def _remarks(group: Group) -> Iterator[str]:
    seeds = len(group.finished)
    if len(group.trained) > seeds:
        yield ": a seed that was run again counts once."
    for name, shown in (("largest_eps", "ε"), ("shift_error", "the shift error")):
        if 0 < (count := group.spreads[name].count) < seeds:
            yield f": {shown} is from {count} of {seeds} seeds."
    for record in group.finished:
        yield from remarks_on(record.own_rows) if record.own_rows else ()


def _about_resolutions(records: Sequence[Record]) -> list[str]:
    """A note, if the runs were not all evaluated at the same resolutions."""
    own = {tuple(row.resolution for row in record.own_rows) for record in records}
    compared = {tuple(row.resolution for row in record.shared_rows) for record in records}
    if len(compared) > 1:
        return ["The runs have no spanning resolution in common, so their ε does not compare."]
    note = f"The largest ε is over the resolutions that all runs have: {list(compared.pop())}."
    return [f"{note} A verdict is over all that its runs have."] if len(own) > 1 else []


def _cell(value: object, form: str = "") -> str:
    return MISSING if value is None else format(value, form)


def for_terminal(table: Table) -> Table:
    """The table cut down to a screen: its first rows, and as much of each as fits."""
    rows = table.rows[:_MAX_TERMINAL_ROWS]
    more = [f"{len(table.rows) - len(rows)} more rows are in the report."] * (rows != table.rows)
    table = replace(table, rows=rows, notes=more + table.notes)
    if table.width() > console.width:
        table = table.without(*_BUDGET_COLUMNS)
    if table.width() > console.width:
        short = [name.rpartition(".")[2] for name in table.columns]
        rows = [[re.sub(r"(e.\d+) ± .*", r"\1", cell) for cell in row] for row in table.rows]
        table = replace(table, columns=short, rows=rows)
    for name in ("shift error", "seeds", "largest ε"):
        table = table.without(name) if table.width() > console.width else table
    return table
