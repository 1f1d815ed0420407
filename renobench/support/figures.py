"""The look that all figures share, and how they are saved."""

import io
import math
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from renobench.support.storage import atomic
from renobench.support.terminal import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart, and three darker ones.
COLOURS = (
    *("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00"),
    *("#56B4E9", "#000000", "#882255", "#999933", "#777777"),
)
_MARKERS = "os^Dv<>PXh"
MAX_CURVES = len(COLOURS)

styled = matplotlib.rc_context(
    {
        "font.size": 9,
        "axes.titlesize": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": "0.9",
        "grid.linewidth": 0.6,
        "legend.frameon": False,
        "lines.linewidth": 1.3,
        "lines.markersize": 3.5,
        "pdf.fonttype": 42,  # Journals refuse the default Type 3 fonts.
    }
)


def literal(text: object) -> str:
    """`text` as matplotlib shows it letter for letter, not as a formula."""
    return printable(text).replace("$", r"\$")


class Pen(TypedDict):
    color: str
    marker: str


def pens(labels: Iterable[str]) -> dict[str, Pen]:
    """A colour and a marker for each label, so that figures also work in grey.

    Several panels may need more than there are colours. Those come again with other marks.
    """
    return {
        label: {
            "color": COLOURS[index % MAX_CURVES],
            "marker": _MARKERS[sum(divmod(index, MAX_CURVES)) % MAX_CURVES],
        }
        for index, label in enumerate(dict.fromkeys(labels))
    }


def curve_label(text: str) -> str:
    """`text` as a legend's entry. Without the space, one that starts with "_" would be left out."""
    return f" {literal(text)}"


def panels(
    count: int, columns: int = 3, size: tuple[float, float] = (4.2, 3.1)
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` panels of `size` inches."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def legend(figure: Figure) -> None:
    """One legend for all panels, beside them, in room that is added to the figure."""
    entries = {
        label: handle
        for ax in figure.axes
        for handle, label in zip(*ax.get_legend_handles_labels(), strict=True)
    }
    if entries:
        figure.set_figwidth(figure.get_figwidth() + 0.6 + 0.07 * max(map(len, entries)))
        figure.legend(entries.values(), entries, loc="outside right center")


def save(figure: Figure, *paths: Path) -> None:
    for path in paths:
        image = io.BytesIO()  # Matplotlib's own writers do not fail cleanly on a full disk.
        figure.savefig(image, format=path.suffix[1:], dpi=160)
        with atomic(path) as temporary:
            temporary.write_bytes(image.getbuffer())
        figure.set_layout_engine("none")  # The layout is found once.


def log_axis(ax: Axes) -> None:
    """A logarithmic y axis with plain numbers, and enough of them on a short range."""
    if ax.dataLim.y1 > 0:
        ax.set_yscale("log")
        low, high = ax.get_ylim()
        steps = (1,) if high > 300 * low else (1, 2, 5) if high > 6 * low else None
        ax.yaxis.set_major_locator(LogLocator(subs=steps) if steps else MaxNLocator(5))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_locator(NullLocator())
    ax.grid(True)
