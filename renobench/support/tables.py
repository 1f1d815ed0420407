"""One table of text, written for a terminal, Markdown, LaTeX or HTML. Its cells stay text."""

import html
import math
import re
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

import rich.table
from rich import box
from rich.console import Group, JustifyMethod, RenderableType
from rich.text import Text

from renobench.support.terminal import console, printable

MISSING = "–"
_STYLES = {"equivalent": "green", "not equivalent": "red", "no verdict": "yellow"}
_STYLES |= {"clean": "green", "at fault": "red", "not audited": "yellow"}
_STYLES |= {"barely": "yellow", "not at all": "red", "failed": "red"}
_PAGE_WIDTH = 88  # The characters that fit an article's text in \footnotesize.
_LAST_GAP = re.compile(r" (?=\S+$)|(?<=\.)(?=[^. ]+$)")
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

    A table that is too wide for a terminal or a page goes on in further blocks. These start at the
    headings in `breaks`, and each repeats the columns before the first of those. A terminal first
    leaves out the `optional` columns.
    """

    columns: list[str]
    rows: list[list[str]] = field(default_factory=list)
    title: str = ""
    notes: list[str] = field(default_factory=list)
    legend: list[str] = field(default_factory=list)
    breaks: Sequence[str] = ()
    optional: Sequence[str] = ()

    @classmethod
    def of(
        cls,
        columns: Mapping[str, Iterable[str]],
        title: str,
        notes: Iterable[str] = (),
        legend: Iterable[str] = (),
        breaks: Sequence[str] = (),
        optional: Sequence[str] = (),
    ) -> Table:
        """A table from the cells of each column, by heading."""
        rows = [list(row) for row in zip(*columns.values(), strict=True)]
        return cls(list(columns), rows, title, list(notes), list(legend), breaks, optional)

    def rendered(self) -> Iterator[RenderableType]:
        fits = self._width() <= console.width
        needed = [i for i, name in enumerate(self.columns) if fits or name not in self.optional]
        yield Text(f"\n{printable(self.title)}", "bold")
        for index, block in enumerate(self._only(needed)._blocks(console.width)):
            table = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
            for name, numeric in zip(block.columns, block._numeric(), strict=True):
                justify: JustifyMethod = "right" if numeric else "left"
                table.add_column(Text(printable(name)), justify=justify, overflow="fold")
            for row in block.rows:
                table.add_row(*(Text(printable(cell), _STYLES.get(cell, "")) for cell in row))
            yield Group("", table) if index else table
        yield from (Text(printable(note), "dim") for note in self.legend + self.notes)

    def show(self) -> None:
        console.print(Group(*self.rendered()))

    def markdown(self) -> str:
        rule = "|" + "|".join("--:" if numeric else "---" for numeric in self._numeric()) + "|"
        lines = (" | ".join(map(markdown_text, row)) for row in [self.columns, *self.rows])
        head, *body = (f"| {line} |" for line in lines)
        parts = [f"**{markdown_text(self.title)}**", "\n".join([head, rule, *body])]
        return "\n\n".join([*parts, *map(markdown_text, self.legend + self.notes)]) + "\n"

    def latex(self) -> str:
        """A `tabular` for each block. They need the booktabs package."""
        blocks = self._blocks(_PAGE_WIDTH)
        tabulars = (
            block._tabular(
                [self.title] if block is blocks[0] else [],
                self.legend if block is blocks[-1] else [],
            )
            for block in blocks
        )
        comments = "".join(f"% {_one_line(note)}\n" for note in self.notes)
        return comments + "\\medskip\n\n".join(tabulars) + "\\bigskip\n"

    def _tabular(self, above: list[str], below: list[str]) -> str:
        def across(texts: list[str]) -> list[str]:
            lines = (line for text in texts for line in textwrap.wrap(text, _PAGE_WIDTH))
            return [
                rf"\multicolumn{{{len(self.columns) + 1}}}{{l}}{{{_latex(t)}}} \\" for t in lines
            ]

        # An empty last column takes up the room that a long title or legend adds.
        alignment = "".join("r" if numeric else "l" for numeric in self._numeric())
        head = " & ".join(map(_latex_heading, self.columns, alignment, strict=True))
        lines = [r"\noindent{\footnotesize\setlength{\tabcolsep}{3pt}%"]
        lines += [rf"\begin{{tabular}}{{{alignment}@{{}}l}}", *across(above)]
        lines += [r"\toprule", rf"{head} & \\", r"\midrule"]
        lines += [" & ".join(map(_latex, row)) + r" \\" for row in self.rows]
        return "\n".join([*lines, r"\bottomrule\addlinespace", *across(below), r"\end{tabular}}"])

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

    def _only(self, indices: Sequence[int]) -> Table:
        columns, *rows = ([row[i] for i in indices] for row in [self.columns, *self.rows])
        return replace(self, columns=columns, rows=rows)

    def _width(self) -> int:
        """In characters, with no cell folded."""
        columns = zip(self.columns, *self.rows, strict=True)
        return sum(max(map(len, "\n".join(cells).split("\n"))) + 3 for cells in columns) - 3

    def _blocks(self, width: int) -> list[Table]:
        """Tables within `width` as far as the `breaks` allow, if need be with two-line headings."""
        starts = [index for index, name in enumerate(self.columns) if name in self.breaks]
        if not starts or self._width() <= width:
            return [self]
        stacked = replace(self, columns=[_LAST_GAP.sub("\n", name) for name in self.columns])
        blocks: list[list[int]] = []
        for start, end in pairwise([*starts, len(self.columns)]):
            part = list(range(start, end))
            # An optional part may fill up an earlier block.
            hosts = blocks if self.columns[start] in self.optional else blocks[-1:]
            if fitting := [host for host in hosts if stacked._only(host + part)._width() <= width]:
                fitting[-1] += part
            else:
                blocks.append([*range(starts[0]), *part])
        return list(map(stacked._only, blocks))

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


def _latex_heading(text: str, side: str) -> str:
    if "\n" not in text:
        return _latex(text)
    lines = r"\\".join(map(_latex, text.split("\n")))
    return rf"\begin{{tabular}}[b]{{@{{}}{side}@{{}}}}{lines}\end{{tabular}}"


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
