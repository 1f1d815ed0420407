"""One table of text, written for a terminal, Markdown, LaTeX or HTML. Its cells stay text."""

import html
import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import rich.table
from rich import box
from rich.console import Group, JustifyMethod, RenderableType
from rich.text import Text

from renobench.support.terminal import console, printable

MISSING = "–"
_STYLES = {"equivalent": "green", "not equivalent": "red", "no verdict": "yellow"}
_STYLES |= {"clean": "green", "at fault": "red", "not audited": "yellow"}
_POWER = re.compile(r"(?<![\w.])(\d\.?\d*)e([-+]\d+)\b")
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{"*": "{*}", "ε": r"$\varepsilon$", "±": r"$\pm$", "×": r"$\times$", MISSING: "--"},
}


def percent(value: float | None, spread: float | None = None) -> str:
    if value is None:
        return MISSING
    digits = 2 if value >= 1e-3 else 4
    deviation = "" if spread is None else f" ± {100 * spread:.{digits}f}"
    return f"{100 * value:.{digits}f}{deviation}%" if value < 100 else f"{100 * value:.1e}%"


def scientific(value: float | None, spread: float | None = None) -> str:
    if value is None:
        return MISSING
    return f"{value:.1e}" + ("" if spread is None else f" ± {spread:.0e}")


@dataclass
class Table:
    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    title: str = ""
    notes: list[str] = field(default_factory=list)

    def without(self, *names: str) -> Table:
        kept = [i for i, name in enumerate(self.columns) if name not in names]
        columns, *rows = ([row[i] for i in kept] for row in [self.columns, *self.rows])
        return replace(self, columns=columns, rows=rows)

    def width(self) -> int:
        """In a terminal, with no cell folded."""
        return (
            sum(max(map(len, cells)) + 3 for cells in zip(self.columns, *self.rows, strict=True))
            - 3
        )

    def rendered(self) -> Iterator[RenderableType]:
        table = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
        for name, numeric in zip(self.columns, self._numeric(), strict=True):
            justify: JustifyMethod = "right" if numeric else "left"
            table.add_column(Text(printable(name)), justify=justify, overflow="fold")
        for row in self.rows:
            table.add_row(*(Text(printable(cell), _STYLES.get(cell, "")) for cell in row))
        yield Text(f"\n{printable(self.title)}", "bold")
        yield table
        yield from (Text(printable(note), "dim") for note in self.notes)

    def show(self) -> None:
        console.print(Group(*self.rendered()))

    def markdown(self) -> str:
        def text(cell: str) -> str:
            return re.sub(r"([\\`*_|\[\]<>&$~#!])", r"\\\1", _one_line(cell))

        rule = "|" + "|".join("--:" if numeric else "---" for numeric in self._numeric()) + "|"
        head, *body = ("| " + " | ".join(map(text, r)) + " |" for r in [self.columns, *self.rows])
        parts = [f"**{text(self.title)}**", "\n".join([head, rule, *body]), *map(text, self.notes)]
        return "\n\n".join(parts) + "\n"

    def latex(self) -> str:
        """A `tabular` that needs the booktabs package."""

        def line(row: list[str]) -> str:
            cells = ("".join(_LATEX.get(sign, sign) for sign in _one_line(cell)) for cell in row)
            return re.sub(_POWER, _as_power, " & ".join(cells)) + r" \\"

        alignment = "".join("r" if numeric else "l" for numeric in self._numeric())
        lines = [f"% {_one_line(note)}" for note in self.notes]
        title = line([self.title]).removesuffix(r" \\")
        lines += [
            rf"\begin{{tabular}}{{{alignment}}}",
            rf"\multicolumn{{{len(alignment)}}}{{l}}{{{title}}} \\",
        ]
        lines += [r"\toprule", line(self.columns)]
        lines += [r"\midrule", *map(line, self.rows), r"\bottomrule", r"\end{tabular}"]
        return "\n".join(lines) + "\n"

    def html(self) -> str:
        classes = [' class="number"' * numeric for numeric in self._numeric()]

        def line(tag: str, row: list[str]) -> str:
            cells = zip(classes, (html.escape(c).replace("  ", "&emsp;") for c in row), strict=True)
            return "<tr>" + "".join(f"<{tag}{c}>{text}</{tag}>" for c, text in cells) + "</tr>"

        head = line("th", self.columns).replace(".", ".<wbr>")
        body = "\n".join(line("td", row) for row in self.rows)
        return (
            f"<h2>{html.escape(self.title)}</h2>\n<div class='scroll'><table>"
            f"<thead>{head}</thead><tbody>{body}</tbody></table></div>\n"
        ) + "".join(f"<p class='note'>{html.escape(note)}</p>\n" for note in self.notes)

    def _numeric(self) -> list[bool]:
        return [
            all(re.fullmatch(rf"[-+\d.,e%± /{MISSING}]*", row[i]) for row in self.rows)
            for i in range(len(self.columns))
        ]


def _as_power(number: re.Match[str]) -> str:
    return rf"${number[1]}\times10^{{{int(number[2])}}}$"


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
