"""Figures that compare the groups of a sweep. Each data set has a panel of its own."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from renobench.report.aliasing import grouped
from renobench.report.summary import Group, Record, Spread
from renobench.support.errors import UserError
from renobench.support.figures import (
    COLOURS,
    MAX_CURVES,
    legend,
    literal,
    log_axis,
    panels,
    pens,
    styled,
)

_MAX_PANELS = 6
_MAX_LINES_IN_FULL = 6
_ERRORS = {"test_error": "test error (relative L2)", "train_error": "training error (relative L2)"}


def best_first(groups: Sequence[Group]) -> list[Group]:
    return sorted(groups, key=lambda g: math.inf if g.error.mean is None else g.error.mean)


def foremost(groups: Sequence[Group]) -> list[Group]:
    """As many groups as a panel can show: those of least error, in their given order."""
    chosen = {id(group) for group in best_first(groups)[:MAX_CURVES]}
    return [group for group in groups if id(group) in chosen]


def _by_data(
    groups: Sequence[Group], swept: str = "", size: tuple[float, float] = (4.4, 3.3)
) -> tuple[Figure, list[tuple[Axes, list[Group]]]]:
    """A panel for each data set, or for each family of them along a `swept` data setting."""
    along_data = swept.startswith("data.")
    sets = grouped(groups, lambda g: (g.data([swept]), None if along_data else g.identity))
    figure, axes = panels(min(len(sets), _MAX_PANELS), size=size)
    if len(sets) > _MAX_PANELS:
        figure.supxlabel(f"{_MAX_PANELS} of {len(sets)} data sets are shown.", size=8)
    for ax, (title, _) in zip(axes, sets, strict=False):
        ax.set_title(literal(title), loc="left")
    return figure, list(zip(axes, sets.values(), strict=False))


def _note(ax: Axes, text: str) -> None:
    ax.set_title(f"{ax.get_title('left')}\n{literal(text)}", loc="left")


def _shown(ax: Axes, groups: Sequence[Group]) -> list[Group]:
    if len(groups) > MAX_CURVES:
        _note(ax, f"the best {MAX_CURVES} of {len(groups)} settings")
    return foremost(groups)


@styled
def learning_curves(groups: Sequence[Group]) -> Figure:
    """The mean over seeds at each epoch. Runs that are under way count as far as they have come."""
    figure, sets = _by_data(groups)
    looks = pens(group.label() for _, same in sets for group in foremost(same))
    for ax, same in sets:
        has_test = False
        for group in _shown(ax, same):
            rows = [row for record in group.finished or group.records for row in _history(record)]
            epochs = sorted(grouped(rows, lambda row: row["epoch"]).items())
            tested = any("test_error" in row for row in rows)
            has_test |= tested
            for column in ["test_error"] * tested + ["train_loss"] * bool(rows):
                means = [np.mean([row[column] for row in own]) for _, own in epochs]
                is_main = column == "test_error" or not tested
                ax.plot(
                    [epoch for epoch, _ in epochs],
                    means,
                    "-" if is_main else ":",
                    color=looks[group.label()]["color"],
                    marker=looks[group.label()]["marker"] if is_main else None,
                    markevery=max(len(epochs) // 6, 1),
                    label=f" {literal(group.label())}" if is_main else None,
                )
        what = "test error (solid), training loss (dotted)" if has_test else "training loss"
        ax.set(xlabel="epoch", ylabel=what)
        ax.locator_params(axis="x", integer=True)
        log_axis(ax)
    legend(figure, [ax for ax, _ in sets])
    return figure


def _history(record: Record) -> list:
    try:
        return record.run.history().to_dict("records")
    except UserError:  # The run's final results stand without its curve.
        return []


@styled
def error_against(groups: Sequence[Group], key: str) -> Figure:
    """The error against the swept number `key`, with the deviation over seeds."""
    figure, sets = _by_data([g for g in groups if g.varied[key] is not None], key)
    plots = []
    for ax, same in sets:
        lines = grouped(same, lambda group: group.label(without=[key]))
        if len(lines) > _MAX_LINES_IN_FULL and len(
            by_model := grouped(same, lambda g: g.model)
        ) < len(lines):
            lines = by_model
            others = [k for k in same[0].swept if k != key and not k.startswith("data.")]
            _note(ax, f"lowest over {', '.join(others)}")
        plots.append(lines)
    looks = pens(label for lines in plots for label in lines)
    for (ax, same), lines in zip(sets, plots, strict=True):
        for label, own in lines.items():
            points = sorted(grouped(own, lambda group: group.varied[key]).items())
            errors = [best_first(rivals)[0].error for _, rivals in points]
            _error_bars(ax, [x for x, _ in points], errors, label, looks[label])
        values = sorted({group.varied[key] for group in same})
        if values[0] > 0 and values[-1] >= 8 * values[0]:
            ax.set_xscale("log")
        if len(values) <= 8:
            ax.set_xticks(values, [f"{value:g}" for value in values])
            ax.set_xticks([], minor=True)
        ax.set(xlabel=literal(key), ylabel=_ERRORS[same[0].error_name])
        log_axis(ax)
    legend(figure, [ax for ax, _ in sets])
    return figure


def _error_bars(
    ax: Axes, x: Sequence[float], errors: Sequence[Spread], label: str, look: dict
) -> None:
    means, deviations = [e.mean or 0 for e in errors], [e.deviation or 0 for e in errors]
    ax.plot(x, means, label=f" {literal(label)}", **look)
    ax.errorbar(x, means, deviations, fmt="none", ecolor=look["color"], linewidth=0.9)


@styled
def error_against_eps(groups: Sequence[Group]) -> Figure:
    """Accuracy against equivalence: the best models lie at the bottom left."""
    figure, sets = _by_data(groups, size=(5, 3.6))
    looks = pens(group.label() for _, same in sets for group in foremost(same))
    for ax, same in sets:
        for group in _shown(ax, same):
            look = looks[group.label()] | {"linestyle": "none", "markersize": 7}
            eps = group.spreads["largest_eps"].mean or 0
            _error_bars(ax, [eps], [group.error], group.label(), look)
        tolerance = next(r.own_rows[0].tolerance for r in same[0].finished if r.own_rows)
        ax.set_xscale("symlog", linthresh=1e-7, linscale=0.5)
        ax.set_xlim(-4e-8, max(3 * ax.dataLim.x1, 1))
        ax.axvspan(
            -4e-8, tolerance, color="#009E73", alpha=0.08, linewidth=0, label="within tolerance"
        )
        ax.set(xlabel="largest ε on spanning frames", ylabel=_ERRORS[same[0].error_name])
        log_axis(ax)
    legend(figure, [ax for ax, _ in sets])
    return figure


@styled
def weight_histograms(groups: Sequence[Group]) -> Figure:
    """The weights of each model's best setting at each depth, with Gaussian and Laplace fits."""
    rivals = grouped(groups, lambda g: (g.data(), g.model, g.varied.get("model.depth")))
    depths = len({depth for *_, depth in rivals})
    figure, axes = panels(len(rivals), depths if depths > 1 else 3, (2.5, 2.0))
    for ax, ((_, model, depth), same) in zip(axes, rivals.items(), strict=True):
        weights = best_first(same)[0].finished[0].metrics["weights"]
        low, high = weights["range"]
        edges = np.linspace(low, high, len(weights["density"]) + 1)
        ax.stairs(weights["density"], edges, fill=True, color="0.8", label="weights")
        (mean, deviation), (median, scale) = weights["gaussian"], weights["laplace"]
        x = np.linspace(edges[0], edges[-1], 301)
        gaussian = np.exp(-(((x - mean) / deviation) ** 2) / 2) / (deviation * np.sqrt(2 * np.pi))
        ax.plot(x, gaussian, color=COLOURS[0], label="Gaussian fit")
        laplace = np.exp(-abs(x - median) / scale) / (2 * scale)
        ax.plot(x, laplace, "--", color=COLOURS[1], label="Laplace fit")
        # At the fitted parameters, this is the difference of the mean log-likelihoods.
        lead = np.log(deviation * np.sqrt(2 * np.pi * np.e) / (2 * np.e * scale))
        name = model if depth is None else f"{model}, depth {depth}"
        better = "Laplace" if lead > 0 else "Gaussian"
        ax.set(title=f"{literal(name)}\n{better} by {abs(lead):.2f} nats", yscale="log")
        ax.set_ylim(max(weights["density"]) / 1e4, 2 * max(*weights["density"], laplace.max()))
        ax.minorticks_off()
    figure.supylabel("density", size=9)
    figure.supxlabel("weight", size=9)
    legend(figure, axes)
    return figure
