r"""Outlines as LaTeX, for `\input`."""

from collections.abc import Iterable

from esbounds.common.text import printable
from esbounds.report.document.blocks import Block, Heading, blocks_of
from esbounds.report.document.groups import Group
from esbounds.report.outline import Outline
from esbounds.report.tables import Cell, PrintedTable, cell_text

_PREAMBLE = r"% Written by esbounds report. It needs \usepackage{array,booktabs,longtable}."
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&{}"}
    # Braces stop ligatures, and stop \\ from reading a cell's [ or * as its own.
    | {character: f"{{{character}}}" for character in "[]*"}
    | {
        "\\": r"\textbackslash{}",
        "_": r"\_\allowbreak{}",
        "/": r"/\allowbreak{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "δ": r"$\delta$",
        "γ": r"$\gamma$",
        "−": "$-$",
    }
)
# In characters of \footnotesize, for a line of about 16 cm.
_LINE, _PADDING, _NARROWEST = 110, 1.5, 12
_LINES_ON_A_PAGE = 50


def as_latex(outlines: list[Outline], groups: list[Group]) -> bytes:
    return latex_of(blocks_of(outlines, groups))


def latex_of(blocks: Iterable[Block], *, breaks_pages: bool = True) -> bytes:
    """Unless `breaks_pages`, a table that fits a page is a `tabular`, which can go in a float."""
    return ("\n\n".join([_PREAMBLE, *(_block(b, breaks_pages) for b in blocks)]) + "\n").encode()


def _block(block: Block, breaks_pages: bool) -> str:
    if isinstance(block, str):
        return rf"\noindent {_escaped(block)}"
    if isinstance(block, Heading):
        return rf"\{'sub' * block.level}section*{{{_escaped(block.text)}}}"
    columns = block.columns
    lines: list[list[Cell]] = [
        [*columns],
        *([line[column] for column in columns] for line in block.lines),
    ]
    head, *body = (" & ".join(map(_cell, line)) + r" \\" for line in lines)
    is_long = breaks_pages or len(body) > _LINES_ON_A_PAGE
    environment, repeated = ("longtable", [r"\endhead"]) if is_long else ("tabular", [])
    return "\n".join(
        [
            r"{\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\begin{{{environment}}}{{@{{}}{_column_types(block)}@{{}}}}",
            *(r"\toprule", head, r"\midrule", *repeated, *body, r"\bottomrule"),
            rf"\end{{{environment}}}}}",
        ]
    )


def _column_types(table: PrintedTable) -> str:
    """The column specification. Long text wraps if need be, so no status leaves the page."""
    widths = {
        column: max(len(column), *(len(cell_text(line[column])) for line in table.lines))
        for column in table.columns
    }
    long = {c: w for c, w in widths.items() if w > _NARROWEST and c not in table.numeric_columns}
    room = _LINE - _PADDING * len(widths) - sum(w for c, w in widths.items() if c not in long)

    def column_type(column: str) -> str:
        if column not in long or sum(long.values()) <= room:
            return "r" if column in table.numeric_columns else "l"
        spare = max(0, room - _NARROWEST * len(long))
        width = _NARROWEST + spare * long[column] / sum(long.values())
        return rf">{{\raggedright\arraybackslash}}p{{{width / _LINE:.2f}\linewidth}}"

    return "".join(map(column_type, widths))


def _cell(cell: Cell) -> str:
    return _escaped(cell) if isinstance(cell, str) else cell_text(cell).replace("-", "$-$")


def _escaped(text: str) -> str:
    return printable(text).translate(_ESCAPES).replace("--", "-{}-").replace("--", "-{}-")
