"""Figures that compare the groups of a sweep. Each data set has a panel of its own."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from renobench.report.choice import best_first, choice_notes, criterion, foremost
from renobench.report.offsets import LEFT_OUT, axis_label, error_columns, heading
from renobench.report.record import Record
from renobench.report.settings import named
from renobench.report.summary import Summary, errors_of
from renobench.runs.rows import HISTORY_COLUMNS
from renobench.support.errors import UserError
from renobench.support.figures import (
    COLOURS,
    Pen,
    curve_label,
    legend,
    literal,
    log_axis,
    panels,
    pens,
    styled,
)
from renobench.support.terminal import say

_MAX_PANELS = 6
_MAX_LINES_IN_FULL = 6


def _by_data(
    groups: pd.DataFrame, size: tuple[float, float] = (4.4, 3.3)
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    sets = groups.groupby(["table", "data"], sort=False)
    figure, axes = panels(min(len(sets), _MAX_PANELS), size=size)
    if len(sets) > _MAX_PANELS:
        figure.supxlabel(f"{_MAX_PANELS} of {len(sets)} data sets are shown.", size=8)
    plots = [(ax, same) for ax, (_, same) in zip(axes, sets, strict=False)]
    for ax, same in plots:
        ax.set_title(literal(same.table.iloc[0]), loc="left")
        if len(errors_of(same)) > 1:
            _note(ax, LEFT_OUT)
    return figure, plots


def _note(ax: Axes, *texts: str) -> None:
    lines = [literal(textwrap.fill(text, 58)) for text in texts]
    ax.set_title("\n".join([ax.get_title("left"), *lines]), loc="left")


def _foremost_with_note(ax: Axes, groups: pd.DataFrame) -> pd.DataFrame:
    chosen = foremost(groups)
    _note(ax, *choice_notes(chosen, groups))
    return chosen


@styled
def learning_curves(summary: Summary) -> Figure:
    """The mean over seeds at each epoch. Runs that are under way count as far as they have come."""
    figure, plots = _by_data(summary.groups)
    looks = pens(label for _, same in plots for label in foremost(same).label)
    for ax, same in plots:
        curves, is_uneven = {}, False
        for group in _foremost_with_note(ax, same).itertuples():
            runs = summary.runs[summary.runs.group == group.Index]
            records = runs.record[runs.counted] if group.finished else runs.record
            epochs = pd.concat(map(_history, records)).groupby("epoch")
            curves[group.label] = epochs.mean()
            is_uneven |= epochs.size().nunique() > 1
        if is_uneven:
            _note(ax, "later epochs are means over fewer seeds")
        points = pd.concat(curves)
        error = error_columns(points, "val_error" if points.val_error.count() else "test_error")[-1]
        has_error = points[error].count() > 0
        for label, curve in curves.items():
            look, values = looks[label], curve[error if has_error else "train_loss"].dropna()
            ax.plot(values, label=curve_label(label), markevery=max(len(values) // 6, 1), **look)
            if has_error:
                ax.plot(curve.train_loss, ":", color=look["color"])
        both = f"{heading(error)} (solid),\ntraining loss (dotted)"
        ax.set(xlabel="epoch", ylabel=both if has_error else "training loss")
        ax.locator_params(axis="x", integer=True)
        log_axis(ax)
    legend(figure)
    return figure


def _history(record: Record) -> pd.DataFrame:
    try:
        history = record.history()
    except UserError as error:  # The run's final results stand without its curve.
        say(f"No learning curve: {error}", style="yellow")
        history = pd.DataFrame()
    return history.reindex(columns=HISTORY_COLUMNS).astype(float)


@styled
def error_against(summary: Summary, key: str) -> Figure:
    """The error against the swept number `key`, with the deviation over seeds."""
    groups = summary.groups[summary.groups.finished > 0].dropna(subset=key)
    others = [other for other in summary.swept if other != key and not other.startswith("data.")]
    groups = groups.assign(label=named(groups, "model", others))
    if key.startswith("data."):  # A panel then holds a family of data sets.
        rest = [other for other in summary.varied if other != key and other.startswith("data.")]
        groups = groups.assign(table=named(groups, "data_name", rest), data="")
    figure, plots = _by_data(groups.astype({key: float}))
    for ax, same in plots:
        if same.label.nunique() > max(_MAX_LINES_IN_FULL, same.model.nunique()):
            same["label"] = same.model
            _note(ax, f"where the {heading(criterion(same))} is lowest over {', '.join(others)}")
    looks = pens(label for _, same in plots for label in same.label)
    for ax, same in plots:
        error = errors_of(same)[-1]
        points = best_first(same).drop_duplicates(["label", key]).sort_values(key)
        for label in same.label.unique():
            _error_bars(ax, summary, points[points.label == label], key, error, looks[label])
        values = points[key].unique()
        if values[0] > 0 and values[-1] >= 8 * values[0]:
            ax.set_xscale("log")
        if len(values) <= 8:
            ax.set_xticks(values, [f"{value:g}" for value in values])
            ax.set_xticks([], minor=True)
        ax.set(xlabel=literal(key), ylabel=axis_label(error))
        log_axis(ax)
    legend(figure)
    return figure


def _error_bars(
    ax: Axes, summary: Summary, groups: pd.DataFrame, x: str, y: str, look: Pen
) -> None:
    ax.plot(groups[x], groups[y], label=curve_label(groups.label.iloc[0]), **look)
    deviation = summary.deviation.loc[groups.index, y].fillna(0)
    ax.errorbar(groups[x], groups[y], deviation, fmt="none", ecolor=look["color"], linewidth=0.9)


@styled
def error_against_eps(summary: Summary) -> Figure:
    """Accuracy against equivalence: the best models lie at the bottom left."""
    figure, plots = _by_data(summary.groups.dropna(subset="eps"), size=(5, 3.6))
    looks = pens(label for _, same in plots for label in foremost(same).label)
    for ax, same in plots:
        error, drawn = errors_of(same)[-1], _foremost_with_note(ax, same)
        for group, label in drawn.label.items():
            _error_bars(ax, summary, drawn.loc[[group]], "eps", error, looks[label])
            ax.lines[-1].set(linestyle="none", markersize=7)
        tolerance = same.tolerance.min()
        ax.set_xscale("symlog", linthresh=1e-7, linscale=0.5)
        ax.set_xlim(-4e-8, max(3 * same.eps.max(), 1))
        ax.axvspan(-4e-8, tolerance, color="#009E73", alpha=0.08, lw=0, label="within tolerance")
        ax.set(xlabel="largest ε relative to the output's variation", ylabel=axis_label(error))
        log_axis(ax)
    legend(figure)
    return figure


@styled
def weight_histograms(summary: Summary, runs: pd.DataFrame) -> Figure:
    """The weights of each model's best setting at each depth, with Gaussian and Laplace fits.

    `runs` are those of the `summary` that stored their weights.
    """
    groups = summary.groups.join(runs.groupby("group").record.first(), how="inner").sort_index()
    depth = ["model.depth"] if "model.depth" in groups else []
    rivals = groups.groupby(["table", "model", *depth], sort=False, dropna=False)
    depths = len(groups[depth].drop_duplicates()) if depth else 1
    figure, axes = panels(rivals.ngroups, depths if depths > 1 else 3, (2.5, 2.0))
    for ax, (_, same) in zip(axes, rivals, strict=True):
        best = best_first(same)[:1]
        weights = best.record.item().metrics.weights
        low, high = weights.range
        edges = np.linspace(low, high, len(weights.density) + 1)
        ax.stairs(weights.density, edges, fill=True, color="0.8", label="weights")
        (mean, deviation), (median, scale) = weights.gaussian, weights.laplace
        x = np.linspace(low, high, 301)
        gaussian = np.exp(-(((x - mean) / deviation) ** 2) / 2) / (deviation * np.sqrt(2 * np.pi))
        ax.plot(x, gaussian, color=COLOURS[0], label="Gaussian fit")
        laplace = np.exp(-abs(x - median) / scale) / (2 * scale)
        ax.plot(x, laplace, "--", color=COLOURS[1], label="Laplace fit")
        # At the fitted parameters, this is the difference of the mean log-likelihoods.
        lead = np.log(deviation * np.sqrt(2 * np.pi * np.e) / (2 * np.e * scale))
        [name], better = named(best, "model", depth), "Laplace" if lead > 0 else "Gaussian"
        ax.set(title=f"{literal(name)}\n{better} by {abs(lead):.2f} nats", yscale="log")
        ax.set_ylim(max(weights.density) / 1e4, 2 * max(*weights.density, laplace.max()))
        ax.minorticks_off()
    if len(groups) > rivals.ngroups:
        figure.suptitle(f"The best settings by {heading(criterion(groups))}", size=9)
    figure.supylabel("density", size=9)
    figure.supxlabel("weight", size=9)
    legend(figure)
    return figure
