"""What an audit found, as data and as text."""

import html
import io
from dataclasses import asdict, dataclass, field
from typing import Any

from rich.console import Console, RenderResult
from rich.text import Text
from torch import Tensor

from renobench.diagnostics.causes import Cause
from renobench.measures.results import Measures, Verdict
from renobench.support.storage import FORMAT_VERSION
from renobench.support.tables import Table, scientific
from renobench.support.terminal import printable

_MAX_SHOWN_LAYERS = 60
_MAX_NAMED = 4


@dataclass
class Layer:
    """One call of one module. Its errors are the largest over the spanning frames."""

    name: str
    call: int  # 0 for the module's first call
    kind: str
    depth: int
    # "clean"; "at fault"; "inherited" from a submodule; "removed later" by an enclosing module;
    # or "not audited", with the reason in `note`.
    status: str
    local_error: float | None = None  # with the same input function on both grids
    own_error: float | None = None  # the same, for its code outside its submodules
    accumulated_error: float | None = None  # in its output, as the whole model runs
    note: str = ""
    causes: list[Cause] = field(default_factory=list)
    spectrum: list[float] | None = None  # of an activation's output, for a bandlimited input
    shields: bool = field(default=False, repr=False)  # no error inside it gets out
    gain: float = field(default=1.0, repr=False)  # from its relative error to the model's

    @property
    def title(self) -> str:
        return self.name + f" (call {self.call + 1})" * bool(self.call)

    def to_dict(self) -> dict[str, Any]:
        content = {
            key: value for key, value in vars(self).items() if key not in ("shields", "gain")
        }
        return content | {"causes": [asdict(c) | {"remedy": c.remedy} for c in self.causes]}


@dataclass(frozen=True)
class WorstCase:
    ratio: float  # ‖ε(c)‖/‖c‖: a lower bound on the largest there is
    resolution: int
    input: Tensor  # c


