"""Several runs side by side, and the mean and spread of those that share a setting."""

import difflib
import json
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from esbounds.certificates import remarks
from esbounds.certificates.entries import Entry
from esbounds.errors import InputError
from esbounds.report.outline import Outline
from esbounds.report.sources import Source
from esbounds.report.tables import Line, PrintedTable, delta_of


class Group(NamedTuple):
    key: str  # empty for a run on its own
    value: str
    outlines: list[Outline]

    @property
    def name(self) -> str:
        return f"{self.key} = {self.value}" if self.key else self.value

    @property
    def notes(self) -> list[str]:
        """What keeps its mean from being one over seeds alone."""
        notes, sources = [], [outline.source for outline in self.outlines]
        differences = [
            key
            for key in dict.fromkeys(key for source in sources for key in source.settings)
            if not key.endswith(("seed", "seeds"))
            and len({setting_text(source.settings.get(key)) for source in sources}) > 1
        ]
        if differences:
            notes.append(f"The runs with {self.name} also differ in {', '.join(differences)}.")
        results = [source.result for source in sources]
        hashes = [own.run.posterior_hash for own in results if own and own.run]
        if len(set(hashes)) < len(hashes):
            notes.append(f"Some runs with {self.name} have the same weights.")
        return notes + named_warnings(self.outlines)


class GroupMean(NamedTuple):
    """One entry, at one δ, in each of a group's runs that has it."""

    group: Group
    entries: list[Entry]

    @property
    def first(self) -> Entry:
        return self.entries[0]

    @property
    def bounds(self) -> list[float]:
        return [entry.certificate.bound for entry in self.entries]

    @property
    def test_errors(self) -> list[float]:
        """The runs' test errors if each has one, so that both means are over the same runs."""
        errors = [entry.test_error for entry in self.entries if entry.test_error is not None]
        return errors if len(errors) == len(self.entries) else []

    @property
    def marks(self) -> list[str]:
        counts = Counter(mark for entry in self.entries for mark in entry.marks)
        del counts["certified"]
        return [m if n == len(self.entries) else f"{n} {m}" for m, n in counts.items()]

    @property
    def status(self) -> str:
        return ", ".join(["not a certificate", *self.marks])


def mean(values: Sequence[float]) -> float | None:
    return statistics.mean(values) if values else None


def spread(values: Sequence[float]) -> float | None:
    return statistics.stdev(values) if len(values) > 1 else None


def named_warnings(outlines: list[Outline]) -> list[str]:
    """Each run's warnings under its name, for where runs are shown without their own sections."""
    return [f"Of {own.name}: {' '.join(own.warnings)}" for own in outlines if own.warnings]


def checked_keys(outlines: list[Outline], group_by: str) -> list[str]:
    keys = [key.strip() for key in group_by.split(",")]
    for key in keys:
        _check_key(key, [outline.source for outline in outlines])
    return keys


def grouped(outlines: list[Outline], keys: list[str]) -> list[Group]:
    members: dict[tuple[str, ...], list[Outline]] = {}
    for outline in outlines:
        values = tuple(setting_text(outline.source.settings.get(key)) for key in keys)
        members.setdefault(values, []).append(outline)
    return [Group(", ".join(keys), ", ".join(values), own) for values, own in members.items()]


def summaries_of(groups: list[Group]) -> list[GroupMean]:
    """A summary of each entry in each group, with those of one entry next to each other."""
    alike: dict[tuple[str, float], dict[str, GroupMean]] = {}
    for group in groups:
        for entry in (entry for outline in group.outlines for entry in outline.entries):
            by_group = alike.setdefault((entry.certificate.id, entry.certificate.delta), {})
            by_group.setdefault(group.name, GroupMean(group, [])).entries.append(entry)
    return [summary for by_group in alike.values() for summary in by_group.values()]


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _check_key(key: str, sources: list[Source]) -> None:
    for source in sources:
        if source.result and source.certifications is None and key not in source.settings:
            raise InputError(
                f"cannot group by {key!r}: {source.path} holds no settings; give the run's folder"
            )
    known = list(dict.fromkeys(name for source in sources for name in source.settings))
    if key not in known:
        near = [name for name in known if key in name.split(".")][:4]
        near = near or difflib.get_close_matches(key, known, 1)
        cure = f"did you mean {' or '.join(near)}?" if near else "give one such as train.objective"
        raise InputError(f"cannot group by {key!r}: no run has that setting; {cure}")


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
            [{"method": s.first.label, s.group.key: s.group.value, **figures_of(s)} for s in own],
            remarks.conditions_of(entry for s in own for entry in s.entries),
        )
        for title, own in sections.items()
    ]


def figures_of(summary: GroupMean) -> Line:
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
