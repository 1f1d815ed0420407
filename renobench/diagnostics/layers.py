"""The audit layer by layer (Def. 3.4 and Prop. 3.6)."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from renobench.diagnostics.body import Body
from renobench.diagnostics.bridges import Bridges, Gap, Unjudgeable
from renobench.diagnostics.causes import explain
from renobench.diagnostics.findings import Layer
from renobench.diagnostics.influence import gains
from renobench.diagnostics.tracing import Call, Key, names_of, shape_only, trace
from renobench.frames import Frame, change_frame
from renobench.measures.batch import Batch, run_on
from renobench.measures.wrapper import Wrapped
from renobench.support.errors import one_line

_ROUND_OFF_UNITS = 50  # A layer's error within this many roundings of its output is no fault.
_CONTAINERS = (nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)


@dataclass
class _Findings:
    """One call's errors on each frame."""

    local: dict[Frame, Gap] = field(default_factory=dict)
    own: dict[Frame, Gap] = field(default_factory=dict)
    accumulated: dict[Frame, Gap] = field(default_factory=dict)
    bodies: dict[Frame, tuple[Body, list[Gap]]] = field(default_factory=dict)  # and their errors
    obstacle: str = "no finer grid could be run"


def audit_layers(
    runner: nn.Module,
    model: nn.Module,
    values: Tensor,
    frame: Frame,
    others: Sequence[Frame],
    tolerance: float,
) -> list[Layer]:
    """A layer for each call to a module of `model` as `runner` runs it, and for each idle one."""
    calls = trace(model, lambda: run_on(runner, Batch(values, frame)))
    findings, for_causes = ({key: _Findings() for key in calls} for _ in range(2))
    for other in others:
        _compare(runner, model, values, calls, Bridges(frame, other, len(values)), findings)
    # To tell causes apart it takes both parities and a much finer grid, whatever was asked for.
    n = frame.resolution
    for other in {frame.at(n + 1), frame.at(n + 2), frame.at(2 * n)} - {*others} if others else ():
        with suppress(Exception):  # The model need not run there.
            _compare(runner, model, values, calls, Bridges(frame, other, len(values)), for_causes)
    influence = gains(runner, model, values, frame)
    results = (tensor for call in calls.values() for tensor in [values, *call.result.tensors])
    floor = _ROUND_OFF_UNITS * max(torch.finfo(tensor.dtype).eps for tensor in results)

    def exceeds(*gaps: Gap) -> bool:
        return any(gap.of_varying > tolerance and gap.error > floor for gap in gaps)

    layers: dict[Key, Layer] = {}
    wrapped = {m for w in model.modules() if isinstance(w, Wrapped) for m in w.model.modules()}
    for key, call in calls.items():
        found = findings[key]
        if call.module in wrapped:
            found = _Findings(obstacle="the wrapper runs it on one grid only")
        parent = layers.get(call.parent.key) if call.parent else None
        # An error that an enclosing module removes again, as dealiasing does, is no fault.
        hidden = parent is not None and parent.shields
        is_clean = bool(found.local) and not exceeds(*found.local.values())
        own = found.own or found.local
        at_fault = not (hidden or is_clean) and exceeds(*own.values())
        layer = layers[key] = Layer(
            name=key[0],
            call=key[1],
            kind=type(call.module).__name__,
            depth=parent.depth + 1 if parent else 0,
            local_error=_largest(found.local),
            own_error=_largest(own if at_fault else found.own),
            accumulated_error=_largest(found.accumulated),
            status=_status(found, at_fault, is_clean, hidden),
            note="" if found.local else found.obstacle,
            shields=hidden or is_clean,
            gain=influence.get(key, 1.0),
        )
        bodies = found.bodies | for_causes[key].bodies if found.bodies else {}
        if at_fault:
            layer.causes, layer.spectrum = explain(list(bodies.values()), exceeds)
        elif bodies and not call.children and not [*call.module.parameters()]:
            layer.spectrum = explain(list(bodies.values()), None)[1]
    return [*layers.values(), *_never_called(model, calls)]


def _compare(
    runner: nn.Module,
    model: nn.Module,
    values: Tensor,
    calls: dict[Key, Call],
    bridges: Bridges,
    findings: dict[Key, _Findings],
) -> None:
    """Add to `findings` the errors of every call on one other frame."""
    other = bridges.other

    def accumulate(twin: Call, outputs: list[Tensor]) -> None:
        with suppress(Unjudgeable, KeyError):
            call = calls[twin.key]
            with suppress(Unjudgeable):  # Meeting the arguments' grid helps to know it flattened.
                bridges.between(call.arguments.tensors, twin.arguments.tensors)
            findings[twin.key].accumulated[other] = _worst(bridges, call.result.tensors, outputs)

    moved = change_frame(values, bridges.frame, other)
    twins = trace(model, lambda: run_on(runner, Batch(moved, other)), shape_only, accumulate)
    for key, call in calls.items():
        found = findings[key]
        try:
            if (twin := twins.get(key)) is None:
                raise Unjudgeable("it is not called on the other grids")
            ours, theirs = call.arguments.tensors, twin.arguments.tensors
            entries = bridges.between(ours, theirs)
            outputs = twin.repeat(
                map(lambda e, a, b: e.carry(a, b), entries, ours, theirs, strict=True)
            )
            found.local[other] = _worst(bridges, call.result.tensors, outputs)
            body = Body(call, twin, bridges)
            gaps = body.gaps() if call.children else [found.local[other]]
            found.own[other], found.bodies[other] = max(gaps), (body, gaps)
        except Unjudgeable as obstacle:
            found.obstacle = str(obstacle)
        except Exception as error:  # The module's code, run out of its context.
            found.obstacle = f"it fails when run alone ({one_line(error)})"


def _worst(bridges: Bridges, tensors: list[Tensor], twins: list[Tensor]) -> Gap:
    if not tensors:
        raise Unjudgeable("it returns no tensor of real numbers")
    triples = zip(bridges.between(tensors, twins), tensors, twins, strict=True)
    return max(bridge.gap(tensor, twin) for bridge, tensor, twin in triples)


def _largest(gaps: dict[Frame, Gap]) -> float | None:
    return max((gap.error for gap in gaps.values()), default=None)


def _status(found: _Findings, at_fault: bool, is_clean: bool, hidden: bool) -> str:
    if not found.local:
        return "not audited"
    if at_fault or is_clean:
        return "at fault" if at_fault else "clean"
    return "removed later" if hidden else "inherited"


def _never_called(model: nn.Module, calls: dict[Key, Call]) -> list[Layer]:
    called = {call.module for call in calls.values()}
    return [
        Layer(
            name,
            0,
            type(module).__name__,
            1,
            "not audited",
            note="it is never called as a module",
        )
        for module, name in names_of(model).items()
        if module not in called and not (isinstance(module, _CONTAINERS) or [*module.children()])
    ]
