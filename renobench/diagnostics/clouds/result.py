"""What the audit of a point cloud found, as data, text and a figure."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path

from renobench.diagnostics.display import Paragraph, Printable, headline
from renobench.measures.results import Verdict
from renobench.support.figures import COLOURS, legend, literal, log_axis, panels, save, styled
from renobench.support.storage import FORMAT_VERSION
from renobench.support.tables import MISSING, Table, scientific

_CHANGES = {"count": "thin evenly", "density": "thin one half more", "order": "permute"}
_CURVES = {"noise": "s:", "bias": "o-", "split": "^--"}
_REMEDIES = {
    "count": "Weigh each sum over points by their areas or volumes, and name those in quadrature=. "
    "Choose neighbours within a radius, not the k nearest.",
    "density": "Give the model each point's area or volume, and name it in quadrature=. Weigh "
    "every mean by it, and add its logarithm to the logits of attention.",
    "order": "Replace convolutions, scans and slices along the point axis by functions of the "
    "positions, and break ties between neighbours by position, not by index.",
}
_LEGEND = (
    "bias: the change of the output that is left in the mean over draws. noise: the scatter of one "
    "draw. p: the chance of such a bias from noise alone. split: the change when points become "
    "copies that share their weight. Sizes are relative to the variation of the worst channel."
)


@dataclass(frozen=True)
class Reading:
    """How one argument was read."""

    name: str
    shape: tuple[int, ...] | None
    role: str
    point_axis: int | None


@dataclass(frozen=True)
class Level:
    """The measurements on a cloud that is thinned to this many `points`."""

    points: int
    bias: float
    noise: float
    split: float | None  # None if the model cannot take coincident points


@dataclass(frozen=True)
class Dependence:
    name: str
    found: bool | None  # None where the measurements do not decide it
    effect: float  # the bias on the largest thinned cloud, or the change under a permutation
    p_value: float | None = None
    levels: list[Level] = field(default_factory=list)


@dataclass(frozen=True, repr=False)
class CloudAudit(Printable):
    verdict: Verdict
    tolerance: float
    points: int
    arguments: list[Reading]
    dependences: list[Dependence]  # count, density and order; none if the model cannot be judged
    round_off: float | None

    @property
    def equivalent(self) -> bool | None:
        """None if the audit could not decide; `verdict.reason` then says why."""
        return self.verdict.equivalent

    @property
    def depends_on(self) -> list[str]:
        """A sorted list out of "count", "density" and "order"."""
        return sorted(d.name for d in self.dependences if d.found)

    def to_dict(self) -> dict[str, object]:
        """The content of audit.json."""
        return {
            "format_version": FORMAT_VERSION,
            "equivalent": self.equivalent,
            "reason": self.verdict.reason,
            "depends_on": self.depends_on,
            "findings": [],
            "frame": "points",
            "points": self.points,
            "tolerance": self.tolerance,
            "round_off": self.round_off,
            "arguments": [asdict(a) | {"shape": a.shape and list(a.shape)} for a in self.arguments],
            "measures": [asdict(d) for d in self.dependences],
        }

    def paragraphs(self) -> list[Paragraph]:
        remedies = ([(f"Remedy for {name}: {_REMEDIES[name]}", "")] for name in self.depends_on)
        return [headline(self.verdict), *remedies]

    def tables(self) -> list[Table]:
        columns = ["depends on", "found", "change", "bias", "noise", "p", "split"]
        changes = Table(columns, notes=[_LEGEND])
        for d in self.dependences:
            row = [d.name, {True: "yes", False: "no", None: "unclear"}[d.found], _CHANGES[d.name]]
            if d.levels:
                last = d.levels[-1]
                sizes = map(scientific, (last.bias, last.noise, d.p_value, last.split))
                row += sizes
                changes.title = f"From {self.points} points, thinned to {last.points}"
            else:
                row += [scientific(d.effect), MISSING, MISSING, MISSING]
            changes.rows.append(row)
        readings = Table(["argument", "shape", "read as", "point axis"], title="Arguments")
        for a in self.arguments:
            shape, axis = (MISSING if v is None else str(v) for v in (a.shape, a.point_axis))
            readings.rows.append([a.name, shape, a.role, axis])
        readings.notes.append(
            "To correct this, list in fixed= the arguments that are not on the cloud."
        )
        return [table for table in (changes, readings) if table.rows]

    @styled
    def draw(self, path: str | Path) -> None:
        """Save the bias and the noise against the number of points, in the format of the suffix."""
        thinned = [d for d in self.dependences if d.levels]
        figure, axes = panels(len(thinned) or 1, size=(3.8, 3.1))
        figure.suptitle(literal(self.conclusions()[0]), wrap=True)
        floor = max(self.tolerance, self.round_off or 0)
        for d, ax in zip(thinned, axes, strict=False):
            points = [level.points for level in d.levels]
            for (name, style), colour in zip(_CURVES.items(), COLOURS, strict=False):
                values = [getattr(level, name) for level in d.levels]
                values = [math.nan if value is None else max(value, floor) for value in values]
                ax.plot(points, values, style, color=colour, label=name)
            ax.axhspan(floor / 2, floor, color="0.9", label="within tolerance")
            ax.set_xscale("log")
            ax.set_xticks(points, map(str, points))
            ax.minorticks_off()
            ax.set(title=f"{d.name}: {_CHANGES[d.name]}", xlabel="points left")
        for ax in axes[: len(thinned)]:
            ax.set_ylim(floor / 2, 2 * max(1, *(other.dataLim.y1 for other in axes)))
            log_axis(ax)
        axes[0].set_ylabel("share of the output's variation")
        if not thinned:
            axes[0].set_axis_off()
        legend(figure)
        save(figure, Path(path))
