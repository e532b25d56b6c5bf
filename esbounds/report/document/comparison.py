"""The tables of several runs: their headlines side by side, and each group's means."""

from esbounds.report import remarks
from esbounds.report.document.groups import Group, GroupMean, mean, spread, summaries_of
from esbounds.report.entries import Entry
from esbounds.report.outline import Outline
from esbounds.report.tables import Line, PrintedTable, delta_of

OF_MEANS = (
    "A mean over runs is not a certificate, and nor is the least or the greatest. The spread (sd) "
    "is the sample standard deviation, and not a confidence interval."
)
_OF_HEADLINES = "Each run's headline is picked by its name, and never by its value."


def overview(outlines: list[Outline]) -> PrintedTable:
    """A line for each bound of each run's headline."""
    lines: list[Line] = []
    notes = [_OF_HEADLINES, remarks.ON_ITS_OWN]
    for outline in outlines:
        headline: list[Entry | None] = [*outline.headline] or [None]
        lines += [
            {
                "run": outline.name,
                "headline": f"{e.section}, {e.label}" if e else None,
                "side": e.certificate.side if e else None,
                "bound": e.bound if e else None,
                "status": e.status if e else "no certificate",
                "test error": e.nearest(e.test_error) if e else None,
                "δ": delta_of(e) if e else None,
                "certifications": outline.source.certifications,
            }
            for e in headline
        ]
        if own := [*outline.warnings, *outline.headline_conditions]:
            notes.append(f"Of {outline.name}: {' '.join(own)}")
    return PrintedTable("Runs side by side", lines, notes)


def summary_tables(groups: list[Group]) -> list[PrintedTable]:
    """For each section, a line for each of its entries in each group."""
    sections: dict[str, list[GroupMean]] = {}
    for summary in summaries_of(groups):
        sections.setdefault(summary.first.section, []).append(summary)
    return [
        PrintedTable(
            title,
            [{"method": s.first.label, s.group.key: s.group.value, **statistics(s)} for s in own],
            remarks.conditions_of(entry for s in own for entry in s.entries),
        )
        for title, own in sections.items()
    ]


def statistics(summary: GroupMean) -> Line:
    first, bounds, errors = summary.first, summary.bounds, summary.test_errors
    return {
        "runs": len(bounds),
        "side": first.certificate.side,
        "δ": delta_of(first),
        "mean": first.outward(mean(bounds) or 0.0),
        "sd": first.nearest(spread(bounds)),
        "least": first.outward(min(bounds)),
        "greatest": first.outward(max(bounds)),
        "test mean": first.nearest(mean(errors)),
        "test sd": first.nearest(spread(errors)),
        "status": summary.status,
    }
