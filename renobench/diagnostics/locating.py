"""From a model's tapes to its findings: the lines whose errors reach the output."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from torch import Tensor

from renobench.diagnostics import names
from renobench.diagnostics.adapter import Adapter
from renobench.diagnostics.causes import Blame
from renobench.diagnostics.faults import Fault, Grids, find_faults, gaps_of, is_error
from renobench.diagnostics.fields import activation_fields, fields_on, find_fields
from renobench.diagnostics.findings import Cause, Finding, Layer
from renobench.diagnostics.layers import Layers
from renobench.diagnostics.recording import Failure, record, record_all
from renobench.diagnostics.steps import Pair, Step, unless_it_fails, with_detours
from renobench.diagnostics.tape import Tape, stored, upstream
from renobench.frames import Frame, change_frame
from renobench.measures.norms import norms
from renobench.measures.round_off import Levels


@dataclass(frozen=True)
class Search:
    """What the measures of the whole model say about where to look."""

    reported: Sequence[Frame]  # The frames whose errors count.
    others: Sequence[Frame]  # Frames that help to tell the causes apart.
    is_faulty: bool
    sizes: Levels  # Of the output.
    tolerance: float


@dataclass(frozen=True)
class Located:
    findings: list[Finding]
    layers: list[Layer]
    failures: list[Failure]  # On the frames where the model raises.
    is_tied: bool  # Whether it runs on no grid that is much finer than its own.


def locate(
    adapter: Adapter, values: Tensor, search: Search, advance: Callable[[float], None]
) -> Located:
    """Compare each operation of the model between grids, for the inputs `values`."""
    tape, tolerance = record_all(adapter, values, adapter.arguments.frame), search.tolerance
    grids, failures = _grids(adapter, values, tape, search)
    is_tied, fields = grids.finer.other is tape, grids.finer.fields
    advance(0.2)
    ends = [v for op in upstream(tape.outputs) for v in op.outputs if v in fields]
    ends = [v for v in ends if not is_tied or v.source.name in names.ACTIVATIONS]
    gaps = {}
    for end in ends:
        gaps[end] = gaps_of(Step.to(end), grids.all)
        advance(0.4 / len(ends))
    largest = {
        end: max(found[pair] for pair in grids.reported if pair in found)
        for end, found in gaps.items()
        if found.keys() & {*grids.reported}
    }
    layers = Layers(adapter.model, grids, largest, tolerance)
    advance(0.2)
    lines: dict[object, list[Fault]] = defaultdict(list)
    if search.is_faulty or is_tied:
        for fault in find_faults(gaps, grids, tolerance):
            operation, cause = fault.blame
            if not layers.is_removed(fault):
                lines[operation.key.line, operation.name, cause.kind].append(fault)
    effects = []
    for faults in lines.values():
        effects.append((_effect(adapter, tape, faults, search.sizes), faults))
        advance(0.2 / len(lines))
    ranked = _that_matter(effects, tolerance)
    if search.is_faulty and not (ranked or is_tied):
        ranked = _first_difference(layers, grids, tolerance)
    findings = [_finding(faults, effect, layers) for effect, faults in ranked]
    table = layers.table([fault for _, faults in ranked for fault in faults])
    return Located(findings, table, failures, is_tied)


def _grids(
    adapter: Adapter, values: Tensor, tape: Tape, search: Search
) -> tuple[Grids, list[Failure]]:
    frame, tapes, failures = tape.frame, {}, []
    untraced = {op.key._replace(from_input=False) for op in tape.operations if op.is_untraced}
    for other in dict.fromkeys([*search.reported, *search.others]):
        moved = change_frame(values, frame, other)
        try:
            tapes[other] = record(adapter, moved, other, keep=False, untraced=untraced)
        except Failure as failure:
            failures.append(failure)
    finer = [other for other in tapes if other.resolution >= 1.25 * frame.resolution]
    if not finer:
        alone = Pair(tape, tape, activation_fields(tape, adapter.arguments.channels_last))
        return Grids([alone], alone, [alone]), failures
    reference = min(finer, key=lambda other: abs(other.resolution - 2 * frame.resolution))
    found = find_fields(tape, tapes[reference])
    pairs = {f: Pair(tape, other, fields_on(tape, other, found)) for f, other in tapes.items()}
    reported = [pair for other, pair in pairs.items() if other in search.reported]
    return Grids(reported or [pairs[reference]], pairs[reference], [*pairs.values()]), failures


def _effect(adapter: Adapter, tape: Tape, faults: list[Fault], sizes: Levels) -> float | None:
    """The output's change, as ε counts it, when only these steps run on the other grid."""
    with unless_it_fails():
        detours = [detour for fault in faults for detour in fault.detours()]
        changed = with_detours(upstream(tape.outputs), detours, tape.outputs)
        before, after = (
            adapter.packed(tensors, tape.frame, tape.samples)
            for tensors in ([*map(stored, tape.outputs)], changed)
        )
        return sizes.largest_share(norms(after - before, start=2).sum(0))
    return None


def _that_matter(
    effects: list[tuple[float | None, list[Fault]]], tolerance: float
) -> list[tuple[float | None, list[Fault]]]:
    """The lines with an effect, the largest first.

    An error within the tolerance counts only if it is among the largest reasons for the verdict,
    as where a large constant hides it.
    """
    largest = max((effect or 0 for effect, _ in effects), default=0)
    kept = []
    for effect, faults in effects:
        clear = [fault for fault in faults if fault.gap.error > tolerance]
        if clear and (effect is None or effect > tolerance):
            kept.append((effect, clear))
        elif effect and effect > 0.3 * largest:
            kept.append((effect, faults))
    return sorted(kept, key=lambda line: line[0] or 0, reverse=True)


def _first_difference(
    layers: Layers, grids: Grids, tolerance: float
) -> list[tuple[float | None, list[Fault]]]:
    """Where the grids first disagree, if no step by itself explains that they do."""
    for pair in grids.reported:
        with unless_it_fails():
            for end, gap in pair.gaps([*layers.gaps.keys() & pair.fields.keys()], 0).items():
                if is_error(gap, end, tolerance):
                    text = "The grids first disagree here, though no operation does by itself."
                    blame = Blame(end.source, Cause("unknown", text))
                    return [(None, [Fault(Step(end, 0), pair, gap, blame)])]
    return []


def _finding(faults: list[Fault], effect: float | None, layers: Layers) -> Finding:
    worst = max(faults, key=lambda fault: fault.gap)
    (operation, cause), owner = worst.blame, layers.owner(worst)
    return Finding(
        file=operation.key.line.file,
        line=operation.key.line.number,
        code=operation.key.line.code(),
        module=owner.name,
        kind=owner.kind,
        operation=operation.name,
        cause=cause.kind,
        evidence=cause.evidence,
        error=worst.gap.error,
        effect=effect,
        count=len(faults),
    )


def fixed_grid(failure: Failure) -> Finding:
    return Finding(
        file=failure.line.file,
        line=failure.line.number,
        code=failure.line.code(),
        module=failure.call.name,
        kind=failure.call.kind,
        operation=failure.operation,
        cause="fixed_grid",
        evidence=f"It fails on {failure.frame}: {failure.message.rstrip('.')}.",
    )
