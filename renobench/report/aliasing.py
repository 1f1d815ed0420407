"""ε across resolutions: aliasing.csv, its figure, and the table of verdicts."""

import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from renobench.measures.results import Verdict, verdict
from renobench.runs.rows import Row
from renobench.support.figures import (
    MAX_CURVES,
    legend,
    literal,
    log_axis,
    panels,
    pens,
    save,
    styled,
)

Curves = Mapping[str, Sequence[Row]]  # Rows by label. Several runs under one label are averaged.

_MAX_PANEL_ROWS = 6


def grouped[V, K](items: Iterable[V], key: Callable[[V], K]) -> dict[K, list[V]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def setting_of(row: Row) -> tuple[str, str, str]:
    """What two rows must share to be comparable."""
    return row.data, row.inputs, row.frame


def setting_title(row: Row, among: Iterable[Row]) -> str:
    """The data's hash is shown only where it tells two sets `among` the rows apart."""
    name = _without_hash(row.data)
    has_rival = any(_without_hash(data) == name for data in {r.data for r in among} - {row.data})
    inputs = {"train": "training inputs (no test set)", "test": "test inputs"}
    name = row.data if has_rival else name
    return f"{name}: {row.frame} frame, {inputs.get(row.inputs, row.inputs)}"


def _without_hash(identity: str) -> str:
    return re.sub(r"-[0-9a-f]{10}$", "", identity)


def on_shared_resolutions(rows: Sequence[Row]) -> list[Row]:
    """The rows at resolutions that all their runs have, so that a mean is over the same runs."""
    runs, counts = {row.run for row in rows}, Counter(row.resolution for row in rows)
    return [row for row in rows if counts[row.resolution] == len(runs)]


def tolerance_note(rows: Sequence[Row]) -> str:
    limit = f"{rows[0].tolerance:g} of the output's variation"
    return f"Equivalence needs ε ≤ {limit} on each spanning grid."


def largest_eps(rows: Iterable[Row]) -> float | None:
    """The largest ε that enters the verdict."""
    judged = [row.eps_l2 for row in rows if row.is_judged]
    return max((eps for eps in judged if eps is not None), default=None)


def on_training_grid(rows: Iterable[Row], measure: str) -> float | None:
    return next((getattr(r, measure) for r in rows if r.resolution == r.train_resolution), None)


def verdict_of(rows: Sequence[Row]) -> Verdict:
    return verdict(rows, rows[0].tolerance)


def by_run(rows: Sequence[Row]) -> Curves:
    """A curve for each run, named by its model, and by its folder where that is not enough."""
    runs = grouped(rows, lambda row: (row.model, row.data, row.run))
    rivals = grouped(runs, lambda key: key[:2])
    curves: dict[str, list[Row]] = defaultdict(list)
    for (model, data, run), own in runs.items():
        others = [other for *_, other in rivals[model, data]]
        name = f"{model} [{os.path.relpath(run, os.path.commonpath(others))}]"
        curves[name if len(others) > 1 else model] += own
    return curves


def write_figure(folder: Path, rows: Sequence[Row]) -> None:
    save(aliasing_figure(by_run(rows)), folder / "aliasing.png")


def remarks_on(rows: Sequence[Row]) -> Iterator[str]:
    """What a run's line in a table leaves unexplained. Each remark follows the run's label."""
    outcome = verdict_of(rows)
    if outcome.equivalent is None:
        yield f": {outcome.reason}" + "; eval.frame=nodes does" * ("open_nodes" in rows[0].frame)
    elif not outcome.equivalent and (largest_eps(rows) or 0) <= rows[0].tolerance:
        yield f": {outcome.reason}"  # The ε column does not show why.
    for reason, failed in grouped((r for r in rows if r.reason), lambda row: row.reason).items():
        yield f" at {', '.join(str(row.resolution) for row in failed)}: {reason}"


@styled
def aliasing_figure(curves: Curves) -> Figure:
    """ε and the test error against resolution. Each data set and frame has panels of its own."""
    settings = _by_setting(curves)
    any_truth = any(row.test_error is not None for rows in curves.values() for row in rows)
    columns = 1 + any_truth
    figure, axes = panels(columns * len(settings), columns, (4.4, 3.4))
    looks = pens(label for shown in settings for label in shown)
    for index, shown in enumerate(settings):
        ax = axes[columns * index]
        _draw(ax, shown, "eps_l2", looks)
        ax.set_yscale("symlog", linthresh=1e-7, linscale=0.6)
        ax.set(ylim=(-3e-8, max(2 * ax.dataLim.y1, 1)), ylabel="aliasing error ε (relative L2)")
        first = next(iter(shown.values()))[0]
        ax.axhline(first.tolerance, color="0.4", linewidth=0.8, linestyle=":", label="tolerance")
        _title(ax, shown, curves)
        if any_truth:
            ax = axes[columns * index + 1]
            ax.set_visible(any(r.test_error is not None for r in itertools.chain(*shown.values())))
            _draw(ax, shown, "test_error", looks)
            if lost := _mean_curve(next(iter(shown.values())), "target_aliasing"):
                low = ax.get_ylim()[0] if ax.dataLim.y0 <= 0 else ax.dataLim.y0
                visible = np.where(lost[1] > low / 30, lost[1], np.nan)
                ax.plot(lost[0], visible, "-.", color="0.5", label="target beyond the grid")
            log_axis(ax)
            ax.set_ylabel("test error (relative L2)")
            ax.set_xlim(axes[columns * index].get_xlim())
    legend(figure, axes)
    _note_omissions(figure, curves, settings)
    return figure


@styled
def paper_figure(curves: Curves) -> Figure:
    """ε as the paper's Figure 4 shows it: the L1 form, in percent, on a linear axis."""
    settings = _by_setting(curves)
    figure, axes = panels(len(settings), size=(5, 3.4))
    looks = pens(label for shown in settings for label in shown)
    for ax, shown in zip(axes, settings, strict=True):
        _draw(ax, shown, "eps_l1", looks, scale=100)
        ax.set(ylabel="aliasing error ε (relative L1, %)")
        _title(ax, shown, curves)
    legend(figure, axes)
    _note_omissions(figure, curves, settings)
    return figure


def _title(ax: Axes, shown: Curves, curves: Curves) -> None:
    title = setting_title(next(iter(shown.values()))[0], itertools.chain(*curves.values()))
    ax.set_title(literal(title).replace(": ", "\n", 1), loc="left")


def _by_setting(curves: Curves) -> Sequence[Curves]:
    settings: dict[tuple[str, ...], dict[str, Sequence[Row]]] = defaultdict(dict)
    for label, rows in curves.items():
        for setting, own in grouped(rows, setting_of).items():
            if len(settings[setting]) < MAX_CURVES:
                settings[setting][label] = own
    return [*settings.values()][:_MAX_PANEL_ROWS]


def _note_omissions(figure: Figure, curves: Curves, settings: Sequence[Curves]) -> None:
    total = sum(len(set(map(setting_of, rows))) for rows in curves.values())
    if (shown := sum(map(len, settings))) < total:
        figure.supxlabel(f"{shown} of {total} curves are shown; aliasing.csv has all.", size=8)


def _mean_curve(rows: Sequence[Row], measure: str) -> list[np.ndarray]:
    """The resolutions, and the mean, least and greatest value at each."""
    measured = (row for row in on_shared_resolutions(rows) if getattr(row, measure) is not None)
    points = [
        (resolution, sum(values) / len(values), min(values), max(values))
        for resolution, same in sorted(grouped(measured, lambda row: row.resolution).items())
        if (values := [getattr(row, measure) for row in same])
    ]
    return list(np.array(points).T)


def _draw(
    ax: Axes, curves: Curves, measure: str, looks: Mapping[str, dict], scale: float = 1
) -> None:
    for label, rows in curves.items():
        # Seeds that have no grid in common get a line each.
        lines = [rows] if on_shared_resolutions(rows) else grouped(rows, lambda r: r.run).values()
        for curve in filter(None, (_mean_curve(line, measure) for line in lines)):
            x, (mean, low, high) = curve[0], (scale * values for values in curve[1:])
            ax.plot(x, mean, label=f" {literal(label)}", **looks[label])
            if (high > low).any():
                ax.fill_between(x, low, high, color=looks[label]["color"], alpha=0.15, linewidth=0)
    rows = [row for own in curves.values() for row in own]
    training = rows[0].train_resolution
    ax.axvline(training, color="0.3", linewidth=0.8, linestyle="--", label="training resolution")
    # The zone starts where every finer frame spans.
    last_gap = max((row.resolution for row in rows if not row.spans), default=0)
    zone = [row.resolution for row in rows if row.resolution > last_gap]
    if zone and min(zone) < max(zone):
        ax.axvspan(
            min(zone), max(zone), color="#009E73", alpha=0.08, lw=0, label="equivalence zone"
        )
    ax.set_xlabel("resolution (points per axis)")
    ax.locator_params(axis="x", integer=True)
    ax.grid(True)
