"""A report as one HTML file that needs no other."""

import base64
import html
from collections.abc import Mapping, Sequence
from pathlib import Path

from renobench.support.tables import Table, html_note

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1c2430; background: #fff;
       max-width: 72rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }
h1 { font-size: 1.5rem; margin-bottom: 0; }
h2 { font-size: 1.1rem; margin: 2rem 0 .5rem; }
.scroll { overflow-x: auto; overflow-wrap: normal; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; }
th, td { padding: .3rem .7rem; text-align: left; border-bottom: 1px solid #e2e6ea; }
th { border-bottom: 2px solid #1c2430; }
td:not(:last-child) { white-space: nowrap; }
.number { text-align: right; }
.note { color: #5a6572; margin: .3rem 0; }
img { max-width: 100%; zoom: .75; }
"""


def _source(image: Path) -> str:
    content = base64.b64encode(image.read_bytes()).decode()
    return f'id="{html.escape(image.stem)}" src="data:image/png;base64,{content}"'


def images_in(file: Path) -> list[Path]:
    """The PNG files that the page `file` shows, by name and content, if there is such a page."""
    text = file.read_text("utf-8", "replace") if file.exists() else ""
    return [image for image in file.parent.glob("*.png") if _source(image) in text]


def page(
    title: str, notes: Sequence[str], tables: Sequence[Table], figures: Mapping[str, Path]
) -> str:
    """`figures` are PNG files under their headings."""
    images = (
        f'<h2>{html.escape(heading)}</h2>\n<img alt="{html.escape(heading)}" {_source(path)}>'
        for heading, path in figures.items()
    )
    return "\n".join(
        [
            '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{html.escape(title)}</title>\n<style>{_STYLE}</style>",
            f"<h1>{html.escape(title)}</h1>",
            *map(html_note, notes),
            *(table.html() for table in tables),
            *images,
            "</html>\n",
        ]
    )
