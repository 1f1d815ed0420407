"""The measures of an evaluation, and their verdict."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

TOLERANCE = 1e-5


@dataclass(frozen=True, kw_only=True)
class Measures:
    """One model on one frame. docs/concepts.md defines each measure; None is "not measured"."""

    resolution: int
    frame: str
    spans: bool
    eps_l2: float | None = None
    eps_l1: float | None = None
    out_of_band: float | None = None
    test_error: float | None = None
    test_error_varying: float | None = None  # relative to the part of the target that varies
    # On frames finer than the training frame: the test error's two parts, and a baseline.
    in_band_error: float | None = None
    in_band_error_varying: float | None = None
    beyond_band_error: float | None = None
    beyond_band_error_varying: float | None = None
    interpolation_error: float | None = None  # of the prediction on the training frame
    interpolation_error_varying: float | None = None
    shift_error: float | None = None
    shift_error_varying: float | None = None  # likewise
    target_aliasing: float | None = None
    eps_varying: float | None = None  # ε relative to the part of the output that varies
    round_off: float | None = None  # what round-off alone can make of eps_varying
    samples: int | None = None  # on which ε was measured
    shape: str
    is_training_frame: bool
    reason: str = ""  # why the model could not be measured here

    @property
    def is_judged(self) -> bool:
        """Whether this frame enters the verdict."""
        return self.spans and not self.is_training_frame

    def is_fault(self, tolerance: float) -> bool:
        """Whether ε exceeds both the `tolerance` and what round-off could cause."""
        return (self.eps_varying or 0) > max(tolerance, self.round_off or 0)


@dataclass(frozen=True)
class Verdict:
    equivalent: bool | None  # None where the measures do not decide it
    reason: str

    @property
    def word(self) -> str:
        return {True: "equivalent", False: "not equivalent", None: "no verdict"}[self.equivalent]


def verdict(measures: Iterable[Measures], tolerance: float = TOLERANCE) -> Verdict:
    """Judge ε on every spanning frame other than the training frame."""
    judged = [m for m in measures if m.is_judged]
    if not judged:
        return Verdict(None, "no other evaluated frame spans the training space")
    scores = [(m.eps_varying, m) for m in judged if m.eps_varying is not None]
    faults = [(eps, m) for eps, m in scores if m.is_fault(tolerance)]
    if faults:
        eps, worst = max(faults, key=lambda score: score[0])
        return Verdict(False, f"ε reaches {eps:.2g} of the output's variation at {worst.shape}")
    if failed := [m for m in judged if m.eps_varying is None]:
        return Verdict(None, f"not measured at {failed[0].shape}: {failed[0].reason}")
    if (largest := max(eps for eps, _ in scores)) > tolerance:
        return Verdict(None, f"ε is {largest:.2g}, which round-off or randomness could cause")
    return Verdict(True, f"ε is within {tolerance:g} on all {len(judged)} spanning frames")


def finite(value: float) -> float | None:
    """The value, or None in place of NaN and infinity."""
    return value if math.isfinite(value) else None
