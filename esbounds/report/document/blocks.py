"""What the Markdown and the LaTeX hold, in order."""

from collections.abc import Iterator
from typing import NamedTuple

from esbounds.report import remarks
from esbounds.report.document import tables
from esbounds.report.document.groups import Group
from esbounds.report.document.tables import Table
from esbounds.report.entries import entries_of
from esbounds.report.sources import Source


class Heading(NamedTuple):
    level: int
    text: str


Block = Heading | Table | str


def outline(sources: list[Source], groups: list[Group]) -> Iterator[Block]:
    if groups:
        yield from (Heading(1, "Means over runs"), remarks.OF_MEANS)
        yield from (note for group in groups for note in remarks.group_notes(group))
        for table in tables.summary_tables(groups):
            yield from _titled(table)
    if len(sources) > 1:
        yield from _titled(tables.overview(sources), level=1)
    for source in sources:
        yield Heading(1, source.name)
        yield remarks.facts_line(source)
        yield " ".join(remarks.about(source))
        if source.saved:
            for table in (*tables.certificate_tables(source), tables.ledger(source)):
                yield from _titled(table)
            yield Heading(2, "Assumptions")
            yield from (*remarks.assumptions_of(source), *remarks.omissions(source))
    yield Heading(1, "How to read this")
    entries = [entry for source in sources for entry in entries_of(source)]
    yield f"{remarks.ON_ITS_OWN} {remarks.ROUNDING}"
    yield " ".join(f"{mark.title()}: {why}" for mark, why in remarks.marks_of(entries).items())
    yield from (
        f"Predictor {name}: {what}" for name, what in remarks.predictors_of(entries).items()
    )


def _titled(table: Table, level: int = 2) -> list[Block]:
    return [Heading(level, table.title), table, *table.notes]
