"""The errors of each call of a module (Def. 3.4 and Prop. 3.6), from its operations."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from torch import nn

from renobench.diagnostics import names, probes
from renobench.diagnostics.faults import Fault, Grids, is_error
from renobench.diagnostics.findings import Layer
from renobench.diagnostics.steps import Gap, Pair, Step, unless_it_fails
from renobench.diagnostics.tape import Call, Value
from renobench.diagnostics.tracing import names_of
from renobench.frames.spectrum import shell_spectrum
from renobench.measures.wrapper import Wrapped

_CONTAINERS = (nn.ModuleList, nn.ModuleDict, nn.ParameterList, nn.ParameterDict)


class Layers:
    """The calls of one tape. `gaps` has the largest error of each smallest step, by its end."""

    def __init__(
        self, model: nn.Module, grids: Grids, gaps: Mapping[Value, Gap], tolerance: float
    ) -> None:
        self.grids, self.gaps, self.tolerance = grids, gaps, tolerance
        self.tape, self.names = grids.finer.tape, names_of(model)
        self.calls = {call.key: call for call in self.tape.calls}
        wrappers = (module for module in model.modules() if isinstance(module, Wrapped))
        self.wrapped = {self.names[m] for wrapper in wrappers for m in wrapper.model.modules()}
        self.inside: dict[Call, list[Value]] = defaultdict(list)
        for value in gaps:
            for call in value.source.call.lineage():
                self.inside[call].append(value)
        results = {v for call in self.tape.calls for v in call.results if v in gaps}
        self.accumulated = self._largest(results | {*self.tape.outputs}, 0)
        self.local = {
            call: self._local(call) for call in self.tape.calls if not self._obstacle(call)
        }
        self.local = {call: gaps for call, gaps in self.local.items() if gaps}

    def is_clean(self, call: Call, tolerance: float) -> bool:
        """Whether no error that is made inside `call` gets out of it."""
        gaps = self.local.get(call, {})
        return bool(gaps) and not any(is_error(gap, v, tolerance) for v, gap in gaps.items())

    def is_removed(self, fault: Fault) -> bool:
        """Whether an enclosing module removes its error again, as dealiasing does.

        That must hold in each channel, or a large one would hide a fault in a small one.
        """
        return any(
            self.is_clean(call, self.tolerance / 10)
            and all(
                gap.channel <= max(self.tolerance, probes.round_off_of(value))
                for value, gap in self.local[call].items()
            )
            for call in fault.step.end.source.call.lineage()
        )

    def owner(self, fault: Fault) -> Call:
        """The call that makes the blamed operation, which may be on another grid's tape."""
        return self.calls.get(fault.blame.operation.call.key, fault.step.end.source.call)

    def table(self, faults: Sequence[Fault]) -> list[Layer]:
        """A layer for each call, and for each module that is never called."""
        own: dict[Call, list[Fault]] = defaultdict(list)
        for fault in faults:
            own[self.owner(fault)].append(fault)
        enclosing = {call for owner in own for call in owner.lineage()}
        layers = [self._layer(call, own[call], call in enclosing) for call in self.tape.calls]
        called = {call.name for call in self.tape.calls}
        note = "it is never called as a module"
        return layers + [
            Layer(name, 0, type(module).__name__, 1, "not audited", note=note)
            for module, name in self.names.items()
            if name not in called and not (isinstance(module, _CONTAINERS) or [*module.children()])
        ]

    def _layer(self, call: Call, faults: list[Fault], holds_a_fault: bool) -> Layer:
        layer = Layer(call.name, call.number, call.kind, len([*call.lineage()]) - 1, "not audited")
        own = [value for value in self.inside[call] if value.source.call is call]
        if call in self.local:
            layer.local_error = _error(self.local[call].values())
            layer.accumulated_error = _error(self.accumulated.get(v) for v in self.local[call])
            layer.own_error = _error(map(self.gaps.get, own)) or 0.0
            layer.spectrum = self._spectrum(own)
            is_clean = (
                self.is_clean(call, self.tolerance) or (layer.local_error or 0) <= self.tolerance
            )
            layer.status = (
                "inherited" if holds_a_fault else "clean" if is_clean else "removed later"
            )
        else:
            layer.note = self._obstacle(call) or "it does not run by itself on another grid"
        if faults:
            layer.status, layer.note = "at fault", ""
            layer.own_error = _error(fault.gap for fault in faults)
            by_size = sorted(faults, key=lambda fault: fault.gap)
            layer.causes = [*{f.blame.cause.kind: f.blame.cause for f in by_size}.values()]
        return layer

    def _obstacle(self, call: Call) -> str:
        values = [value for value in (*call.arguments, *call.results) if value.from_input]
        if call.name in self.wrapped:
            return "the wrapper runs it on one grid only"
        if not any(value.from_input for value in call.results):
            return "its result does not come from the input"
        if not self.grids.finer.fields.keys() >= {*values}:
            if self.grids.finer.other is self.tape:
                return "the model runs on one grid only"
            return "it handles tensors that are not functions on a grid, such as spectra"
        return ""

    def _local(self, call: Call) -> dict[Value, Gap]:
        ends = [value for value in call.results if value.from_input]
        inner = {value: self.gaps[value] for value in self.inside[call]}
        errors = [v for v, gap in inner.items() if is_error(gap, v, self.tolerance / 10)]
        if not errors or errors == ends:  # Then it need not be run as a whole.
            return dict.fromkeys(ends, max(inner.values(), default=Gap()))
        if call.start == 0 and call.parent is None:
            return {end: self.accumulated[end] for end in ends if end in self.accumulated}
        made = [end for end in ends if end.index >= call.start]
        return self._largest(made, call.start)

    def _largest(self, ends: Iterable[Value], start: int) -> dict[Value, Gap]:
        largest: dict[Value, Gap] = {}
        for pair in self.grids.reported:
            if pair.other is not self.tape:
                with unless_it_fails():
                    for end, gap in pair.gaps([e for e in ends if e in pair.fields], start).items():
                        largest[end] = max(gap, largest.get(end, gap))
        return largest

    def _spectrum(self, own: list[Value]) -> list[float] | None:
        """Of the output of the call's last activation, on a finer grid than its input needs."""
        pair: Pair = self.grids.finer
        for value in reversed(own):
            field = pair.fields[value]
            if value.source.name in names.ACTIVATIONS and field.frames:
                output = field.channels(pair.there(Step.to(value)), 1)
                return shell_spectrum(output, field.frames[1]).tolist()
        return None


def _error(gaps: Iterable[Gap | None]) -> float | None:
    return max((gap.error for gap in gaps if gap), default=None)