@dataclass(frozen=True, repr=False)
class Audit:
    verdict: Verdict
    tolerance: float
    frame: str
    bandlimit: int
    wrapped: bool  # Whether the model runs through eq. 3.6.
    measures: list[Measures]
    layers: list[Layer]
    spectra: dict[int, list[float]]  # of the output, by resolution
    worst_case: WorstCase | None = None
    notes: tuple[str, ...] = ()

    @property
    def equivalent(self) -> bool | None:
        """None if the audit could not decide; `verdict.reason` then says why."""
        return self.verdict.equivalent

    @property
    def eps(self) -> dict[int, float | None]:
        return {measures.resolution: measures.eps_l2 for measures in self.measures}

    @property
    def culprits(self) -> list[Layer]:
        """The calls at fault in a model that is not equivalent, the worst first."""
        found = [layer for layer in self.layers if layer.causes and self.equivalent is False]
        effects = {id(layer): layer.gain * (layer.own_error or 0) for layer in found}
        # An error that hardly reaches the output, as in a branch scaled by zero, comes last.
        least = 0.01 * max(effects.values(), default=0)
        return sorted(found, key=lambda f: (effects[id(f)] < least, -(f.own_error or 0)))

    @property
    def culprit(self) -> str | None:
        """The name of the innermost module that brings in the most error."""
        return next((layer.name for layer in self.culprits), None)

    def to_dict(self) -> dict[str, Any]:
        """The content of audit.json."""
        worst = self.worst_case
        return {
            "format_version": FORMAT_VERSION,
            "equivalent": self.equivalent,
            "reason": self.verdict.reason,
            "culprit": self.culprit,
            "wrapped": self.wrapped,
            "tolerance": self.tolerance,
            "frame": self.frame,
            "eps": {str(resolution): eps for resolution, eps in self.eps.items()},
            "measures": [asdict(measures) for measures in self.measures],
            "layers": [layer.to_dict() for layer in self.layers],
            "worst_case": worst and {"lower_bound": worst.ratio, "resolution": worst.resolution},
            "spectra": {str(resolution): values for resolution, values in self.spectra.items()},
        }

    def tables(self) -> list[Table]:
        grids = Table(
            ["grid", "spans", "ε", "out of band", "shift error"], title=f"From {self.frame}"
        )
        for m in self.measures:
            scores = map(scientific, (m.eps_l2, m.out_of_band, m.shift_error))
            grids.rows.append([m.shape, "yes" if m.spans else "no", *scores])
            grids.notes += [f"At {m.shape}: {m.reason}"] * bool(m.reason)
        if floor := max((m.round_off or 0 for m in self.measures), default=0):
            grids.notes.append(f"Round-off floor {floor:.1e}, tolerance {self.tolerance:g}.")
        return [table for table in (grids, self._tree()) if table.rows]

    def conclusions(self) -> list[str]:
        word = self.verdict.word.capitalize() + " (wrapped)" * self.wrapped
        lines = [f"{word}: {self.verdict.reason}.", *self.notes]
        if self.equivalent is False and not self.culprits:
            lines.append("No audited layer's error, over all its channels, exceeds the tolerance.")
        kinds: dict[tuple[str, ...], list[Layer]] = {}
        for layer in self.culprits:
            kinds.setdefault(tuple(cause.kind for cause in layer.causes), []).append(layer)
        for index, (first, *rest) in enumerate(kinds.values()):
            role = "Also at fault" if index else "Culprit"
            text = f"{role}: {first.title} ({first.kind}), error {first.own_error:.2g}."
            if first.own_error != first.local_error:
                text += " It arises in the module's own code, between its submodules."
            text += "".join(f" {cause.evidence} Remedy: {cause.remedy}" for cause in first.causes)
            if rest:
                names = ", ".join(layer.title for layer in rest[:_MAX_NAMED])
                more = f" and {len(rest) - _MAX_NAMED} more" * (len(rest) > _MAX_NAMED)
                text += f" Likewise: {names}{more}."
            lines.append(text)
        if worst := self.worst_case:
            lines.append(
                f"Worst case at {worst.resolution} points: ‖ε(c)‖/‖c‖ ≥ {worst.ratio:.3g}, "
                "a lower bound from gradient ascent."
            )
        return lines

    def _tree(self) -> Table:
        table = Table(["layer", "class", "local", "accumulated", "status"], title="Layers")
        layers = self.layers
        if len(layers) > _MAX_SHOWN_LAYERS:
            layers = [layer for layer in layers if layer.status != "clean" or not layer.depth]
            hidden = len(self.layers) - len(layers := layers[:_MAX_SHOWN_LAYERS])
            table.notes.append(
                f"{hidden} more layers, the clean ones first, are only in audit.json."
            )
        path: list[str] = []
        for layer in layers:
            parent = path[layer.depth - 1] if 0 < layer.depth <= len(path) else ""
            path[layer.depth :] = [layer.name]
            name = "  " * layer.depth + layer.title.removeprefix(f"{parent}.")
            errors = map(scientific, (layer.local_error, layer.accumulated_error))
            table.rows.append([name, layer.kind, *errors, layer.status])
        for note in dict.fromkeys(layer.note for layer in self.layers if layer.note):
            first, *rest = (layer.title for layer in self.layers if layer.note == note)
            table.notes.append(
                f"Not audited: {first}{f' and {len(rest)} more' * bool(rest)}; {note}."
            )
        return table

    def __rich_console__(self, console: Console, options: Any) -> RenderResult:
        for table in self.tables():
            yield from table.rendered()
        for line in self.conclusions():
            yield Text("\n" + printable(line))

    def __repr__(self) -> str:
        console = Console(file=io.StringIO(), width=100, force_jupyter=False, color_system=None)
        with console.capture() as captured:
            console.print(self)
        return "\n".join(line.rstrip() for line in captured.get().strip().splitlines())

    def _repr_html_(self) -> str:
        conclusions = (f"<p>{html.escape(line)}</p>" for line in self.conclusions())
        return "".join([*conclusions, *(table.html() for table in self.tables())])
