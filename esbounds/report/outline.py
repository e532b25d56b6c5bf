"""`Outline`: all that is said of one result. The terminal and every file format only draw it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from esbounds.certificates import remarks
from esbounds.certificates.entries import Entry, entries_of
from esbounds.certificates.loss import REWARD
from esbounds.certificates.results import Certification
from esbounds.report import tables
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
    def caveats(self) -> list[str]:
        """What must stay with its table of certificates."""
        is_smoothed = any(entry.whose == "smoothed" for entry in self.headline)
        terms = [self.glossary["smoothed"]] if is_smoothed and "smoothed" in self.glossary else []
        return [*terms, *remarks.conditions_of(self.entries), *self.warnings, remarks.ON_ITS_OWN]

    @property
    def table(self) -> PrintedTable:
        return tables.certificates(self.entries)

    @property
    def ledger(self) -> PrintedTable:
        return tables.ledger(self.entries)

    @property
    def assumptions(self) -> list[str]:
        return remarks.assumptions(self.entries)


def outline_of(source: Source) -> Outline:
    if (result := source.result) is None:
        return Outline(source, facts_of(source), warnings_of(source))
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
        warnings=warnings_of(source),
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


def warnings_of(source: Source) -> list[str]:
    """What could void the result, or limits it. No format leaves these out."""
    found = [_tries(source)]
    if source.result and source.result.log:
        found.append(
            "These bounds hold only for policies that were not fitted or tuned on this log."
        )
    if source.training == "diverged":
        found.append("Training diverged, so the run holds its last good checkpoint.")
    return list(filter(None, found))


def _tries(source: Source) -> str | None:
    result, count = source.result, source.certifications
    if result is None:
        first = "Finish it with --resume, then run" if source.training == "training" else "Run"
        return f"This run has no certification, so nothing is guaranteed. {first} esbounds certify."
    if result.run is None or count == 1:
        return None
    which = f"This run has been certified {count} times, and this is the latest result."
    if count is None:
        which = (
            f"This is certification {result.number} of {result.run.name}. It cannot show whether "
            "later ones were made."
        )
    return (
        f"{which} If you certify a run several times and keep the tightest result, the chances of "
        "failure add up: 2 tries at delta = 0.05 may fail with probability 0.1."
    )


def facts_of(source: Source) -> list[str]:
    """Short phrases, such as `delta = 0.05`."""
    data = source.settings["data.source"]
    facts = [source.kind, f"data from {data or 'Python'}"]
    if (result := source.result) is not None:
        facts += [*_sample(result), f"delta = {_distinct(repr(c.delta) for c in result)}"]
        facts += [*_posterior(result), *_choices(result)]
    return list(filter(None, facts))


def _sample(result: Certification) -> list[str]:
    first = result[0]
    n = f"n = {_distinct(f'{c.n:,}' for c in result)}"
    n += " rows" if first.loss == REWARD else " examples"
    if result.run:
        return [f"certification {result.number}", f"{n} unseen by the prior"]
    if result.log:
        mean = Entry(first, "").nearest(result.log.mean_reward)
        return [n, f"the logger's mean reward {mean:f}"]
    if result.losses:
        return [f"{result.losses.count:,} losses", n]
    return [n]


def _posterior(result: Certification) -> list[str]:
    sampled = [c for c in result if c.draws and c.kl is not None]
    if not sampled:
        return []
    first = sampled[0]
    kl = f"KL = {first.kl:,.1f}" if (first.kl or 0) >= 1000 else f"KL = {first.kl:.4g}"
    if len({c.draws for c in sampled}) > 1:
        return [kl, *dict.fromkeys(f"{c.draws:,} weight draws for {c.method}" for c in sampled)]
    draws = f"{first.draws:,} independent weight draws" if first.draws != 1 else "1 weight draw"
    size = first.inputs.get("block_size", 1)
    facts = [kl, f"{draws} of {size:,} examples each" if size > 1 else draws]
    if any(c.inputs.get("monte_carlo") == "quadrature" for c in result):
        facts.append("none for the error rate, which is integrated")
    return facts


def _choices(result: Certification) -> list[str]:
    facts, first = [], result[0].inputs
    if chosen := next((c.inputs for c in result if "prior_scales" in c.inputs), None):
        scales, choices = chosen["prior_scales"], len(chosen["prior_scale_grid"])
        nats = len(scales) * math.log(choices)
        several = f"{len(scales)} prior scales of {choices}, for {nats:.1f} more nats"
        facts.append(several if scales[1:] else f"prior scale {scales[0]:g} of {choices}")
    if (tried := first["priors_tried"]) > 1:
        what = "models tried" if result[0].predictor == "deterministic" else "priors tried"
        what = "policies share delta" if result.log else what
        facts.append(f"{tried} {what}")
    return facts


def _distinct(values: Iterable[str]) -> str:
    return " or ".join(dict.fromkeys(values))
