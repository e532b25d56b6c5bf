"""An outline as plain text for the terminal."""

import textwrap
from collections.abc import Iterable

import rich.table
from rich.console import Console

from esbounds.certificates import remarks
from esbounds.certificates.results import Certification
from esbounds.common.text import printable
from esbounds.report.outline import Outline, outline_of
from esbounds.report.sources import source_of
from esbounds.report.tables import PrintedTable, cell_text

_WIDTH = 100


def format_result(result: Certification, *, is_latest: bool = True) -> str:
    """The text that a command prints. `is_latest` says that its run has no later certification."""
    outline = outline_of(source_of(result, is_latest=is_latest))
    readings = dict.fromkeys(s for section in outline.sections for s in section.notes)
    terms = [sentence for sentence in outline.glossary.values() if sentence not in outline.caveats]
    estimates = outline.estimates
    blocks = [
        format_summary(outline),
        f"{estimates.title}:\n{format_table(estimates)}" if estimates else "",
        _paragraphs(outline.notes),
        "How to read the table:\n"
        + _paragraphs([remarks.OF_PARTS, *terms, *readings], bullet=" - "),
    ]
    return "\n\n".join(filter(None, blocks))


def format_summary(outline: Outline) -> str:
    """The findings, the table of certificates and its caveats, with no explanation of terms."""
    blocks = [
        _heading([outline.name, *outline.facts]),
        _paragraphs(outline.findings),
        _drawn(outline.table),
        _paragraphs(outline.caveats),
    ]
    return "\n\n".join(filter(None, blocks))


def format_table(table: PrintedTable) -> str:
    """A table, and its notes under it."""
    return "\n\n".join([_drawn(table), *(_paragraphs([note]) for note in table.notes)])


def _heading(phrases: list[str]) -> str:
    """The phrases on as few lines as hold them, with none split."""
    first, *others = map(printable, phrases)
    lines = [f"{first}:"]
    for phrase in others:
        if len(lines[-1]) + len(phrase) + 2 > _WIDTH:
            lines.append(f"{phrase},")
        else:
            lines[-1] += f" {phrase},"
    return "\n".join(lines).removesuffix(",")


def _paragraphs(texts: Iterable[str], bullet: str = "") -> str:
    wrapper = textwrap.TextWrapper(_WIDTH, bullet, " " * len(bullet), break_on_hyphens=False)
    return "\n".join(filter(None, (wrapper.fill(printable(text)) for text in texts)))


def _drawn(table: PrintedTable) -> str:
    columns, numeric = table.columns, table.numeric_columns
    grid = rich.table.Table(box=None, pad_edge=False)
    for column in columns:
        grid.add_column(column, justify="right" if column in numeric else "left")
    for line in table.lines:
        grid.add_row(*(printable(cell_text(line[column])) for column in columns))
    # Far wider than the table, so that no digit is ever cut to fit a window.
    console = Console(width=2000, color_system=None, markup=False, emoji=False)
    with console.capture() as capture:
        console.print(grid)
    return "\n".join(line.rstrip() for line in capture.get().splitlines())
