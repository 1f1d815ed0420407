"""Why a module depends on its grid, as far as probing its behaviour shows."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass

from renobench.diagnostics.body import Body
from renobench.diagnostics.bridges import Bridge, Gap
from renobench.diagnostics.probe import Probe

_WRAP = "or wrap the model (renobench.wrap, cure=wrapper)."
REMEDIES = {
    "parity": "Check the indexing around the FFT: ifftshift, not fftshift, undoes fftshift on odd "
    "sizes, and irfft must be told the size.",
    "nyquist": "Train on an odd grid, or remove that mode before this layer.",
    "scale": "Make sums into means, or weigh them by the cell size; use one `norm` for both FFTs.",
    "stencil": "Give kernels, pooling and padding a size in the domain, not in cells, as a "
    f"spectral convolution has; {_WRAP}",
    "position": "Take coordinates from the frame (j/n on a periodic grid) and keep them smooth; "
    "a periodic problem needs none.",
    "boundary": f"Use a transform that fits the frame, such as cosines; {_WRAP}",
    "pointwise": "Apply it on a fixed finer grid and project back, as model=fno_alias_free does; "
    + _WRAP,
    "unknown": f"Look for a use of the grid's size in its code; {_WRAP}",
}

_MAX_PROBED_OUTPUTS = 8
Evidence = Sequence[tuple[Body, list[Gap]]]  # A call's body on each grid, with its outputs' errors.


@dataclass(frozen=True)
class Cause:
    kind: str  # a key of REMEDIES
    evidence: str

    @property
    def remedy(self) -> str:
        return REMEDIES[self.kind]


def explain(
    evidence: Evidence, is_fault: Callable[[Gap], bool] | None
) -> tuple[list[Cause], list[float] | None]:
    """The causes of the errors that are faults, and the spectrum of any activation in the body."""
    causes: dict[str, Cause] = {}
    spectrum = None
    if is_fault and (cause := _parity(evidence)):
        return [cause], None
    if evidence:
        body, gaps = max(evidence, key=lambda pair: _grid_of(pair[0]).other.shape)
        outputs = sorted(range(len(gaps)), key=gaps.__getitem__, reverse=True)
        faults = [index for index in outputs if is_fault and is_fault(gaps[index])]
        for index in faults[:_MAX_PROBED_OUTPUTS] or outputs[:1]:
            with suppress(Exception):  # A probe that the module cannot take shows nothing.
                probe = Probe(body, index)
                if spectrum is None and probe.is_activation():
                    spectrum = probe.spectrum().tolist()
                for cause in _causes(probe) if is_fault else []:
                    causes.setdefault(cause.kind, cause)
    unknown = [Cause("unknown", "None of the probes explains its error.")] * bool(is_fault)
    return list(causes.values()) or unknown, spectrum


def _grid_of(body: Body) -> Bridge:
    """The module's own grid, which in a U-Net is not the model's."""
    bridges = [*body.entries, *body.exits]
    return next((bridge for bridge in bridges if bridge.axes), bridges[0])


def _parity(evidence: Evidence) -> Cause | None:
    """Whether the error is large on grids of one parity alone."""
    same: dict[int, float] = {}
    other: dict[int, float] = {}
    for body, gaps in evidence:
        if (grid := _grid_of(body)).axes:
            start, size = grid.frame.resolution, grid.other.resolution
            (other if (size - start) % 2 else same)[size] = max(gaps).error
    if not (same and other):
        return None
    # Other errors grow with the resolution, so a fall on a finer grid says much more than a rise.
    least, most = min(other.values()), max(same.values())
    if least <= (2.5 if min(other) < max(same) else 1000) * most:
        return None
    bad, good = ("even", "odd") if start % 2 else ("odd", "even")
    return Cause(
        "parity",
        f"It follows the grid's parity: from {start} points, the error is "
        f"{least:.2g} or more on {bad} grids and at most {most:.1e} on {good} ones.",
    )


def _causes(probe: Probe) -> list[Cause]:
    if probe.needs_nyquist():
        text = (
            "It weighs the Nyquist mode of an even grid differently; without that mode it is clean."
        )
        return [Cause("nyquist", text)]
    if scale := _scale(probe):
        return [scale]
    if probe.is_activation():
        return [Cause("pointwise", "It is a pointwise nonlinearity, whose high modes fold back.")]
    found = [cause for cause in [_spatial(probe) if probe.exit.axes else None] if cause]
    if probe.is_nonlinear():
        found.append(Cause("pointwise", "It is nonlinear, so it makes high modes that fold back."))
    return found


def _scale(probe: Probe) -> Cause | None:
    grid, factor = _grid_of(probe.body), probe.factor()
    if not (grid.axes and factor and factor > 0):
        return None
    before, after = grid.frame.resolution, grid.other.resolution
    if not 0.05 < abs(power := math.log(factor) / math.log(after / before)) < 4.5:
        return None
    return Cause(
        "scale",
        f"Its scale depends on the number of points: the output is {factor:.3g} times as "
        f"large on {after} points as on {before}, which is like n^{power:.2g}.",
    )


def _spatial(probe: Probe) -> Cause | None:
    """A cause that shows in where the response to one input point lies."""
    here, there, in_place = probe.reaches()
    frame, other = probe.exit.frame, probe.exit.other
    is_local = there < 0.7 * other.resolution
    if not probe.keeps_grid:
        if here and is_local:
            sizes = f"{_grid_of(probe.body).frame.resolution} points to {frame.resolution}"
            return Cause("stencil", f"It pools, strides or pads in whole cells, from {sizes}.")
        return None
    if here and is_local and there <= here and not in_place:
        return Cause(
            "stencil",
            "It is a stencil or padding fixed in cells: one input point reaches "
            f"{here} output cell{'s' * (here > 1)} across, however fine the grid.",
        )
    if not (frame.periodic or is_local):
        text = "It joins distant points as if the grid were periodic or padded, which it is not."
        return Cause("boundary", text)
    if probe.commutes_with_rolls():
        return None
    return Cause("position", "It depends on position: a moved input does not just move the output.")
