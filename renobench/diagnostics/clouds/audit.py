"""Does a model depend on the order of its points, their count or their density?"""

import copy
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from numbers import Real

import torch
from torch import nn

from renobench.diagnostics.clouds.bias import Experiments, dependences
from renobench.diagnostics.clouds.call import Call, Key, Undecided, read_call
from renobench.diagnostics.clouds.outputs import read_outputs
from renobench.diagnostics.clouds.result import CloudAudit, Dependence, Reading
from renobench.diagnostics.clouds.sampling import halvings
from renobench.measures.precision import evaluating, tensors_of
from renobench.measures.results import TOLERANCE, Verdict
from renobench.support.errors import UserError

_COARSE = 0.05  # Round-off above this share of an output's variation could hide a dependence.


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
    if not callable(model):
        raise UserError(f"The model must be a module or a function, not a {type(model).__name__}.")
    if not (isinstance(tolerance, Real) and 0 < tolerance < math.inf):
        raise UserError(f"The tolerance must be a positive number, such as 1e-5, not {tolerance}.")
    fixed = [fixed] if isinstance(fixed, int | str) else fixed
    with _left_alone(model):
        call = read_call(model, args, kwargs, positions, quadrature, fixed)
        try:
            found, round_off = _measure(call, tolerance)
            verdict = _verdict(found, round_off)
        except Undecided as obstacle:
            found, round_off, verdict = [], None, Verdict(None, str(obstacle))
    readings = [Reading(a.name, a.shape, a.role, a.axis) for a in call.arguments]
    return CloudAudit(verdict, tolerance, call.count, readings, found, round_off)


def _measure(call: Call, tolerance: float) -> tuple[list[Dependence], float]:
    generator = torch.Generator().manual_seed(0)
    ways = halvings(call.coordinates, generator)
    outputs = read_outputs(call, ways[0], generator)
    permuted, varies = outputs.permuted(generator), outputs.round_off < 1
    experiments = Experiments(outputs, outputs.round_off.clamp(min=tolerance), permuted, generator)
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
    if round_off > _COARSE:
        return Verdict(None, f"round-off is {round_off:.0%} of the output's variation. Use float64")
    return Verdict(True, "no lasting dependence on the points' order, count or density")


@contextmanager
def _left_alone(model: Callable[..., object]) -> Iterator[None]:
    """Evaluate every module that is called, also by a function, and then restore its state."""
    seen: set[nn.Module] = set()

    def enter(top: nn.Module, *_: object) -> None:
        if top in seen:
            return
        if any(map(nn.parameter.is_lazy, tensors_of(top))):
            raise UserError("The model has lazy layers that are not set up. Call it once first.")
        for module in set(top.modules()) - seen:
            seen.add(module)
            if not isinstance(module, torch.jit.ScriptModule):
                state = {k: copy.copy(v) if type(v) is dict else v for k, v in vars(module).items()}
                stack.callback(vars(module).update, state)
                stack.callback(vars(module).clear)
                module._buffers.update(
                    {k: b.clone() for k, b in module.named_buffers(recurse=False)}
                )
        stack.enter_context(evaluating(top))

    gpus = range(torch.cuda.device_count()) if torch.cuda.is_initialized() else ()
    with (
        torch.random.fork_rng(gpus),
        torch.compiler.set_stance("force_eager"),
        ExitStack() as stack,
    ):
        owner = getattr(model, "__self__", model)
        enter(owner if isinstance(owner, nn.Module) else nn.Module())
        stack.enter_context(nn.modules.module.register_module_forward_pre_hook(enter))
        yield
