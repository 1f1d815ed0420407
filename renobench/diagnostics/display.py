"""An audit as text, for a terminal or a notebook."""

import html
import io
from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING

from rich.console import Console, ConsoleOptions, RenderResult
from rich.padding import Padding
from rich.text import Text

from renobench.measures.results import Verdict
from renobench.report.offsets import is_hidden_by_offset
from renobench.support.tables import Table, scientific
from renobench.support.terminal import printable, shown_path

if TYPE_CHECKING:
    from renobench.diagnostics.findings import Audit, Finding

_MAX_EXPLAINED, _MAX_FINDINGS, _MAX_LAYERS = 3, 12, 24
_COLOURS = {True: "green", False: "red", None: "yellow"}
_CODE = "cyan"

type Paragraph = list[tuple[str, str]]  # Lines with their styles. All but the first are indented.


class Printable(ABC):
    """A result that prints in a terminal and in a notebook."""

    @abstractmethod
    def paragraphs(self) -> list[Paragraph]: ...

    @abstractmethod
    def tables(self) -> list[Table]: ...

    def conclusions(self) -> list[str]:
        """The verdict and the first findings, as paragraphs."""
        return ["\n".join(text for text, _ in lines) for lines in self.paragraphs()]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for (heading, style), *lines in self.paragraphs():
            yield Text(f"\n{printable(heading)}", style)
            for text, style in lines:
                yield Padding(Text(printable(text), style), (0, 0, 0, 2), expand=False)
        for table in self.tables():
            yield from table.rendered()

    def __repr__(self) -> str:
        console = Console(file=io.StringIO(), width=100, force_jupyter=False, color_system=None)
        with console.capture() as captured:
            console.print(self)
        return "\n".join(line.rstrip() for line in captured.get().strip().splitlines())

    def _repr_html_(self) -> str:
        def line(text: str, style: str) -> str:
            tag = "code" if style == _CODE else "strong" if style else "span"
            return f"<{tag}>{html.escape(text)}</{tag}>"

        parts = ("<br>".join(line(*each) for each in lines) for lines in self.paragraphs())
        return "".join([*(f"<p>{part}</p>" for part in parts), *(t.html() for t in self.tables())])


def headline(verdict: Verdict, remark: str = "") -> Paragraph:
    text = f"{verdict.word.capitalize()}{remark}: {verdict.reason}."
    return [(text, f"bold {_COLOURS[verdict.equivalent]}")]


def paragraphs(audit: Audit) -> list[Paragraph]:
    result = [headline(audit.verdict, " (wrapped)" if audit.wrapped else "")]
    result += [[(note, "")] for note in audit.notes]
    first_of_each_cause: dict[str, Finding] = {}
    for finding in audit.findings:
        first_of_each_cause.setdefault(finding.cause, finding)
    for number, finding in enumerate([*first_of_each_cause.values()][:_MAX_EXPLAINED]):
        role = "Also at fault" if number else "Culprit"
        kind = "" if finding.kind in (finding.module, "Function") else f" ({finding.kind})"
        heading = f"{role}: {finding.module}{kind}, {finding.cause}"
        if finding.error is not None:
            heading += f", error {finding.error:.2g}"
        code = [(f"    {finding.code}", _CODE)] if finding.code else []
        place = f"{shown_path(Path(finding.file))}:{finding.line}, in {finding.operation}"
        explanation = [(finding.evidence, ""), (f"Remedy: {finding.remedy}", "")]
        result.append([(heading, "bold"), (place, ""), *code, *explanation])
    if worst := audit.worst_case:
        text = f"Worst case at {worst.resolution} points: ‖ε(c)‖/‖c‖ ≥ {worst.ratio:.3g}"
        result.append([(f"{text}, a lower bound from gradient ascent.", "")])
    return result


def tables(audit: Audit) -> list[Table]:
    arguments = Table(["argument", "read as"], [*map(list, audit.arguments.items())], "Arguments")
    arguments.notes.append("To correct this, give channels_last, grid or read.")
    parts = _findings(audit), _grids(audit), _layers(audit), arguments
    return [table for table in parts if table.rows]


def _findings(audit: Audit) -> Table:
    table = Table(["line", "operation", "cause", "calls", "error", "effect"], title="Findings")
    for found in audit.findings[:_MAX_FINDINGS]:
        line, sizes = f"{Path(found.file).name}:{found.line}", (found.error, found.effect)
        table.rows.append(
            [line, found.operation, found.cause, str(found.count), *map(scientific, sizes)]
        )
    table.notes += [
        "error: how much its own output differs between grids, given the same input function.",
        "effect: the ε that it causes alone.",
    ]
    if (more := len(audit.findings) - _MAX_FINDINGS) > 0:
        table.notes.append(f"{more} smaller findings are in audit.json and to_dict().")
    return table


def _grids(audit: Audit) -> Table:
    # The other grids are not measured again in float64, so their floor says nothing of ε.
    floor = max((m.round_off or 0 for m in audit.measures if m.is_judged), default=0)
    table = Table(["grid", "spans", "ε", "out of band", "shift error"], title=f"From {audit.frame}")
    for m in audit.measures:
        scores = m.eps_varying, m.out_of_band, m.shift_error
        table.rows.append([m.shape, "yes" if m.spans else "no", *map(scientific, scores)])
    table.notes += [
        "spans: the grid holds every input function, and so enters the verdict.",
        "ε: the output's change from the model's own grid, relative to its variation (eq. 5.1).",
        "out of band: the share of the output that the model's own grid cannot hold.",
        "shift error: how far a shift by half a cell is from just shifting the output.",
    ]
    table.notes += [
        f"An offset hides it: at {m.shape} it is {m.shift_error_varying:.2g} of the variation."
        for m in audit.measures
        if is_hidden_by_offset(m.shift_error, m.shift_error_varying)
        and (m.shift_error_varying or 0) > max(audit.tolerance, floor)
    ]
    if floor:
        table.notes.append(f"Round-off floor {floor:.1e}, tolerance {audit.tolerance:g}.")
    if failed := [m for m in audit.measures if m.reason]:
        first = max(failed, key=lambda m: m.is_judged)
        more = f" and {len(failed) - 1} more" if failed[1:] else ""
        table.notes.append(f"Not measured at {first.shape}{more}: {first.reason}")
    return table


def _layers(audit: Audit) -> Table:
    table = Table(["layer", "class", "local", "accumulated", "status"], title="Layers")
    layers = audit.layers
    if len(layers) > _MAX_LAYERS:
        layers = [one for one in layers if one.status in ("at fault", "inherited") or not one.depth]
        layers = layers[:_MAX_LAYERS]
    path: list[str] = []
    for layer in layers:
        parent = path[layer.depth - 1] if 0 < layer.depth <= len(path) else ""
        path[layer.depth :] = [layer.name]
        name = "  " * layer.depth + layer.title.removeprefix(f"{parent}.")
        errors = map(scientific, (layer.local_error, layer.accumulated_error))
        table.rows.append([name, layer.kind, *errors, layer.status])
    table.notes += [
        "local: the layer's error, given the same input function on both grids.",
        "accumulated: the error in its output as the whole model runs.",
    ]
    if hidden := len(audit.layers) - len(layers):
        table.notes.append(f"{hidden} more layers are in audit.json and to_dict().")
    for note in dict.fromkeys(layer.note for layer in audit.layers if layer.note):
        first, *rest = (layer.title for layer in audit.layers if layer.note == note)
        table.notes.append(
            f"Not audited: {first}{f' and {len(rest)} more' if rest else ''}; {note}."
        )
    return table
