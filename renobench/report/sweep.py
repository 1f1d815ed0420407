"""The report of a sweep, finished or not: tables, tidy data, figures and a page."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from matplotlib.figure import Figure

from renobench.report import comparisons
from renobench.report.aliasing import (
    aliasing_figure,
    grouped,
    paper_figure,
)
from renobench.report.groups import for_terminal, group_table
from renobench.report.page import images_in, page
from renobench.report.record import Record as Stored
from renobench.report.summary import MEASURES, Group, Record, groups_of
from renobench.report.verdicts import verdict_tables
from renobench.runs.rows import Row, write_rows
from renobench.support import storage
from renobench.support.csv_files import write_csv
from renobench.support.figures import save
from renobench.support.tables import Table
from renobench.support.terminal import say, shown_path

_PAGE = "report.html"


def require_report_folder(folder: Path) -> None:
    """Refuse a folder in which a report would replace files that are not a report's."""
    figures = ("aliasing", "figure4", "error_vs_*", "learning_curves", "weights")
    names = [f"{name}.{ending}" for name in figures for ending in ("png", "pdf")]
    names += ["runs.csv", "aliasing.csv", "summary.csv", "summary.md", "summary.tex"]
    storage.require_own(folder, _PAGE, [*names, "config.yaml"])


def write_report(runs: Sequence[Stored], root: Path, folder: Path, tolerance: float | None) -> None:
    """Write into `folder` the report of `runs`, which lie below `root`, and print its tables."""
    require_report_folder(folder)
    records = [Record.read(run, tolerance) for run in runs]
    groups = groups_of(records)
    tables = [group_table(same) for same in grouped(groups, lambda g: g.data()).values()]
    tables += verdict_tables([row for record in records for row in record.other_rows], runs)
    states = Counter(record.state for record in records)
    summary = f"{len(records)} run{'s' * (len(records) != 1)}: "
    summary += ", ".join(f"{count} {state}" for state, count in states.most_common())
    failures = [
        [str(r.run.folder.relative_to(root)), r.cause]
        for r in records
        if r.state in ("failed", "damaged")
    ]
    failed = [Table(["run", "cause"], failures, "Failures")] * bool(failures)

    page_file = storage.make_folder(folder) / _PAGE
    for stale in images_in(page_file):
        stale.unlink(missing_ok=True)
        stale.with_suffix(".pdf").unlink(missing_ok=True)
    page_file.touch()
    _write_tidy(folder, records, groups)
    storage.write_text(folder / "summary.md", "\n".join(table.markdown() for table in tables))
    storage.write_text(folder / "summary.tex", "\n".join(table.latex() for table in tables))
    figures = {}
    for name, heading, figure in _figures(groups):
        figures[heading] = folder / f"{name}.png"
        save(figure, figures[heading], folder / f"{name}.pdf")
    storage.write_text(page_file, page(root.name, summary, tables + failed, figures))

    for table in tables:
        for_terminal(table).show()
    say(f"\n{summary}")
    for record in records:
        if record.state in ("failed", "damaged"):
            say(f"Failed: {shown_path(record.run.folder)}: {record.cause}", style="red")
    say(f"Report: {shown_path(page_file)}")
    if figure_file := figures.get("ε and test error against resolution"):
        say(f"Figure: {shown_path(figure_file)}")


def _write_tidy(folder: Path, records: Sequence[Record], groups: Sequence[Group]) -> None:
    """A row per run, a row per group and measure, and a row per run and frame."""
    keys = ["model", "data", *(groups[0].varied if groups else [])]
    described = {
        id(record): {"model": group.model, "data": group.identity, **group.varied}
        for group in groups
        for record in group.records
    }
    write_csv(
        folder / "runs.csv",
        ["run", "state", *keys, "seed", *MEASURES, "cause"],
        (
            {"run": str(r.run.folder), "state": r.state, "cause": r.cause}
            | {"seed": r.settings.get("seed"), **described.get(id(r), {})}
            | {name: measure(r) for name, measure in MEASURES.items()}
            for r in records
        ),
    )
    write_csv(
        folder / "summary.csv",
        [*keys, "measure", "mean", "deviation", "count"],
        (
            described[id(group.records[0])] | {"measure": name, **vars(spread)}
            for group in groups
            for name, spread in group.spreads.items()
        ),
    )
    if rows := [row for record in records for row in record.rows]:
        write_rows(folder / "aliasing.csv", rows)
    else:
        (folder / "aliasing.csv").unlink(missing_ok=True)


def _figures(groups: Sequence[Group]) -> Iterator[tuple[str, str, Figure]]:
    """The file name, the heading and the figure of each that the stored results allow."""
    done = [group for group in groups if group.error.count]
    wishes = {name for group in groups for name in group.records[0].run.figures}
    curves: dict[str, list[Row]] = {}
    sets = grouped(done, lambda group: group.identity)
    titles = Counter(same[0].data() for same in sets.values())
    for identity, same in sets.items():
        shown, title = comparisons.foremost(same), same[0].data()
        names = {identity: title} if titles[title] == 1 else {}
        for group in shown + [group for group in same if not any(group is g for g in shown)]:
            if rows := [row for record in group.finished for row in record.rows]:
                named = (replace(row, data=names.get(row.data, row.data)) for row in rows)
                curves.setdefault(group.label(), []).extend(named)
    if curves:
        yield "aliasing", "ε and test error against resolution", aliasing_figure(curves)
        if "figure4" in wishes:
            yield "figure4", "ε in L1 percent", paper_figure(curves)
    if judged := [group for group in done if group.spreads["largest_eps"].count]:
        yield "error_vs_eps", "Error against ε", comparisons.error_against_eps(judged)
    if groups:
        yield "learning_curves", "Learning curves", comparisons.learning_curves(groups)
    for key in done[0].swept if done else []:
        values = {repr(v): v for group in done if (v := group.varied[key]) is not None}.values()
        if len(values) > 1 and all(type(value) in (int, float) for value in values):
            name = "error_vs_" + re.sub(r"\W", "_", key)
            yield name, f"Error against {key}", comparisons.error_against(done, key)
    weighed = [group for group in done if group.finished[0].metrics.get("weights")]
    if "weights" in wishes and weighed:
        yield "weights", "Distribution of the weights", comparisons.weight_histograms(weighed)
