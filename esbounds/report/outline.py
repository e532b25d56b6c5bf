"""`Outline`: all that is said of one result. The terminal and every file format only draw it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from esbounds.claims.results import Certification, Evaluation, LossCertification
from esbounds.loss_names import OUTSIDE_TOLERANCE, REWARD
from esbounds.report import remarks, tables
from esbounds.report.entries import Entry, entries_of
from esbounds.report.facts import facts_of
from esbounds.report.sources import Source
from esbounds.report.tables import Table

# A short outline sets Efron-Stein beside PAC-Bayes-kl, and beside the two that usually beat it.
_COMPARED = ("efron-stein", "theorem-5", "pac-bayes-kl", "betting", "hold-out")
# These are in a result, or among its omissions, only because the user asked for them.
_ASKED_FOR = ("best", "intervals")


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
    estimates: Table | None = None
    sections: Sequence[Section] = ()
    notes: Sequence[str] = ()  # why a method is missing, or a bound is loose
    glossary: dict[str, str] = field(default_factory=dict)
    left_out: int = 0  # how many certificates a short outline does not show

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
    def ledger(self) -> Table:
        return tables.ledger(self.entries)

    @property
    def assumptions(self) -> list[str]:
        return remarks.assumptions(self.entries)


def outline_of(source: Source, *, short: bool = False) -> Outline:
    """The outline of a result. A short one picks its entries by name, and never by value."""
    if (result := source.result) is None:
        return Outline(source, facts_of(source), remarks.warnings(source))
    everything = entries_of(result)
    by_id = {entry.certificate.id: entry for entry in everything}
    headline = [by_id[name] for name in result.headline]
    entries, omitted = everything, getattr(result, "omitted", {})
    if short and headline and result[0].loss != REWARD:
        entries = [e for e in everything if e in headline or _is_essential(e, by_id, headline)]
        omitted = {name: why for name, why in omitted.items() if name in _COMPARED + _ASKED_FOR}

    findings, notes, estimates = remarks.guarantees(headline), remarks.omissions(omitted), None
    if selection := getattr(result, "selection", None):
        findings.append(remarks.verdict(selection, is_among_several=len(headline) > 1))
    if isinstance(result, Certification):
        findings += remarks.against_a_constant(result, headline)
        findings += remarks.measured_errors(result, entries)
    elif isinstance(result, Evaluation):
        estimates = tables.estimates(result, like=entries[0])
    elif isinstance(result, LossCertification):
        notes += remarks.sampling(result)
    glossary = remarks.glossary(entries)
    if short:
        glossary.pop("certified", None)
    return Outline(
        source=source,
        facts=facts_of(source),
        warnings=remarks.warnings(source),
        headline=headline,
        findings=findings,
        estimates=estimates,
        sections=_sections(entries),
        notes=notes,
        glossary=glossary,
        left_out=len(everything) - len(entries),
    )


def _is_essential(entry: Entry, ids: Collection[str], headline: list[Entry]) -> bool:
    """Whether the user asked for this entry, or it is part of the short comparison."""
    c = entry.certificate
    if entry.has_own_method or entry.has_declared_loss or entry.end or c.method in _ASKED_FOR:
        return True
    leading = {own.certificate.loss: own.certificate.predictor for own in headline}
    if c.loss not in leading:
        return c.id == f"stochastic/{OUTSIDE_TOLERANCE}/pac-bayes-kl"
    if c.form == "printed" or (c.form == "tight" and c.id.replace("/tight", "/sharp") in ids):
        return False
    if c.method == "unexpected-bernstein":  # betting is never above it
        return c.predictor == leading[c.loss] and c.id.replace(c.method, "betting") not in ids
    rival = "prior" if "classes" in c.inputs else "prior-mean"
    return c.method in _COMPARED and c.predictor in (leading[c.loss], rival)


def _sections(entries: list[Entry]) -> list[Section]:
    by_title: dict[str, list[Entry]] = {}
    for entry in entries:
        by_title.setdefault(entry.section, []).append(entry)
    return [
        Section(title, own, remarks.conditions_of(own), remarks.readings(own))
        for title, own in by_title.items()
    ]
