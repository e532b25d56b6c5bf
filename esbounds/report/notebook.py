"""A result as `print` and Jupyter show it."""

import html

from esbounds.certificates.results import Certification
from esbounds.common.text import printable
from esbounds.report.outline import outline_of
from esbounds.report.sources import source_of
from esbounds.report.tables import Cell, cell_text
from esbounds.report.terminal import format_summary

# These stop MathJax from setting a name with $ in it as a formula.
_NO_MATHS = "tex2jax_ignore mathjax_ignore"


def as_text(result: Certification) -> str:
    return format_summary(outline_of(source_of(result)))


def as_html(result: Certification) -> str:
    """The same as `as_text`. Its styles are inline, since a style sheet would restyle the page."""
    outline = outline_of(source_of(result))
    table = outline.table
    sides = {c: "right" if c in table.numeric_columns else "left" for c in table.columns}

    def row(tag: str, cells: dict[str, Cell]) -> str:
        drawn = (_element(tag, cells[c], f"text-align: {side}") for c, side in sides.items())
        return f"<tr>{''.join(drawn)}</tr>"

    return "\n".join(
        [
            f'<div class="{_NO_MATHS}">',
            _element("p", f"{outline.name}: {', '.join(outline.facts)}"),
            *(_element("p", finding) for finding in outline.findings),
            f"<table><thead>{row('th', {c: c for c in sides})}</thead><tbody>",
            # A section's title is the only line with no bound.
            *(row("th" if line["bound"] is None else "td", line) for line in table.lines),
            "</tbody></table>",
            *(_element("p", caveat) for caveat in outline.caveats),
            "</div>",
        ]
    )


def _element(tag: str, cell: Cell, style: str = "") -> str:
    opening = f'{tag} style="{style}"' if style else tag
    return f"<{opening}>{html.escape(printable(cell_text(cell)))}</{tag}>"
