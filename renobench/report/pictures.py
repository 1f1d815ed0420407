"""Pictures of one data set or one run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from renobench.report.offsets import heading, is_hidden_by_offset
from renobench.support.figures import COLOURS, literal, log_axis, save, styled


def _show(ax: Axes, field: np.ndarray, like: np.ndarray | None = None) -> None:
    """A line in 1D, or an image in 2D with the colour scale of `like`."""
    if field.ndim == 1:
        ax.plot((np.arange(len(field)) + 0.5) / len(field), field, color=COLOURS[0])
        if like is not None:
            ax.plot((np.arange(len(like)) + 0.5) / len(like), like, ":", color="0.3")
        return
    scale = field if like is None else like
    low, high = float(scale.min()), float(scale.max())
    signed = low < 0 < high
    if signed:
        low, high = -max(high, -low), max(high, -low)
    colours = "RdBu_r" if signed else "viridis"
    image = ax.imshow(field.T, colours, origin="lower", vmin=low, vmax=high, interpolation="none")
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(True)
    ax.figure.colorbar(image, ax.inset_axes((1.04, 0, 0.05, 1)), ticks=MaxNLocator(4))


def _sheet(title: str, rows: int, columns: int) -> tuple[Figure, np.ndarray]:
    # A fixed layout: finding one would take longer than drawing.
    figure = Figure(figsize=(2.6 * columns, 2.1 * rows + 0.6))
    top = 1 - 0.6 / figure.get_figheight()
    spacing = {"left": 0.05, "right": 0.94, "bottom": 0.1 / rows + 0.04, "top": top}
    axes = figure.subplots(
        rows, columns, squeeze=False, gridspec_kw=spacing | {"wspace": 0.45, "hspace": 0.3}
    )
    figure.suptitle(literal(title))
    return figure, axes


@styled
def draw_samples(
    path: Path, title: str, fields: Mapping[str, np.ndarray], spectra: Mapping[str, np.ndarray]
) -> None:
    """A row for the inputs and one for the targets: some samples, and their spectrum."""
    figure, axes = _sheet(title, len(fields), max(map(len, fields.values())) + 1)
    for row, (name, samples) in zip(axes, fields.items(), strict=True):
        for index, sample in enumerate(samples):
            _show(row[index], sample)
            row[index].set_title(f"{name} {index}")
        row[-1].plot(spectra[name], color=COLOURS[1])
        log_axis(row[-1])
        row[-1].set_title(f"{name} spectrum")
        row[-1].yaxis.tick_right()
        row[-1].spines[["left", "right"]].set_visible(True)
    axes[-1, -1].set_xlabel("wavenumber")
    save(figure, path)


@styled
def draw_prediction(
    path: Path, title: str, inputs: np.ndarray, targets: np.ndarray, predictions: np.ndarray
) -> None:
    figure, axes = _sheet(title, len(inputs), 4)
    for row, values, target, prediction in zip(axes, inputs, targets, predictions, strict=True):
        _show(row[0], values)
        _show(row[1], target)
        _show(row[2], prediction, like=target)
        _show(row[3], prediction - target)
    for ax, name in zip(axes[0], ("input", "target", "prediction", "error"), strict=True):
        ax.set_title(name)
    save(figure, path)


@styled
def draw_learning_curve(path: Path, title: str, history: Sequence[Mapping[str, float]]) -> None:
    figure = Figure(figsize=(4.6, 3.3))
    ax = figure.add_axes((0.19, 0.14, 0.77, 0.77))
    final = history[-1] if history else {}
    # Runs of 0.4.0 have no validation, but a test error for every epoch.
    error = "val_error" if any("val_error" in row for row in history) else "test_error"
    if is_hidden_by_offset(final.get(error), final.get(f"{error}_varying")):
        error += "_varying"
    for column, colour in zip(("train_loss", error), COLOURS, strict=False):
        if points := [(row["epoch"], row[column]) for row in history if column in row]:
            marker = "o" if len(points) <= 30 else None
            ax.plot(*zip(*points, strict=True), color=colour, marker=marker, label=heading(column))
    ax.set(title=literal(title), xlabel="epoch", ylabel="relative error")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    log_axis(ax)
    ax.legend()
    save(figure, path)
