"""What an audit found."""

from dataclasses import asdict, dataclass, field
from typing import Any

from torch import Tensor

from renobench.diagnostics import display
from renobench.measures.results import Measures, Verdict
from renobench.support.storage import FORMAT_VERSION
from renobench.support.tables import Table

_WRAP = "run the model on its own grid with renobench.wrap(model, grid) or cure=wrapper."
REMEDIES = {
    "pointwise": "Apply it on a grid of a fixed size m, about twice the training grid's, and "
    "project back: renobench.resample(f(renobench.resample(x, m)), x.shape[2:]).",
    "stencil": "Give it a reach in the domain and not in cells, as a spectral convolution has. "
    f"Or {_WRAP}",
    "padding": "Leave it out on periodic data. Else pad by a share of the domain that is a whole "
    f"number of cells on each grid that you use, or {_WRAP}",
    "resampling": "Change grids with an ideal filter, renobench.resample(x, shape), to a shape "
    f"that does not follow the input's. Or {_WRAP}",
    "fixed_grid": "Bring what is stored for each point to the input's grid with "
    f"renobench.resample, or {_WRAP} If this axis is not the grid's, give grid= or channels_last.",
    "scale": "Make sums into means, or weigh them by the cell size. Give both FFTs one `norm`, and "
    "count wavenumbers in the domain: fftfreq(n, 1 / n).",
    "parity": "Check the indexing around the FFT: ifftshift, not fftshift, undoes fftshift on odd "
    "sizes, and irfft must be told the size.",
    "nyquist": "Train on an odd grid, or remove that mode before this line. With m points in "
    "training: renobench.resample(renobench.resample(x, m - 1), x.shape[2:]).",
    "position": "Use functions that every grid holds, such as sin(2πj/n) and cos(2πj/n) on a "
    "periodic one, in place of a ramp. A periodic problem needs no coordinates.",
    "boundary": f"Use a transform that fits the frame, such as cosines. Or {_WRAP}",
    "unknown": f"Look for a use of the grid's size in this line and those that feed it. Or {_WRAP}",
}


@dataclass(frozen=True)
class Cause:
    kind: str  # a key of REMEDIES
    evidence: str

    @property
    def remedy(self) -> str:
        return REMEDIES[self.kind]


@dataclass(frozen=True, kw_only=True)
class Finding:
    """One operation of one source line, however often the model reaches it."""

    file: str
    line: int
    code: str  # The text of the line.
    module: str  # The module in which its error is largest.
    kind: str  # That module's class.
    operation: str
    cause: str  # A key of REMEDIES.
    evidence: str
    error: float | None = None  # Its largest local error. None for a line that raises.
    effect: float | None = None  # The ε that it causes alone, relative to the output's variation.
    count: int = 1  # How often it is at fault in one forward pass.

    @property
    def remedy(self) -> str:
        return REMEDIES[self.cause]


@dataclass
class Layer:
    """One call of one module. Its errors are the largest over the grids that were traced."""

    name: str
    call: int  # 0 for the module's first call
    kind: str
    depth: int
    # "clean"; "at fault"; "inherited" from a submodule; "removed later", before the output;
    # or "not audited", with the reason in `note`.
    status: str
    local_error: float | None = None  # with the same input function on both grids
    own_error: float | None = None  # the largest of its operations outside its submodules
    accumulated_error: float | None = None  # in its output, as the whole model runs
    note: str = ""
    causes: list[Cause] = field(default_factory=list)
    spectrum: list[float] | None = None  # of an activation's output, for a bandlimited input

    @property
    def title(self) -> str:
        return f"{self.name} (call {self.call + 1})" if self.call else self.name

    def to_dict(self) -> dict[str, Any]:
        return vars(self) | {"causes": [asdict(c) | {"remedy": c.remedy} for c in self.causes]}


@dataclass(frozen=True)
class WorstCase:
    ratio: float  # ‖ε(c)‖/‖c‖: a lower bound on the largest there is
    resolution: int
    input: Tensor  # c, as (1, channel, *grid)


@dataclass(frozen=True, repr=False, kw_only=True)
class Audit(display.Printable):
    """The result of `renobench.audit`. It prints in a terminal and in a notebook."""

    verdict: Verdict
    tolerance: float
    frame: str
    bandlimit: int
    wrapped: bool  # Whether the model runs through eq. 3.6.
    arguments: dict[str, str]  # How each argument was read, by its index or keyword.
    measures: list[Measures] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)  # The largest effect first.
    layers: list[Layer] = field(default_factory=list)
    spectra: dict[int, list[float]] = field(default_factory=dict)  # of the output, by resolution
    worst_case: WorstCase | None = None
    notes: tuple[str, ...] = ()

    @property
    def equivalent(self) -> bool | None:
        """None if the audit could not decide; `verdict.reason` then says why."""
        return self.verdict.equivalent

    @property
    def eps(self) -> dict[int, float | None]:
        """`eps_l2` by resolution."""
        return {measures.resolution: measures.eps_l2 for measures in self.measures}

    @property
    def culprit(self) -> str | None:
        """The name of the module of the first finding."""
        return self.findings[0].module if self.findings else None

    @property
    def culprits(self) -> list[Layer]:
        """The calls at fault: the culprit's first, and then by their own errors."""
        found = [layer for layer in self.layers if layer.causes]
        return sorted(found, key=lambda f: (f.name != self.culprit, -(f.own_error or 0)))

    def to_dict(self) -> dict[str, Any]:
        """The content of audit.json."""
        worst = self.worst_case
        return {
            "format_version": FORMAT_VERSION,
            "equivalent": self.equivalent,
            "reason": self.verdict.reason,
            "culprit": self.culprit,
            "findings": [asdict(found) | {"remedy": found.remedy} for found in self.findings],
            "arguments": self.arguments,
            "wrapped": self.wrapped,
            "tolerance": self.tolerance,
            "frame": self.frame,
            "eps": {str(resolution): eps for resolution, eps in self.eps.items()},
            "measures": [asdict(measures) for measures in self.measures],
            "layers": [layer.to_dict() for layer in self.layers],
            "worst_case": worst and {"lower_bound": worst.ratio, "resolution": worst.resolution},
            "spectra": {str(resolution): values for resolution, values in self.spectra.items()},
        }

    def paragraphs(self) -> list[display.Paragraph]:
        return display.paragraphs(self)

    def tables(self) -> list[Table]:
        return display.tables(self)
