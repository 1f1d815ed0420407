"""Figures of ε across resolutions. They take `evaluations` with a `label` for each curve."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from renobench.report.evaluations import COMPARABLE, evaluations, is_shared, run_labels, title_of
from renobench.report.offsets import LEFT_OUT, axis_label, error_columns
from renobench.runs.rows import Row
from renobench.support.figures import (
    MAX_CURVES,
    Pen,
    curve_label,
    legend,
    literal,
    log_axis,
    panels,
    pens,
    save,
    styled,
)

_MAX_PANEL_ROWS = 6


def write_figure(folder: Path, rows: Sequence[Row]) -> None:
    """Draw aliasing.png in `folder`, with a curve for each run in `rows`."""
    table = evaluations(rows)
    save(aliasing_figure(table.assign(label=run_labels(table))), folder / "aliasing.png")


@styled
def aliasing_figure(rows: pd.DataFrame, notes: Sequence[str] = ()) -> Figure:
    """ε and the test error against resolution. Only comparable rows share a panel."""
    parts = _by_panel(rows)
    columns = 2 if rows.test_error.count() else 1
    figure, axes = panels(columns * len(parts), columns, (4.4, 3.4))
    looks = pens(label for part in parts for label in part.label)
    for index, part in enumerate(parts):
        ax, tolerance = axes[columns * index], part.tolerance.min()
        _draw(ax, part, "eps_varying", looks)
        ax.axhline(tolerance, color="0.4", linewidth=0.8, linestyle=":", label="tolerance")
        ax.set_yscale("symlog", linthresh=1e-7, linscale=0.6)
        ax.set_ylim(-3e-8, max(2 * ax.dataLim.y1, 1))
        ax.set_ylabel("ε relative to the output's variation")
        _set_title(ax, part, rows)
        if columns == 2:
            _draw_test_error(axes[2 * index + 1], part, looks)
            axes[2 * index + 1].set_xlim(ax.get_xlim())
    _finish(figure, parts, rows, notes)
    return figure


@styled
def paper_figure(rows: pd.DataFrame, notes: Sequence[str] = ()) -> Figure:
    """ε as the paper's Figure 4 shows it: the L1 form, in percent, on a linear axis."""
    parts = _by_panel(rows.assign(percent=100 * rows.eps_l1))
    figure, axes = panels(len(parts), size=(5, 3.4))
    looks = pens(label for part in parts for label in part.label)
    for ax, part in zip(axes, parts, strict=True):
        _draw(ax, part, "percent", looks)
        ax.set_ylabel("aliasing error ε (relative L1, %)")
        _set_title(ax, part, rows)
    _finish(figure, parts, rows, notes)
    return figure


def _by_panel(rows: pd.DataFrame) -> list[pd.DataFrame]:
    parts = [part for _, part in rows.groupby(COMPARABLE, sort=False)][:_MAX_PANEL_ROWS]
    return [part[part.label.isin(part.label.unique()[:MAX_CURVES])] for part in parts]


def _set_title(ax: Axes, part: pd.DataFrame, rows: pd.DataFrame) -> None:
    title = literal(title_of(part, rows.data)).replace(": ", "\n", 1)
    ax.set_title(title.replace(", other code", "\nother code"), loc="left")


def _finish(
    figure: Figure, parts: list[pd.DataFrame], rows: pd.DataFrame, notes: Sequence[str]
) -> None:
    legend(figure)
    total = rows.groupby([*COMPARABLE, "label"]).ngroups
    if (drawn := sum(part.label.nunique() for part in parts)) < total:
        notes = [*notes, f"{drawn} of {total} curves are shown; aliasing.csv has all."]
    if notes:
        figure.supxlabel("\n".join(notes), size=8)


def _draw_test_error(ax: Axes, rows: pd.DataFrame, looks: Mapping[str, Pen]) -> None:
    *plain, error = error_columns(rows, "test_error")
    ax.set_title(LEFT_OUT if plain else "", loc="left")
    ax.set(visible=rows[error].count() > 0, ylabel=axis_label(error))
    _draw(ax, rows, error, looks, apart=["raw_units"])
    lost = rows.groupby("resolution").target_aliasing.first().dropna()
    if error == "test_error" and not lost.empty:  # It is relative to the whole target.
        visible = lost.where(lost > rows[error].min() / 30)
        ax.plot(visible, "-.", color="0.5", label="target beyond the grid")
    log_axis(ax)


def _draw(
    ax: Axes,
    rows: pd.DataFrame,
    measure: str,
    looks: Mapping[str, Pen],
    apart: Sequence[str] = (),
) -> None:
    """Each label's mean and range over its runs. Rows that differ in `apart` never mix."""
    for (label, *_), own in rows.dropna(subset=measure).groupby(["label", *apart], sort=False):
        name, look = curve_label(label), looks[label]
        # A mean is over the same runs at every resolution. Other values are drawn run by run.
        shared = is_shared(own)
        if shared.any():
            curve = own[shared].groupby("resolution")[measure].agg(["mean", "min", "max"])
            ax.plot(curve["mean"], label=name, **look)
            band = curve.index, curve["min"], curve["max"]
            ax.fill_between(*band, color=look["color"], alpha=0.15, linewidth=0)
        for _, rest in own[~shared].sort_values("resolution").groupby("run"):
            style, entry = ("none", None) if shared.any() else ("-", name)
            ax.plot(rest.resolution, rest[measure], linestyle=style, label=entry, **look)
    training = rows.train_resolution.iloc[0]
    ax.axvline(training, color="0.3", linewidth=0.8, linestyle="--", label="training resolution")
    # The zone starts where every finer frame spans.
    zone = rows.resolution[rows.resolution > max(rows.resolution[~rows.spans], default=0)]
    if zone.nunique() > 1:
        ax.axvspan(
            zone.min(), zone.max(), color="#009E73", alpha=0.08, lw=0, label="equivalence zone"
        )
    ax.set_xlabel("resolution (points per axis)")
    ax.locator_params(axis="x", integer=True)
    ax.grid(True)
