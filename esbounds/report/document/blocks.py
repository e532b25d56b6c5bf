"""Outlines as a sequence of headings, paragraphs and tables, for Markdown and LaTeX."""

from collections.abc import Iterator
from typing import NamedTuple

from esbounds.certificates import remarks
from esbounds.report.document import groups as comparison
from esbounds.report.document.groups import Group
from esbounds.report.outline import Outline
from esbounds.report.tables import PrintedTable, numbers_of


class Heading(NamedTuple):
    level: int
    text: str


Block = Heading | PrintedTable | str


def blocks_of(outlines: list[Outline], groups: list[Group]) -> Iterator[Block]:
    if groups:
        yield from (Heading(1, "Means over runs"), comparison.OF_MEANS)
        yield from (note for group in groups for note in group.notes)
        for table in comparison.summary_tables(groups):
            yield from _titled(table)
    if len(outlines) > 1:
        yield from _titled(comparison.overview(outlines), level=1)
    for outline in outlines:
        yield from _result(outline)
    yield from (Heading(1, "How to read this"), f"{remarks.ON_ITS_OWN} {remarks.ROUNDING}")
    yield " ".join(remarks.glossary([e for outline in outlines for e in outline.entries]).values())


def _result(outline: Outline) -> Iterator[Block]:
    yield from (Heading(1, outline.name), f"{'; '.join(outline.facts)}.")
    yield from (*outline.findings, *outline.headline_conditions, *outline.warnings)
    for title, entries, conditions, notes in outline.sections:
        lines = [{"method": entry.label, **numbers_of(entry)} for entry in entries]
        yield from _titled(PrintedTable(title, lines, conditions + notes))
    yield from outline.notes
    if outline.estimates:
        yield from _titled(outline.estimates)
    if outline.sections:
        yield from (*_titled(outline.ledger), Heading(2, "Assumptions"), *outline.assumptions)


def _titled(table: PrintedTable, level: int = 2) -> list[Block]:
    return [Heading(level, table.title), table, *table.notes]
