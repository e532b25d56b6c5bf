"""Outlines as one CSV table, in which each line carries its own caveats."""

import csv
import io
from decimal import Decimal

from esbounds.certificates import remarks
from esbounds.certificates.entries import Entry
from esbounds.common.text import inert
from esbounds.report.document import groups as means
from esbounds.report.document.comparison import Comparison, OverSeeds
from esbounds.report.document.groups import Group, summaries_of
from esbounds.report.outline import Outline
from esbounds.report.tables import Line, delta_of, numbers_of, shares_of, significant


def of_runs(outlines: list[Outline], groups: list[Group]) -> bytes:
    return csv_of(_summaries(groups) if groups else _certificates(outlines))


def of_comparison(comparison: Comparison) -> bytes:
    """A line for each setting, with the mean, sd and marks of each column."""
    lines = []
    for row in comparison.rows:
        line: Line = {**row.labels, "runs": ", ".join(run.name for run in row.runs)}
        line |= {
            key: value if " or " in value else Decimal(value) for key, value in row.facts.items()
        }
        for column in comparison.columns:
            cell = row.cells.get(column, OverSeeds([], None, None))
            line |= {f"{column.id} mean": cell.mean, f"{column.id} sd": cell.sd}
            if column.is_bound:
                line[f"{column.id} marks"] = ", ".join(cell.marks)
        lines.append(line | {"notes": " ".join([comparison.caption, *comparison.notes])})
    return _written(["delta" if key == "δ" else key for key in lines[0]], lines)


def csv_of(lines: list[Line]) -> bytes:
    return _written(
        [key.lower().replace(" ", "_").replace("δ", "delta") for key in lines[0]], lines
    )


def _written(header: list[str], lines: list[Line]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(inert, header))
    writer.writerows(map(inert, line.values()) for line in lines)
    return text.getvalue().encode()


def _certificates(outlines: list[Outline]) -> list[Line]:
    return [
        {
            "run": outline.name,
            "certifications": outline.source.certifications,
            **_identity(entry),
            **numbers_of(entry),
            "δ": delta_of(entry),
            "δ spent": shares_of(entry),
            "n": entry.certificate.n,
            "kl": None if (kl := entry.certificate.kl) is None else significant(kl, 6),
            "draws": entry.certificate.draws,
            "assumptions": " ".join(entry.certificate.assumptions),
            "notes": " ".join([*outline.warnings, *remarks.unchecked(entry), remarks.ON_ITS_OWN]),
            "headline": int(outline.leads_with(entry)),
        }
        for outline in outlines
        for entry in outline.entries
    ]


def _summaries(groups: list[Group]) -> list[Line]:
    notes = {group.name: [means.OF_MEANS, *group.notes] for group in groups}
    return [
        {
            "group by": summary.group.key,
            "group": summary.group.value,
            **_identity(summary.first),
            **means.figures_of(summary),
            "assumptions": " ".join(
                dict.fromkeys(s for e in summary.entries for s in e.certificate.assumptions)
            ),
            "notes": " ".join([*notes[summary.group.name], *remarks.unchecked(summary.first)]),
            "headline": int(any(own.leads_with(summary.first) for own in summary.group.outlines)),
        }
        for summary in summaries_of(groups)
    ]


def _identity(entry: Entry) -> Line:
    keys = ("id", "predictor", "loss", "method", "form")
    return {key: getattr(entry.certificate, key) for key in keys}
