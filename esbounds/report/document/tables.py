"""The tables, before any format's escaping."""

import math
from decimal import Decimal
from typing import NamedTuple

from esbounds.report import remarks
from esbounds.report.document.groups import Group, Summary, mean, spread, summaries_of
from esbounds.report.entries import PARTS, Entry, entries_of, headline_of, sections_of
from esbounds.report.sources import Source

# Every string may be a user's, and is escaped. Numbers are rounded already.
Cell = str | int | Decimal | None
Record = dict[str, Cell]


class Table(NamedTuple):
    title: str
    records: list[Record]
    notes: list[str]

    @property
    def columns(self) -> list[str]:
        """Those with something in them."""
        return [key for key in self.records[0] if any(r[key] is not None for r in self.records)]

    @property
    def numeric_columns(self) -> set[str]:
        return {key for key in self.columns if not any(type(r[key]) is str for r in self.records)}


def cell_text(cell: Cell) -> str:
    return "" if cell is None else f"{cell:f}" if isinstance(cell, Decimal) else str(cell)


def overview(sources: list[Source]) -> Table:
    headlines = [(source, headline_of(source)) for source in sources]
    records: list[Record] = [
        {
            "run": source.name,
            "row": f"{e.section}, {e.label}" if e else None,
            "side": e.certificate.side if e else None,
            "bound": e.bound if e else None,
            "status": e.status if e else "no certification",
            "test error": e.nearest(e.test_error) if e else None,
            "δ": _delta(e) if e else None,
            "certifications": source.certifications,
        }
        for source, e in headlines
    ]
    notes = [remarks.OF_HEADLINES, remarks.ON_ITS_OWN]
    for source, e in headlines:
        own = [*remarks.warnings_of(source), *(e.declarations if e else [])]
        notes += [f"Of {source.name}: {' '.join(own)}"] if own else []
    return Table("Runs side by side", records, notes)


def certificate_tables(source: Source) -> list[Table]:
    return [
        Table(
            title,
            [{"method": entry.label, **_numbers(entry)} for entry in entries],
            remarks.section_notes(source, entries),
        )
        for title, entries in sections_of(source).items()
    ]


def ledger(source: Source) -> Table:
    """Rows of one loss that book the same shares are listed once."""
    alike: dict[tuple[str, str, Decimal], list[Entry]] = {}
    for entry in entries_of(source):
        alike.setdefault((entry.section, _shares(entry), _delta(entry)), []).append(entry)
    records: list[Record] = [
        {
            "table": section,
            "methods": "; ".join(entry.marked_label for entry in entries),
            "events and their shares": shares,
            "spent": _share(math.fsum(entries[0].certificate.delta_spent.values())),
            "δ": delta,
        }
        for (section, shares, delta), entries in alike.items()
    ]
    return Table("The δ ledger", records, [remarks.OF_THE_LEDGER])


def summary_tables(groups: list[Group]) -> list[Table]:
    sections: dict[str, list[Summary]] = {}
    for summary in summaries_of(groups):
        sections.setdefault(summary.first.section, []).append(summary)
    return [
        Table(
            title,
            [{"method": s.first.label, s.group.key: s.group.value, **_statistics(s)} for s in own],
            remarks.declarations_of(entry for s in own for entry in s.entries),
        )
        for title, own in sections.items()
    ]


def flat_certificates(sources: list[Source]) -> list[Record]:
    """For a spreadsheet, where a row must carry its own caveats."""
    return [
        {
            "run": source.name,
            "certifications": source.certifications,
            **_identity(entry),
            **_numbers(entry),
            "delta": _delta(entry),
            "delta spent": _shares(entry),
            "n": entry.certificate.n,
            "kl": None if (kl := entry.certificate.kl) is None else Decimal(f"{kl:.6g}"),
            "draws": entry.certificate.draws,
            "assumptions": " ".join(entry.certificate.assumptions),
            "notes": " ".join([*remarks.about(source), remarks.ON_ITS_OWN]),
        }
        for source in sources
        for entry in entries_of(source)
    ]


def flat_summaries(groups: list[Group]) -> list[Record]:
    notes = {group.name: remarks.group_notes(group) for group in groups}
    return [
        {
            "group by": summary.group.key,
            "group": summary.group.value,
            **_identity(summary.first),
            **{key.replace("δ", "delta"): cell for key, cell in _statistics(summary).items()},
            "assumptions": " ".join(
                dict.fromkeys(s for e in summary.entries for s in e.certificate.assumptions)
            ),
            "notes": " ".join([remarks.OF_MEANS, *notes[summary.group.name]]),
        }
        for summary in summaries_of(groups)
    ]


def _identity(entry: Entry) -> Record:
    keys = ("id", "predictor", "loss", "method", "form")
    return {key: getattr(entry.certificate, key) for key in keys}


def _numbers(entry: Entry) -> Record:
    return {
        "side": entry.certificate.side,
        "bound": entry.bound,
        "status": entry.status,
        "test error": entry.nearest(entry.test_error),
        **dict(zip(PARTS, entry.parts, strict=True)),
    }


def _statistics(summary: Summary) -> Record:
    first, bounds, errors = summary.first, summary.bounds, summary.test_errors
    return {
        "runs": len(bounds),
        "side": first.certificate.side,
        "δ": _delta(first),
        "mean": first.outward(mean(bounds) or 0.0),
        "sd": first.nearest(spread(bounds)),
        "least": first.outward(min(bounds)),
        "greatest": first.outward(max(bounds)),
        "test mean": first.nearest(mean(errors)),
        "test sd": first.nearest(spread(errors)),
        "status": summary.status,
    }


def _delta(entry: Entry) -> Decimal:
    return Decimal(repr(entry.certificate.delta))


def _shares(entry: Entry) -> str:
    spent = entry.certificate.delta_spent
    return "; ".join(f"{event} {_share(share):f}" for event, share in spent.items())


def _share(value: float) -> Decimal:
    return Decimal(f"{value:.4g}")
