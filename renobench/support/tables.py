"""One table of text, written for a terminal, Markdown, LaTeX or HTML. Its cells stay text."""

import html
import math
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

import rich.table
from rich import box
from rich.console import Group, JustifyMethod, RenderableType
from rich.text import Text

from renobench.support.terminal import console, printable

MISSING = "–"
_STYLES = {"equivalent": "green", "not equivalent": "red", "no verdict": "yellow"}
_STYLES |= {"clean": "green", "at fault": "red", "not audited": "yellow"}
_POWER = re.compile(r"([\d.]+)e([-+]\d+)")
_LATEX = {
    **{sign: "\\" + sign for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"},
    **{"*": "{*}", "ε": r"$\varepsilon$", "±": r"$\pm$", "×": r"$\times$", "≤": r"$\leq$"},
    MISSING: "--",
}


class Number(str):
    """A cell that holds a formatted number. It is aligned right, and LaTeX sets it as one."""


def cell(value: object, form: str = "") -> str:
    """A `Number` for an int or a float, a dash for None or NaN, and else text."""
    if _is_missing(value):
        return MISSING
    return Number(format(value, form)) if type(value) in (int, float) else str(value)


def percent(value: float | None, spread: float | None = None) -> str:
    """A fraction in percent, with its deviation if given. Only zero is written as zero."""
    if value is None or math.isnan(value):
        return MISSING
    form = ".1e" if value >= 100 or 0 < value < 1e-5 else ".4f" if 0 < value < 1e-3 else ".2f"
    text = format(100 * value, form)
    if spread is not None and not math.isnan(spread):
        deviation = format(100 * spread, form)
        text += f" ± {100 * spread:.0e}" if spread and not float(deviation) else f" ± {deviation}"
    return Number(f"{text}%")


def scientific(value: float | None, spread: float | None = None) -> str:
    """A number to two digits, with its deviation if given."""
    if _is_missing(value):
        return MISSING
    return Number(f"{value:.1e}" if _is_missing(spread) else f"{value:.1e} ± {spread:.0e}")


def _is_missing(value: object) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


@dataclass
class Table:
    """Rows of cells under a title.

    Below them, the `legend` says how to read the numbers, and the `notes` remark on single rows.
    LaTeX prints the legend, and has the notes as comments.
    """

    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    title: str = ""
    notes: list[str] = field(default_factory=list)
    legend: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        columns: Mapping[str, Iterable[str]],
        title: str,
        notes: Iterable[str] = (),
        legend: Iterable[str] = (),
    ) -> Table:
        """A table from the cells of each column, by heading."""
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return cls(list(columns), rows, title, list(notes), list(legend))

    def without(self, *names: str) -> Table:
        remaining = [i for i, name in enumerate(self.columns) if name not in names]
        columns, *rows = ([row[i] for i in remaining] for row in [self.columns, *self.rows])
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
        yield from (Text(printable(note), "dim") for note in self.legend + self.notes)

    def show(self) -> None:
        console.print(Group(*self.rendered()))

    def markdown(self) -> str:
        text = markdown_text
        rule = "|" + "|".join("--:" if numeric else "---" for numeric in self._numeric()) + "|"
        head, *body = ("| " + " | ".join(map(text, r)) + " |" for r in [self.columns, *self.rows])
        parts = [f"**{text(self.title)}**", "\n".join([head, rule, *body])]
        return "\n\n".join([*parts, *map(text, self.legend + self.notes)]) + "\n"

    def latex(self) -> str:
        """A `tabular` that needs the booktabs package."""

        def line(row: list[str]) -> str:
            return " & ".join(map(_latex, row)) + r" \\"

        def across(text: str, size: str = "") -> str:
            return rf"\multicolumn{{{len(self.columns)}}}{{l}}{{{size}{_latex(text)}}} \\"

        alignment = "".join("r" if numeric else "l" for numeric in self._numeric())
        lines = [f"% {_one_line(note)}" for note in self.notes]
        lines += [rf"\begin{{tabular}}{{{alignment}}}", across(self.title)]
        lines += [r"\toprule", line(self.columns), r"\midrule", *map(line, self.rows)]
        lines += [r"\bottomrule", *(across(text, r"\footnotesize ") for text in self.legend)]
        return "\n".join([*lines, r"\end{tabular}"]) + "\n"

    def html(self) -> str:
        classes = [' class="number"' if numeric else "" for numeric in self._numeric()]

        def line(tag: str, row: list[str]) -> str:
            cells = zip(classes, (html.escape(c).replace("  ", "&emsp;") for c in row), strict=True)
            return "<tr>" + "".join(f"<{tag}{c}>{text}</{tag}>" for c, text in cells) + "</tr>"

        head = line("th", self.columns).replace(".", ".<wbr>")
        body = "\n".join(line("td", row) for row in self.rows)
        return (
            f"<h2>{html.escape(self.title)}</h2>\n<div class='scroll'><table>"
            f"<thead>{head}</thead><tbody>{body}</tbody></table></div>\n"
        ) + "\n".join(map(html_note, self.legend + self.notes))

    def _numeric(self) -> list[bool]:
        columns = ([row[i] for row in self.rows] for i in range(len(self.columns)))
        return [all(isinstance(c, Number) or c in (MISSING, "") for c in own) for own in columns]


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_|\[\]<>&$~#!])", r"\\\1", _one_line(text))


def html_note(text: str) -> str:
    return f"<p class='note'>{html.escape(text)}</p>"


def _latex(text: str) -> str:
    # Two hyphens would join into a dash.
    signs = re.findall("-(?=-)-*|.", _one_line(text))
    escaped = "".join(_LATEX.get(sign, "{}".join(sign)) for sign in signs)
    if isinstance(text, Number):
        return _POWER.sub(lambda power: rf"${power[1]}\times10^{{{int(power[2])}}}$", escaped)
    return escaped


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
