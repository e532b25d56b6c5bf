"""A sweep's one table: each row's headline, the means over its seeds, and the winner."""

from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from esbounds.certificates import remarks
from esbounds.certificates.entries import Entry
from esbounds.report.document.blocks import Block
from esbounds.report.document.groups import OF_MEANS, Group, GroupMean, mean, setting_text, spread
from esbounds.report.document.latex import latex_of
from esbounds.report.document.markdown import markdown_of
from esbounds.report.document.spreadsheet import csv_of
from esbounds.report.outline import Outline
from esbounds.report.tables import Line, PrintedTable, delta_of, significant
from esbounds.report.terminal import format_table

FILES = ("table.md", "table.tex", "table.csv")
_OF_THE_WINNER = (
    "The winner was picked by these bounds, then certified again with fresh draws, so its bound "
    "holds despite that choice. Any other row holds on its own, but not as the best of the table."
)
_NUMBERS = ("tolerance", "bound", "sd", "KL", "empirical", "test error")


class SweepRow(NamedTuple):
    name: str
    settings: dict[str, Any]  # those of the grid
    seed: int
    outline: Outline | None
    failure: str  # its status, if it has no outline

    @property
    def entry(self) -> Entry | None:
        """Its first headline, with the test error of that network, whichever loss is bounded."""
        if self.outline is None:
            return None
        entry, errors = self.outline.headline[0], _test_errors(self.outline)
        predictor = entry.certificate.predictor
        network = "stochastic" if predictor in ("smoothed", "clipped") else predictor
        return entry._replace(test_error=errors.get(network))


class _Line(NamedTuple):
    """A run's line, or that of a mean over seeds."""

    cells: Line
    entries: Sequence[Entry]
    note: str


class SweepTable(NamedTuple):
    """What is said of a sweep. The terminal and each file only draw it."""

    rows: list[SweepRow]
    priors: int  # how many each row pays for
    additions: int
    winner: SweepRow | None = None

    def as_text(self) -> str:
        return format_table(self._table())

    def files(self) -> dict[str, bytes]:
        table = self._table()
        blocks: list[Block] = [table, *table.notes]
        drawn = markdown_of(blocks), latex_of(blocks, breaks_pages=False), csv_of(self._records())
        return dict(zip(FILES, drawn, strict=True))

    def _table(self) -> PrintedTable:
        lines = self._lines()
        entries = [row.entry for row in self.rows if row.entry]
        cells = [line.cells for line in lines]
        if len(names := dict.fromkeys(map(_bound_name, entries))) == 1:
            cells = [line | {"bound on": None} for line in cells]
        notes = []
        if self.winner and self.winner.outline and (won := self.winner.entry):
            settings = {**self.winner.settings, "seed": self.winner.seed}
            point = ", ".join(f"{key} = {setting_text(value)}" for key, value in settings.items())
            guarantee, sizes = remarks.guarantees([won])[0], {e.certificate.n for e in entries}
            notes += [f"The winner is run {self.winner.name}, with {point}. {guarantee}"]
            notes += [
                f"The bounds are on {' or '.join(names)}, from "
                f"{' or '.join(f'{n:,}' for n in sorted(sizes))} examples, at delta = "
                f"{delta_of(won):f}. {self._payment} {_OF_THE_WINNER}"
            ]
            if len({entry.section for entry in entries}) > 1:
                notes.append(f"Only the bounds on the {won.section.lower()} were compared.")
        notes += remarks.conditions_of(entries)
        if any(_is_regression(entry) and entry.test_error is not None for entry in entries):
            notes.append("The test error is the mean squared error, unclipped.")
        if any(line.note == OF_MEANS for line in lines):
            notes.append(OF_MEANS)
        return PrintedTable("Sweep", cells, [*notes, remarks.ROUNDING])

    @property
    def _payment(self) -> str:
        paid = f"Each row pays for {self.priors:,} prior{'s' * (self.priors > 1)} tried."
        return paid + " Rows were added later, so this is an adaptive search." * bool(
            self.additions
        )

    def _records(self) -> list[Line]:
        """The lines for a spreadsheet, each of which carries its own caveats."""
        records: list[Line] = []
        for cells, entries, note in self._lines():
            first = entries[0].certificate if entries else None
            is_winner = bool(self.winner and cells["run"] == self.winner.name)
            sentences = (s for entry in entries for s in entry.certificate.assumptions)
            records.append(
                {
                    **{key: cell for key, cell in cells.items() if key != "bound on"},
                    "status": str(cells["status"]).removesuffix(", winner"),
                    "winner": int(is_winner),
                    "id": first.id if first else None,
                    "δ": delta_of(entries[0]) if entries else None,
                    "n": first.n if first else None,
                    "priors tried": first.inputs["priors_tried"] if first else None,
                    "assumptions": " ".join(dict.fromkeys(sentences)),
                    "notes": f"{self._payment} {note}",
                }
            )
        return records

    def _lines(self) -> list[_Line]:
        groups: dict[str, list[SweepRow]] = {}
        for row in self.rows:
            groups.setdefault(setting_text(row.settings), []).append(row)
        lines = []
        for rows in groups.values():
            lines += [self._of_run(row) for row in rows]
            if sum(row.entry is not None for row in rows) > 1:
                lines.append(_of_mean(rows))
        return lines

    def _of_run(self, row: SweepRow) -> _Line:
        entries = [row.entry] if row.entry else []
        status = entries[0].status + ", winner" * (row is self.winner) if entries else row.failure
        cells = {"run": row.name, **_settings(row), "seed": row.seed, **_numbers(entries)}
        return _Line(cells | {"status": status}, entries, _OF_THE_WINNER)


def _of_mean(rows: list[SweepRow]) -> _Line:
    entries = [row.entry for row in rows if row.entry]
    group = Group("", "", [row.outline for row in rows if row.outline])
    count = f"{len(entries)} of {len(rows)}" if len(entries) < len(rows) else f"of {len(rows)}"
    cells = {"run": f"mean {count}", **_settings(rows[0]), "seed": None, **_numbers(entries)}
    return _Line(cells | {"status": GroupMean(group, entries).status}, entries, OF_MEANS)


def _test_errors(outline: Outline) -> dict[str, float]:
    return getattr(outline.source.result, "test_errors", None) or {}


def _is_regression(entry: Entry) -> bool:
    return "classes" not in entry.certificate.inputs


def _settings(row: SweepRow) -> Line:
    return {key: setting_text(value) for key, value in row.settings.items()}


def _numbers(entries: list[Entry]) -> Line:
    """The figures of one entry, or the means of several."""
    if not entries:
        return dict.fromkeys(("bound on", *_NUMBERS))
    first, certificates = entries[0], [entry.certificate for entry in entries]
    bounds = [c.bound for c in certificates]
    error = _mean_of_all([entry.test_error for entry in entries])
    numbers = (
        _digits(_mean_of_all([c.inputs.get("tolerance") for c in certificates])),
        first.outward(mean(bounds) or 0.0),
        first.nearest(spread(bounds)),
        _digits(_mean_of_all([c.kl for c in certificates])),
        first.nearest(mean([c.empirical for c in certificates])),
        _digits(error) if _is_regression(first) else first.nearest(error),
    )
    return {"bound on": _bound_name(first), **dict(zip(_NUMBERS, numbers, strict=True))}


def _mean_of_all(values: list[Any]) -> float | None:
    return None if None in values else mean(values)


def _digits(value: float | None) -> Decimal | None:
    return None if value is None else significant(value)


def _bound_name(entry: Entry) -> str:
    return f"the {entry.section.lower()} ({entry.label})"
