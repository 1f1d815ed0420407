"""The figures of an audit."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from renobench.diagnostics.findings import Audit
from renobench.support.figures import COLOURS, MAX_CURVES, literal, log_axis, panels, save, styled

_MAX_BARS = 50


@styled
def draw_layers(path: Path, audit: Audit) -> None:
    """The error that each call brings in, and the error that has built up in its output."""
    layers = [layer for layer in audit.layers if layer.local_error is not None]
    title = f"{audit.verdict.word} from {audit.frame}"
    if eps := [m.eps_varying for m in audit.measures if m.is_judged and m.eps_varying is not None]:
        title += f", ε = {max(eps):.2g}"
    if len(layers) > _MAX_BARS:
        least = sorted(layer.own_error or 0 for layer in layers)[-_MAX_BARS]
        title += f"\nthe {_MAX_BARS} of {len(layers)} calls with the largest own error"
        layers = [layer for layer in layers if (layer.own_error or 0) >= least][:_MAX_BARS]
    figure = Figure(figsize=(7.5, 1.5 + 0.19 * len(layers)), layout="constrained")
    ax, rows = figure.add_subplot(), np.arange(len(layers))
    for statuses, colour, label in (
        (("at fault",), COLOURS[1], "local: at fault"),
        (("inherited", "removed later"), "0.75", "local: from submodules, or harmless"),
        (("clean",), COLOURS[2], "local: clean"),
    ):
        if shown := [row for row, layer in enumerate(layers) if layer.status in statuses]:
            ax.barh(
                shown, [layers[row].local_error or 0 for row in shown], color=colour, label=label
            )
    accumulated = np.array([layer.accumulated_error for layer in layers], dtype=float)
    ax.plot(accumulated, rows, "o", color="black", label="accumulated", clip_on=False)
    ax.axvline(audit.tolerance, color="0.3", linewidth=0.8, linestyle=":", label="tolerance")
    ax.set_xscale("symlog", linthresh=1e-8, linscale=0.5)
    ax.set_yticks(rows, [literal(layer.title[-60:]) for layer in layers], size=7.5)
    ax.set(
        xlim=(0, max(2 * ax.dataLim.x1, 1)), ylim=(len(layers) - 0.4, -0.6), title=literal(title)
    )
    ax.set_xlabel("relative error, the largest over the traced grids")
    figure.legend(loc="outside lower center", ncols=3)
    save(figure, path)


@styled
def draw_spectra(path: Path, audit: Audit) -> None:
    activations = {layer.title: layer.spectrum for layer in audit.layers if layer.spectrum}
    figure, axes = panels(1 + bool(activations), size=(4.6, 3.6))
    outputs = {f"{resolution} points": values for resolution, values in audit.spectra.items()}
    _draw(axes[0], "the output on each grid", outputs, audit.bandlimit)
    if activations:
        _draw(axes[1], "each activation of a bandlimited function", activations, audit.bandlimit)
    save(figure, path)


def _draw(ax: Axes, title: str, spectra: Mapping[str, Sequence[float]], bandlimit: int) -> None:
    for (label, values), colour in zip(spectra.items(), COLOURS, strict=False):
        ax.plot(
            np.maximum(values, 1e-9 * max(values)), color=colour, label=f" {literal(label[-40:])}"
        )
    ax.axvline(bandlimit, color="0.3", linewidth=0.8, linestyle="--", label="bandlimit")
    omitted = f" (the first {MAX_CURVES})" * (len(spectra) > MAX_CURVES)
    ax.set(title=title + omitted, xlabel="wavenumber", ylabel="norm in the shell")
    log_axis(ax)
    ax.legend(fontsize=7)
