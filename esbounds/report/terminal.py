"""An outline as plain text for the terminal."""

import textwrap
from collections.abc import Iterable

import rich.table
from rich.console import Console

from esbounds.certificates import remarks
from esbounds.certificates.entries import PARTS
from esbounds.certificates.results import Certification
from esbounds.common.text import printable
from esbounds.report.outline import Outline, outline_of
from esbounds.report.sources import source_of
from esbounds.report.tables import Line, PrintedTable, cell_text, numbers_of

_WIDTH = 100


def format_result(result: Certification, *, is_latest: bool = True) -> str:
    """The text that a command prints. `is_latest` says that its run has no later certification."""
    outline = outline_of(source_of(result, is_latest=is_latest))
    conditions = dict.fromkeys(s for section in outline.sections for s in section.conditions)
    readings = dict.fromkeys(s for section in outline.sections for s in section.notes)
    blocks = [
        _heading([outline.name, *outline.facts]),
        _paragraphs(outline.findings),
        _drawn(_certificates(outline)),
        f"{outline.estimates.title}:\n{_drawn(outline.estimates)}" if outline.estimates else "",
        _paragraphs([*conditions, *outline.warnings]),
        _paragraphs(outline.notes),
        _paragraphs([" ".join([*outline.glossary.values(), *readings]), remarks.ON_ITS_OWN]),
        _paragraphs([remarks.OF_PARTS]),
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


def _certificates(outline: Outline) -> PrintedTable:
    """All the sections as one table, so that their columns line up."""
    has_sides = any(entry.certificate.side == "lower" for entry in outline.entries)
    columns = [*PARTS, *["side"] * has_sides, "bound", "status"]
    lines: list[Line] = []
    for section in outline.sections:
        lines.append({"": section.title} | dict.fromkeys(columns))
        for entry in section.entries:
            numbers = numbers_of(entry)
            lines.append({"": f"  {entry.label}"} | {key: numbers[key] for key in columns})
    return PrintedTable("", lines)


def _paragraphs(texts: Iterable[str]) -> str:
    filled = (textwrap.fill(printable(text), _WIDTH, break_on_hyphens=False) for text in texts)
    return "\n".join(filter(None, filled))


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
