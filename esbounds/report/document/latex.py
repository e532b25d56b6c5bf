r"""Outlines as LaTeX, for `\input`."""

import itertools
from collections.abc import Iterable

from esbounds.common.text import printable
from esbounds.report.document.blocks import Block, Heading, blocks_of
from esbounds.report.document.comparison import Column, Comparison, OverSeeds, Row
from esbounds.report.document.groups import Group
from esbounds.report.outline import Outline
from esbounds.report.tables import Cell, PrintedTable, cell_text

_PREAMBLE = r"% Written by esbounds. It needs \usepackage{{array,booktabs,{}}}."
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
        "±": r"$\pm$",
        "†": r"$\dagger$",
        "‡": r"$\ddagger$",
    }
)
# In characters of \footnotesize, for a line of about 16 cm.
_LINE, _PADDING, _NARROWEST = 110, 1.5, 12
_LINES_ON_A_PAGE = 50
# Of a comparison, in the text of the article class. A panel's heading takes room too.
_COLUMNS_ON_A_LINE, _SETTINGS_ON_A_PAGE, _LONGEST_LABEL = 9, 14, 20


def of_runs(outlines: list[Outline], groups: list[Group]) -> bytes:
    return latex_of(blocks_of(outlines, groups))


def latex_of(blocks: Iterable[Block], *, breaks_pages: bool = True) -> bytes:
    """Unless `breaks_pages`, a table that fits a page is a `tabular`, which can go in a float."""
    return _file("longtable", (_block(block, breaks_pages) for block in blocks))


def of_comparison(comparison: Comparison) -> bytes:
    """One `table`, which is continued in others only if it has too many rows for a page."""
    notes = _escaped(" ".join(comparison.notes))
    floats = []
    for is_continued, panels in enumerate(_pages(comparison)):
        caption = "The previous table, continued." if is_continued else comparison.caption
        lines = [
            r"\begin{table}[htbp]",
            r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
            rf"\caption{{{_escaped(caption).replace(' n = ', ' $n$ = ')}}}",
            *panels,
            *[rf"\par\smallskip\parbox{{\linewidth}}{{{notes}}}"]
            * bool(notes and not is_continued),
            r"\end{table}",
        ]
        floats.append("\n".join(lines))
    return _file("graphicx", floats)


def _file(package: str, parts: Iterable[str]) -> bytes:
    return ("\n\n".join([_PREAMBLE.format(package), *parts]) + "\n").encode()


def _pages(comparison: Comparison) -> list[list[str]]:
    """The lines of the panels that go on each page."""
    pages: list[list[str]] = []
    room, most = 0, _SETTINGS_ON_A_PAGE - 1
    for columns in _panels(comparison):
        rows = [row for row in comparison.rows if row.cells.keys() & columns]
        for part in (rows[start : start + most] for start in range(0, len(rows), most)):
            if len(part) >= room:
                pages.append([])
                room = _SETTINGS_ON_A_PAGE
            pages[-1] += _panel(part, columns)
            room -= len(part) + 2
    return pages


def _panels(comparison: Comparison) -> list[list[Column]]:
    """The columns in as few stacked parts as can be read, with a loss's together if they fit."""
    room = max(4, _COLUMNS_ON_A_LINE - len(comparison.rows[0].labels))
    panels: list[list[Column]] = [[]]
    for own in comparison.by_loss.values():
        for part in (own[start : start + room] for start in range(0, len(own), room)):
            if len(panels[-1]) + len(part) > room:
                panels.append([])
            panels[-1] += part
    return panels


def _panel(rows: list[Row], columns: list[Column]) -> list[str]:
    """A `tabular`, which shrinks if it would be wider than the text."""
    keys = list(rows[0].labels)
    blank, losses, rules = [""] * len(keys), [], []
    at = len(keys)
    for loss, own in itertools.groupby(columns, lambda column: column.loss):
        width = len(list(own))
        losses.append(rf"\multicolumn{{{width}}}{{c}}{{{_escaped(loss)}}}")
        rules.append(rf"\cmidrule(lr){{{at + 1}-{at + width}}}")
        at += width
    head = [[*map(_escaped, keys), *(_escaped(column.name) for column in columns)]]
    if any(column.detail for column in columns):
        head.append([*blank, *(_escaped(c.detail and f"({c.detail})") for c in columns)])
    body: list[str] = []
    for row in rows:
        cells = [row.cells.get(column) for column in columns]
        body += [r"\addlinespace"] * bool(body)
        body.append(_line([*map(_escaped, row.labels.values()), *map(_mean, cells)]))
        if len(row.runs) > 1:
            spreads = (rf"$\pm$\,{_cell(cell.sd)}" if cell else "" for cell in cells)
            body.append(_line([*blank, *spreads]))
    is_long = (max(len(row.labels[key]) for row in rows) > _LONGEST_LABEL for key in keys)
    wrapped = r">{\raggedright\arraybackslash}p{0.2\linewidth}"
    types = "".join(wrapped if long else "l" for long in is_long) + "c" * len(columns)
    return [
        r"\par\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{@{{}}{types}@{{}}}}",
        *(r"\toprule", _line([*blank, *losses]), " ".join(rules)),
        *(*map(_line, head), r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}}",
    ]


def _mean(cell: OverSeeds | None) -> str:
    if cell is None:
        return "--"
    return _cell(cell.mean) + (
        rf"\textsuperscript{{{_escaped(cell.symbols)}}}" if cell.marks else ""
    )


def _line(cells: Iterable[str]) -> str:
    return " & ".join(cells) + r" \\"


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
    head, *body = (_line(map(_cell, line)) for line in lines)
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
