"""`Outline`: all that is said of one result. The terminal and every file format only draw it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from esbounds.report import remarks, tables
from esbounds.report.entries import Entry, entries_of
from esbounds.report.facts import facts_of
from esbounds.report.sources import Source
from esbounds.report.tables import PrintedTable


class Section(NamedTuple):
    """The entries on one loss, or the two of a selection."""

    title: str
    entries: list[Entry]
    conditions: list[str]
    notes: list[str]


@dataclass(frozen=True)
class Outline:
    """What is said of one result. Every string may hold a user's text, and is not escaped yet."""

    source: Source
    facts: list[str]
    warnings: list[str]
    headline: Sequence[Entry] = ()
    findings: Sequence[str] = ()  # the headline in words, then a selection's verdict or test errors
    estimates: PrintedTable | None = None
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()  # why a method is missing, or a bound is loose
    glossary: dict[str, str] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.source.name

    @property
    def entries(self) -> list[Entry]:
        return [entry for section in self.sections for entry in section.entries]

    def leads_with(self, entry: Entry) -> bool:
        return any(own.certificate.id == entry.certificate.id for own in self.headline)

    @property
    def headline_conditions(self) -> list[str]:
        return remarks.conditions_of(self.headline)

    @property
    def ledger(self) -> PrintedTable:
        return tables.ledger(self.entries)

    @property
    def assumptions(self) -> list[str]:
        return remarks.assumptions(self.entries)


def outline_of(source: Source) -> Outline:
    if (result := source.result) is None:
        return Outline(source, facts_of(source), _warnings(source))
    entries = entries_of(result)
    by_id = {entry.certificate.id: entry for entry in entries}
    headline = [by_id[name] for name in result.headline]
    findings, notes = remarks.guarantees(headline), remarks.omissions(result.omitted)
    if result.selection:
        findings.append(remarks.verdict(result.selection, is_among_several=len(headline) > 1))
    findings += remarks.against_a_constant(result, headline)
    findings += remarks.measured_errors(result, entries)
    if result.losses:
        notes += remarks.sampling(result)
    return Outline(
        source=source,
        facts=facts_of(source),
        warnings=_warnings(source),
        headline=headline,
        findings=findings,
        estimates=tables.estimates(result, like=entries[0]) if result.estimates else None,
        sections=_sections(entries),
        notes=notes,
        glossary=remarks.glossary(entries),
    )


def _sections(entries: list[Entry]) -> list[Section]:
    by_title: dict[str, list[Entry]] = {}
    for entry in entries:
        by_title.setdefault(entry.section, []).append(entry)
    return [
        Section(title, own, remarks.conditions_of(own), remarks.readings(own))
        for title, own in by_title.items()
    ]


def _warnings(source: Source) -> list[str]:
    """What could void the result, or limits it. No format leaves these out."""
    found = [_tries(source)]
    if source.result and source.result.log:
        found.append("No policy may have been fitted or tuned on this log.")
    if source.training == "diverged":
        found.append("Training diverged, so this is its last good checkpoint.")
    return list(filter(None, found))


def _tries(source: Source) -> str | None:
    result, count = source.result, source.certifications
    if result is None:
        first = "Finish it with --resume, then run" if source.training == "training" else "Run"
        return f"This run has no certification, so nothing is guaranteed. {first} esbounds certify."
    if result.run is None or count == 1:
        return None
    which = f"This run has been certified {count} times, and this is the latest."
    if count is None:
        which = f"Certification {result.number} of the run {result.run.name}, which may have more."
    return f"{which} The best of several tries is not a certificate."
