"""The audit layer by layer (Def. 3.4 and Prop. 3.6)."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from renobench.aliasing import run_on
from renobench.diagnostics.body import Body
from renobench.diagnostics.bridges import Bridges, Gap, Unjudgeable
from renobench.diagnostics.causes import Cause, Probe, parity
from renobench.diagnostics.findings import Layer
from renobench.diagnostics.tracing import Call, Key, names_of, trace
from renobench.errors import one_line
from renobench.frames import Frame, change_frame

_ROUND_OFF_UNITS = 50  # A layer's error within this many roundings of its output is no fault.
_CONTAINERS = (nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)


@dataclass
class _Findings:
    """One call's errors on each frame."""

    local: dict[Frame, Gap] = field(default_factory=dict)
    own: dict[Frame, Gap] = field(default_factory=dict)
    accumulated: dict[Frame, Gap] = field(default_factory=dict)
    finest: tuple[Body, int] | None = None  # its body there, and the worst of that one's outputs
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
    calls = trace(model, lambda: run_on(runner, values.clone(), frame))
    findings = {key: _Findings() for key in calls}
    for other in sorted(others, key=lambda f: f.shape):
        _compare(runner, model, values, calls, Bridges(frame, other, len(values)), findings)

    floor = _ROUND_OFF_UNITS * torch.finfo(values.dtype).eps

    def exceeds(gaps: dict[Frame, Gap]) -> bool:
        return any(gap.of_varying > tolerance and gap.error > floor for gap in gaps.values())

    layers: dict[Key, Layer] = {}
    for key, call in calls.items():
        found = findings[key]
        parent = layers.get(call.parent.key) if call.parent else None
        # An error that an enclosing module removes again, as dealiasing does, is no fault.
        hidden = parent is not None and parent.shields
        is_clean = bool(found.local) and not exceeds(found.local)
        at_fault = not (hidden or is_clean) and exceeds(found.own or found.local)
        layer = layers[key] = Layer(
            name=key[0],
            call=key[1],
            kind=type(call.module).__name__,
            depth=parent.depth + 1 if parent else 0,
            local_error=_largest(found.local),
            own_error=_largest(found.own or (found.local if at_fault else {})),
            accumulated_error=_largest(found.accumulated),
            status=_status(found, at_fault, is_clean, hidden),
            note="" if found.local else found.obstacle,
            shields=hidden or is_clean,
        )
        _explain(layer, call, found, frame)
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
    twins = trace(model, lambda: run_on(runner, moved.clone(), other), _shape_only, accumulate)
    for key, call in calls.items():
        found = findings[key]
        try:
            if (twin := twins.get(key)) is None:
                raise Unjudgeable("it is not called on the other grids")
            ours, theirs = call.arguments.tensors, twin.arguments.tensors
            entries = bridges.between(ours, theirs)
            outputs = twin.repeat(map(lambda e, a, b: e.carry(a, b), entries, ours, theirs))
            found.local[other] = _worst(bridges, call.result.tensors, outputs)
            body = Body(call, twin, bridges)
            gaps = body.gaps() if call.children else None
            index = max(range(len(body.exits)), key=gaps.__getitem__) if gaps else 0
            found.own[other] = gaps[index] if gaps else found.local[other]
            found.finest = body, index
        except Unjudgeable as obstacle:
            found.obstacle = str(obstacle)
        except Exception as error:  # The module's code, run out of its context.
            found.obstacle = f"it fails when run alone ({one_line(error)})"


def _shape_only(tensor: Tensor) -> Tensor:
    return tensor.new_empty(()).expand(tensor.shape)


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


def _explain(layer: Layer, call: Call, found: _Findings, frame: Frame) -> None:
    """Give a layer at fault its causes, and an activation its spectrum."""
    at_fault = layer.status == "at fault"
    if at_fault and (cause := parity({f: gap.error for f, gap in found.own.items()}, frame)):
        layer.causes = [cause]
    bare = not call.children and next(call.module.parameters(), None) is None
    if found.finest and not layer.causes and (at_fault or bare):
        with suppress(Exception):  # A probe that the module cannot take shows nothing.
            probe = Probe(*found.finest)
            layer.causes = probe.causes() if at_fault else []
            if probe.is_activation():
                layer.spectrum = probe.spectrum().tolist()
    if at_fault and not layer.causes:
        layer.causes = [Cause("unknown", "None of the probes explains its error.")]


def _never_called(model: nn.Module, calls: dict[Key, Call]) -> list[Layer]:
    called = {call.module for call in calls.values()}
    return [
        Layer(
            name, 0, type(module).__name__, 1, "not audited", note="it is never called as a module"
        )
        for module, name in names_of(model).items()
        if module not in called and not (isinstance(module, _CONTAINERS) or [*module.children()])
    ]
