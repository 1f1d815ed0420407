"""A module's own code, apart from its submodules."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from torch import Tensor, nn

from renobench.diagnostics.bridges import Bridges, Gap, Unjudgeable
from renobench.diagnostics.tracing import Call, Forward, Packet, intercepting


class Body:
    """One call on two grids, as a function of all that flows into the module's own code.

    Its inputs are the call's arguments and the results of the submodules. Its outputs are the
    submodules' arguments and the call's result. The submodules are not run, so an activation that
    is applied as a function between them shows here, and their own errors do not. A submodule
    that cannot be judged by itself counts as part of the body.
    """

    def __init__(self, call: Call, twin: Call, bridges: Bridges) -> None:
        if [child.key for child in call.children] != [child.key for child in twin.children]:
            raise Unjudgeable("it calls other submodules on another grid")
        self.call, self.twin = call, twin
        self.skipped = []
        for child, child_twin in zip(call.children, twin.children, strict=True):
            self.skipped.append(False)
            with suppress(Unjudgeable):
                bridges.between(child.arguments.tensors, child_twin.arguments.tensors)
                bridges.between(child.result.tensors, child_twin.result.tensors)
                self.skipped[-1] = bool(child.result.tensors)
        self.inputs, self.outputs = self._flows(call)
        self.twin_inputs, twin_outputs = self._flows(twin)
        self.entries = bridges.between(self.inputs, self.twin_inputs)
        self.exits = bridges.between(self.outputs, twin_outputs)

    def carried(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """The same functions on the other grid."""
        triples = zip(self.entries, inputs, self.twin_inputs, strict=True)
        return [bridge.carry(tensor, twin) for bridge, tensor, twin in triples]

    def gaps(self) -> list[Gap]:
        """The error in each output, given the same input functions on both grids."""
        twins = self.run(self.carried(self.inputs), self.twin)
        pairs = zip(self.run(self.inputs, self.call), twins, strict=True)
        return [bridge.gap(*pair) for bridge, pair in zip(self.exits, pairs, strict=True)]

    def run(self, inputs: Sequence[Tensor], call: Call) -> list[Tensor]:
        """The outputs for `inputs`, on the grid of `call`, which is `self.call` or `self.twin`."""
        supply, outputs = iter(inputs), []
        children, inside = iter(zip(call.children, self.skipped, strict=True)), False

        def stand_in(module: nn.Module, forward: Forward, /, *args: Any, **kwargs: Any) -> Any:
            nonlocal inside
            if inside:
                return forward(*args, **kwargs)
            child, skipped = next(children)
            if skipped:
                outputs.extend(Packet.of((args, kwargs)).tensors)
                return child.result.filled(supply)
            inside = True
            result = forward(*args, **kwargs)
            inside = False
            return result

        args, kwargs = call.arguments.filled(supply)
        forward = call.module.forward
        with intercepting({child.module for child in call.children}, stand_in):
            result = forward(*args, **kwargs)
        return outputs + Packet.of(result, lambda tensor: tensor).tensors

    def _flows(self, call: Call) -> tuple[list[Tensor], list[Tensor]]:
        skipped = [child for child, skip in zip(call.children, self.skipped, strict=True) if skip]
        return (
            call.arguments.tensors + [t for child in skipped for t in child.result.tensors],
            [t for child in skipped for t in child.arguments.tensors] + call.result.tensors,
        )
