"""Runs that share a setting, and the mean and spread of each of their rows."""

import difflib
import json
import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from esbounds.errors import InputError
from esbounds.report.entries import Entry, entries_of
from esbounds.report.sources import Source


class Group(NamedTuple):
    key: str  # empty for a run on its own
    value: str
    sources: list[Source]

    @property
    def name(self) -> str:
        return f"{self.key} = {self.value}" if self.key else self.value

    @property
    def differences(self) -> list[str]:
        """The settings other than seeds that vary within it."""
        keys = dict.fromkeys(key for source in self.sources for key in source.settings)
        return [
            key
            for key in keys
            if not key.endswith(("seed", "seeds"))
            and len({setting_text(source.settings.get(key)) for source in self.sources}) > 1
        ]

    @property
    def has_copies(self) -> bool:
        runs = [getattr(source.saved, "run", None) for source in self.sources]
        hashes = [run.posterior_hash for run in runs if run]
        return len(set(hashes)) < len(hashes)


class Summary(NamedTuple):
    """One row, at one δ, in each of a group's runs that has it."""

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
        """Empty unless each run has one, so that both means are over the same runs."""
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


def grouped(sources: list[Source], group_by: str) -> list[Group]:
    keys = [key.strip() for key in group_by.split(",")]
    for key in keys:
        _check_key(key, sources)
    members: dict[tuple[str, ...], list[Source]] = {}
    for source in sources:
        values = tuple(setting_text(source.settings.get(key)) for key in keys)
        members.setdefault(values, []).append(source)
    return [Group(", ".join(keys), ", ".join(values), own) for values, own in members.items()]


def summaries_of(groups: list[Group]) -> list[Summary]:
    """In the order of the rows, so that the groups of one row are next to each other."""
    rows: dict[tuple[str, float], dict[str, Summary]] = {}
    for group in groups:
        for entry in (entry for source in group.sources for entry in entries_of(source)):
            row = rows.setdefault((entry.certificate.id, entry.certificate.delta), {})
            row.setdefault(group.name, Summary(group, [])).entries.append(entry)
    return [summary for row in rows.values() for summary in row.values()]


def setting_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _check_key(key: str, sources: list[Source]) -> None:
    for source in sources:
        if source.certifications is None and key not in source.settings:
            raise InputError(
                f"cannot group by {key!r}: {source.path} holds no settings; give the run's folder"
            )
    known = list(dict.fromkeys(name for source in sources for name in source.settings))
    if key not in known:
        near = [name for name in known if key in name.split(".")][:4]
        near = near or difflib.get_close_matches(key, known, 1)
        cure = f"did you mean {' or '.join(near)}?" if near else "give one such as train.objective"
        raise InputError(f"cannot group by {key!r}: no run has that setting; {cure}")
