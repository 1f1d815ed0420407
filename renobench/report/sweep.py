"""The report of a sweep, finished or not: tables, tidy data, figures and a page."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from matplotlib.figure import Figure

from renobench.report import comparisons
from renobench.report.aliasing import aliasing_figure, paper_figure
from renobench.report.choice import choice_notes, foremost, shortlist
from renobench.report.groups import channel_tables, for_terminal, group_table
from renobench.report.page import images_in, page
from renobench.report.record import Record
from renobench.report.resolutions import resolution_tables
from renobench.report.summary import Summary, summarise
from renobench.report.tidy import write_tidy
from renobench.report.verdicts import tables_of
from renobench.support import storage
from renobench.support.errors import UserError
from renobench.support.figures import save
from renobench.support.tables import Table, markdown_text
from renobench.support.terminal import say, shown_path

_PAGE = "report.html"
_TABLES = ["runs.csv", "aliasing.csv", "summary.csv", "summary.md", "summary.tex"]
_TABLES += ["resolutions.csv", "resolutions.tex"]
_FIGURES = ("aliasing", "figure4", "error_vs_*", "learning_curves", "weights")


def require_report_folder(folder: Path) -> None:
    """Refuse a folder in which a report would replace files that are not a report's."""
    figures = [f"{name}.{ending}" for name in _FIGURES for ending in ("png", "pdf")]
    storage.require_own(folder, _PAGE, [*figures, *_TABLES, "config.yaml"])


def write_report(
    records: Sequence[Record],
    root: Path,
    folder: Path,
    tolerance: float | None,
    notes: Sequence[str] = (),
) -> None:
    """Write a report, and print its tables. If that fails, an earlier report stays whole.

    Args:
        records: The runs, in any state.
        root: The folder below which they lie. It gives the report its title.
        folder: Where the report goes.
        tolerance: The largest ε that counts as equivalent, or None for the stored one.
        notes: Lines that open the page and summary.md as text, such as a search's best command.
    """
    require_report_folder(folder)
    states = Counter(record.state for record in records).most_common()
    status = f"{len(records)} {'run' if len(records) == 1 else 'runs'}: "
    status += ", ".join(f"{count} {state}" for state, count in states)
    failed = [record for record in records if record.state in ("failed", "damaged")]
    failures = [[str(run.folder.relative_to(root)), run.state, run.cause] for run in failed]
    readable = [record for record in records if record.settings]
    summary = summarise(readable, tolerance) if readable else None
    tables = list(_tables(summary)) if summary else []
    brief, in_full = _resolution_tables(summary) if summary else ([], [])

    with _replacing_report(folder) as draft:
        write_tidy(draft, records, summary)
        blocks = [f"{markdown_text(note)}\n" for note in notes]
        blocks += map(Table.markdown, tables + in_full)
        storage.write_text(draft / "summary.md", "\n".join(blocks))
        storage.write_text(draft / "summary.tex", "\n".join(map(Table.latex, tables)))
        if brief:
            storage.write_text(draft / "resolutions.tex", "\n".join(map(Table.latex, brief)))
        figures = {}
        for name, heading, figure in _figures(summary) if summary else ():
            figures[heading] = draft / f"{name}.png"
            save(figure, figures[heading], draft / f"{name}.pdf")
        last = [Table(["run", "state", "cause"], failures, "Failures")] if failed else []
        storage.write_text(
            draft / _PAGE, page(root.name, [status, *notes], tables + in_full + last, figures)
        )

    for table in tables + brief:
        for_terminal(table).show()
    say(f"\n{status}")
    for run in failed:
        say(f"{run.state.capitalize()}: {shown_path(run.folder)}: {run.cause}", style="red")
    say(f"Report: {shown_path(folder / _PAGE)}")
    if summary and not summary.curves.empty:
        say(f"Figure: {shown_path(folder / 'aliasing.png')}")


@contextmanager
def _replacing_report(folder: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files replace the report in `folder` once all are written."""
    images = images_in(storage.make_folder(folder) / _PAGE)
    old = {*_TABLES, *(f"{image.stem}.{ending}" for image in images for ending in ("png", "pdf"))}
    try:
        with TemporaryDirectory(prefix=".draft-", dir=folder) as draft:
            yield Path(draft)
            # The page goes first, because it marks the folder as a report's.
            new = sorted((path.name for path in Path(draft).iterdir()), key=_PAGE.__ne__)
            for name in new:
                Path(draft, name).replace(folder / name)
    except OSError as error:
        raise UserError(
            f"Cannot write the report to {shown_path(folder)}: {error.strerror}. "
            "Make room, or name another folder with hydra.run.dir."
        ) from error
    for name in old.difference(new):
        (folder / name).unlink(missing_ok=True)


def _tables(summary: Summary) -> Iterator[Table]:
    for _, groups in summary.groups.groupby("table", sort=False):
        yield group_table(summary, groups)
        yield from channel_tables(summary, groups)
    yield from tables_of(summary.rows[~summary.rows.own], list(summary.runs.record))


def _resolution_tables(summary: Summary) -> tuple[list[Table], list[Table]]:
    """Brief ones for a terminal or a paper, and fuller ones for the page."""
    few, many = (_chosen(summary, summary.resolutions, by) for by in (shortlist, foremost))
    return list(resolution_tables(*few, brief=True)), list(resolution_tables(*many, brief=False))


def _figures(summary: Summary) -> Iterator[tuple[str, str, Figure]]:
    """The file name, the heading and the figure of each that the stored results allow."""
    done = summary.groups[summary.groups.finished > 0]
    wishes = {name for record in summary.runs.record for name in record.figures}
    curves, choice = _chosen(summary, summary.curves, foremost)
    if not curves.empty:
        yield "aliasing", "ε and test error against resolution", aliasing_figure(curves, choice)
        if "figure4" in wishes:
            yield "figure4", "ε in L1 percent", paper_figure(curves, choice)
    if done.eps.count():
        yield "error_vs_eps", "Error against ε", comparisons.error_against_eps(summary)
    yield "learning_curves", "Learning curves", comparisons.learning_curves(summary)
    for key in summary.swept:
        values = done[key].dropna()
        if values.nunique() > 1 and all(type(value) in (int, float) for value in values):
            name = "error_vs_" + re.sub(r"\W", "_", key)
            yield name, f"Error against {key}", comparisons.error_against(summary, key)
    runs = summary.counted(done)
    weighed = runs.loc[[record.metrics.weights is not None for record in runs.record]]
    if "weights" in wishes and not weighed.empty:
        figure = comparisons.weight_histograms(summary, weighed)
        yield "weights", "Distribution of the weights", figure


def _chosen(
    summary: Summary, lines: pd.DataFrame, choose: Callable[[pd.DataFrame], pd.DataFrame]
) -> tuple[pd.DataFrame, list[str]]:
    """The `lines` of the groups that `choose` picks on each data set, and notes that say so."""
    groups = summary.groups[summary.groups.index.isin(lines.group)]
    choices = [(choose(rivals), rivals) for _, rivals in groups.groupby("data")]
    lines = lines[lines.group.isin([group for chosen, _ in choices for group in chosen.index])]
    notes = dict.fromkeys(note for choice in choices for note in choice_notes(*choice))
    # A data set goes by the title of its table, unless that has several.
    titles = groups.drop_duplicates("data").drop_duplicates("table", keep=False)
    data = lines.data.replace(dict(zip(titles.data, titles.table, strict=True)))
    return lines.assign(data=data), list(notes)
