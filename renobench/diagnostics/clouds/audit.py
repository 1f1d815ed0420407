"""Does a model depend on the order of its points, their count or their density?"""

from collections.abc import Callable, Mapping, Sequence

import torch

from renobench.diagnostics.adapter import as_module
from renobench.diagnostics.arguments import require_tolerance
from renobench.diagnostics.clouds.bias import Experiments, dependences
from renobench.diagnostics.clouds.call import Call, Key, Undecided, read_call
from renobench.diagnostics.clouds.outputs import read_outputs
from renobench.diagnostics.clouds.result import CloudAudit, Dependence, Reading
from renobench.diagnostics.clouds.sampling import halvings
from renobench.diagnostics.tracing import left_alone
from renobench.diagnostics.waiting import progress_if_slow
from renobench.measures.results import TOLERANCE, Verdict
from renobench.measures.round_off import COARSE


def audit_cloud(
    model: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
    *,
    positions: Key,
    quadrature: Key | None = None,
    fixed: Key | Sequence[Key] | None = None,
    tolerance: float = TOLERANCE,
) -> CloudAudit:
    """Audit `model(*args, **kwargs)` on its point cloud. The model is left as it was.

    `positions` is the index or keyword of the points' coordinates, and `quadrature` that of their
    weights. Any other tensor with an axis as long as the cloud is resampled with it, except for
    query points: `fixed` names those, and by default the model is tried to find them.
    A change below `tolerance`, relative to the output's variation, is no dependence.
    """
    require_tolerance(tolerance)
    fixed = [fixed] if isinstance(fixed, int | str) else fixed
    with left_alone(as_module(model)), progress_if_slow("Audit") as advance:
        call = read_call(model, args, kwargs, positions, quadrature, fixed)
        try:
            found, round_off = _measure(call, tolerance, advance)
            verdict = _verdict(found, round_off)
        except Undecided as obstacle:
            found, round_off, verdict = [], None, Verdict(None, str(obstacle))
    readings = [Reading(a.name, a.shape, a.role, a.axis) for a in call.arguments]
    return CloudAudit(verdict, tolerance, call.count, readings, found, round_off)


def _measure(
    call: Call, tolerance: float, advance: Callable[[float], None]
) -> tuple[list[Dependence], float]:
    generator = torch.Generator().manual_seed(0)
    ways = halvings(call.coordinates, generator)
    outputs = read_outputs(call, ways[0], generator)
    permuted, varies = outputs.permuted(generator), outputs.round_off < 1
    floor = outputs.round_off.clamp(min=tolerance)
    experiments = Experiments(outputs, floor, permuted, generator, advance)
    order = Dependence("order", experiments.depends_on_order, float(permuted[varies].max()))
    return [*dependences(experiments, ways), order], float(outputs.round_off[varies].max())


def _verdict(found: list[Dependence], round_off: float) -> Verdict:
    if names := [d.name for d in found if d.found]:
        return Verdict(False, f"the output depends on the points' {', '.join(names)}")
    if names := [d.name for d in found if d.found is None]:
        return Verdict(
            None,
            f"splitting points hints at a dependence on their {' and '.join(names)}, which "
            "thinning cannot tell from noise. Give a finer cloud",
        )
    if round_off > COARSE:
        return Verdict(None, f"round-off is {round_off:.0%} of the output's variation. Use float64")
    return Verdict(True, "no lasting dependence on the points' order, count or density")
