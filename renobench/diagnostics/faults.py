"""The steps that bring in an error, once those that undo each other are taken together."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from renobench.diagnostics import names, probes
from renobench.diagnostics.causes import Blame, Explainer
from renobench.diagnostics.findings import Cause
from renobench.diagnostics.steps import Gap, Pair, Step, unless_it_fails, with_detours
from renobench.diagnostics.tape import Operation, Value
from renobench.measures.norms import norms

_LOOK_BACK, _LOOK_AHEAD = 16, 8  # In fields, for the operations that balance a scale.


@dataclass(frozen=True)
class Grids:
    """The pairs of tapes that an audit compares."""

    reported: Sequence[Pair]  # Their errors are the ones that count.
    finer: Pair  # About twice as fine. It and the others tell the causes apart.
    all: Sequence[Pair]


@dataclass(frozen=True)
class Fault:
    step: Step
    pair: Pair  # The one on which its error is largest.
    gap: Gap
    blame: Blame
    undone_by: Fault | None = None  # The crop that belongs to a padding.

    def detours(self) -> list[Operation]:
        steps = [self.step, self.undone_by.step] if self.undone_by else [self.step]
        return [self.pair.detour(step) for step in steps if step.end in self.pair.fields]


def gaps_of(step: Step, pairs: Sequence[Pair]) -> dict[Pair, Gap]:
    gaps = {}
    for pair in pairs:
        if step.end in pair.fields:
            with unless_it_fails():
                gaps[pair] = pair.gap(step)
    return gaps


def is_error(gap: Gap, value: Value, tolerance: float) -> bool:
    return gap.varying > tolerance and gap.error > probes.round_off_of(value)


def find_faults(
    gaps: Mapping[Value, Mapping[Pair, Gap]], grids: Grids, tolerance: float
) -> list[Fault]:
    """The faults among the smallest steps, whose `gaps` are given in the order of the tape."""
    explainer = Explainer(grids.finer, tolerance)

    def fault_of(step: Step, found: Mapping[Pair, Gap]) -> Fault | None:
        pair = max((p for p in grids.reported if p in found), key=found.__getitem__, default=None)
        # Several errors below the tolerance may add up to more.
        if pair is None or not is_error(found[pair], step.end, tolerance / 10):
            return None
        return Fault(step, pair, found[pair], explainer.explain(step, found))

    faults = {v: fault for v, found in gaps.items() if (fault := fault_of(Step.to(v), found))}
    merged: list[Step] = []
    inside: set[Operation] = set()
    # Scales may be nested like brackets, so those that are left get another round.
    left = faults
    while steps := _merged_steps(left, [*gaps], grids.finer, tolerance):
        merged += steps
        inside.update(operation for step in steps for operation in grids.finer.operations(step))
        left = {
            end: fault
            for end, fault in left.items()
            if fault.blame.cause.kind == "scale" and end.source not in inside
        }
    ends = {step.end for step in merged}
    kept = [f for end, f in faults.items() if _gets_out(end, inside, ends)]
    for step in merged:
        if fault := fault_of(step, gaps_of(step, grids.all)):
            kept.append(_as_difference(fault, grids))
    return _with_crops(sorted(kept, key=lambda fault: fault.step.end.index), grids.finer)


def _merged_steps(
    faults: Mapping[Value, Fault], fields: list[Value], pair: Pair, tolerance: float
) -> list[Step]:
    """Steps of several operations within which an error is undone, or nearly so."""
    found: dict[Step, None] = {}
    for place, value in enumerate(fields):
        if fault := faults.get(value):
            before = [
                v for v in reversed(fields[max(place - _LOOK_BACK, 0) : place]) if v in faults
            ]
            if fault.blame.cause.kind == "scale":
                steps = _around(value, before, fields[place : place + _LOOK_AHEAD], faults, pair)
                step = next((step for step in steps if _balances(step, fault, pair)), None)
            else:
                step = _undoing(fault, [faults[v] for v in before[:2]], pair, tolerance)
            found |= {step: None} if step else {}

    def members(step: Step) -> set[Value]:
        return {value for op in pair.operations(step) for value in op.outputs if value in faults}

    def looseness(step: Step) -> tuple[bool, int]:
        inside = {*pair.operations(step)}
        return any(
            _gets_out(v, inside, {step.end}) for v in members(step)
        ), step.end.index - step.start

    # Each scale is balanced once, within the tightest step. Differences may share their stencils.
    merged: list[Step] = []
    balanced: set[Value] = set()
    for step in sorted(found, key=looseness):
        scales = {value for value in members(step) if faults[value].blame.cause.kind == "scale"}
        if not scales & balanced:
            merged.append(step)
            balanced |= scales
    return merged


def _around(
    value: Value, before: list[Value], after: list[Value], faults: Mapping[Value, Fault], pair: Pair
) -> Iterator[Step]:
    """The steps that hold `value` and another fault, the shortest first."""
    spans = [(first, end) for first in [value, *before] for end in after]
    for first, end in sorted(spans, key=lambda span: span[1].index - span[0].index):
        # From the first one's input on, so that a difference has all its terms.
        step = Step(end, min((v.index + 1 for v in pair.inputs(Step.to(first))), default=0))
        made = {output for operation in pair.operations(step) for output in operation.outputs}
        if {first, value} <= made and len(made & faults.keys()) > 1:
            yield step


def _balances(step: Step, scaling: Fault, pair: Pair) -> bool:
    """Whether the rest of `step` makes up for a scale, as a difference does for a factor n."""
    supply, field = probes.smooth(pair), pair.fields[step.end]
    with unless_it_fails():
        output = pair.here(step, supply)
        detour = pair.detour(scaling.step)
        [scaled] = with_detours(pair.operations(step), [detour], [step.end], supply)
        together = field.difference(output, pair.there(step, supply))
        return bool(norms(together, start=0) < 0.3 * norms(scaled - output, start=0))
    return False


def _undoing(fault: Fault, earlier: list[Fault], pair: Pair, tolerance: float) -> Step | None:
    """A clean step in which `fault` undoes one of its own kind, as a roll back does."""
    kind, operation = fault.blame.cause.kind, fault.blame.operation
    if kind in ("pointwise", "nyquist") or names.has_window(operation):
        return None
    for other in earlier:
        step = Step(fault.step.end, other.step.start)
        if other.blame.cause.kind == kind and other.step.end.source in pair.operations(step):
            gaps = gaps_of(step, [fault.pair]).values()
            if gaps and not is_error(max(gaps), step.end, tolerance / 10):
                return step
    return None


def _gets_out(value: Value, inside: set[Operation], ends: set[Value]) -> bool:
    """Whether anything reads `value`, or what is made of it, other than through the `ends`."""
    waiting, seen = [value], {value}
    while waiting:
        if (value := waiting.pop()) in ends:
            continue
        if value.source not in inside:
            return True
        made = {output for reader in value.readers for output in reader.outputs} - seen
        seen |= made
        waiting += made
    return False


def _as_difference(fault: Fault, grids: Grids) -> Fault:
    """A stencil that balances a scale is a finite difference, which has an order of accuracy."""
    if fault.blame.cause.kind != "stencil":
        return fault
    text = "It is a finite difference with the right scale."
    near = min(grids.all, key=lambda pair: pair.other.frame.resolution)
    if near is not grids.finer:
        with unless_it_fails():
            order = probes.order_of_accuracy(near, grids.finer, fault.step)
            text += f" On a smooth input, its error falls with the cell size at order {order}."
    return replace(fault, blame=fault.blame._replace(cause=Cause("stencil", text)))


def _with_crops(faults: list[Fault], pair: Pair) -> list[Fault]:
    """A padding and the crop that restores its grid are one fault: their errors mostly cancel."""
    result: list[Fault] = []
    waiting: dict[object, int] = {}  # The places of the paddings, by the grids that they leave.
    for fault in faults:
        if fault.blame.cause.kind == "padding":
            grids = [pair.fields[value].frames for value in pair.inputs(fault.step)]
            if (place := waiting.pop(pair.fields[fault.step.end].frames, None)) is not None:
                result[place] = replace(result[place], undone_by=fault)
                continue
            waiting[next(filter(None, grids), None)] = len(result)
        result.append(fault)
    return result
