"""The tables of one result, before any format's escaping."""

import itertools
import math
from collections.abc import Sequence
from decimal import Decimal
from typing import NamedTuple

from esbounds.certificates.entries import PARTS, Entry
from esbounds.certificates.results import Certification

# Every string may be a user's, and is escaped. Numbers are rounded already.
Cell = str | int | Decimal | None
Line = dict[str, Cell]

_OF_THE_LEDGER = (
    "A bound's proof needs a few random events, and each event may fail with its own share of δ. "
    "The shares add up to at most δ. A share is divided again among the values of any grid, and "
    "among any priors, posteriors or policies tried: with 4 priors, 0.04 leaves 0.01 for each."
)
_OF_ESTIMATES = (
    "IS is the importance-sampling estimate of the expected reward. It weights each logged reward "
    "by the policy's probability of the action over the logger's. WIS divides by the sum of the "
    'weights, and not by n. "effective rows" is the effective sample size, and "largest" is the '
    "largest weight."
)


class PrintedTable(NamedTuple):
    title: str
    lines: list[Line]
    notes: Sequence[str] = ()

    @property
    def columns(self) -> list[str]:
        """The names of the columns that have something in them."""
        return [key for key in self.lines[0] if any(line[key] is not None for line in self.lines)]

    @property
    def numeric_columns(self) -> set[str]:
        return {key for key in self.columns if all(type(x[key]) is not str for x in self.lines)}


def cell_text(cell: Cell) -> str:
    return "" if cell is None else f"{cell:f}" if isinstance(cell, Decimal) else str(cell)


def numbers_of(entry: Entry) -> Line:
    return {
        "side": entry.certificate.side,
        "bound": entry.bound,
        "status": entry.status,
        "test error": entry.nearest(entry.test_error),
        **dict(zip(PARTS, entry.parts, strict=True)),
    }


def certificates(entries: list[Entry]) -> PrintedTable:
    """The entries under their sections' titles, in one table so that their columns line up."""
    has_sides = any(entry.certificate.side == "lower" for entry in entries)
    columns = [*PARTS, *["side"] * has_sides, "bound", "status"]
    lines: list[Line] = []
    for section, own in itertools.groupby(entries, lambda entry: entry.section):
        lines.append({"": section} | dict.fromkeys(columns))
        for entry in own:
            numbers = numbers_of(entry)
            lines.append({"": f"  {entry.label}"} | {key: numbers[key] for key in columns})
    return PrintedTable("", lines)


def estimates(evaluation: Certification, like: Entry) -> PrintedTable:
    """Each target's importance-sampling estimates and weights, to the places of `like`."""
    lines: list[Line] = [
        {
            "policy": name,
            "IS": like.nearest(own.importance_sampling),
            "WIS": like.nearest(own.weighted_importance_sampling),
            "effective rows": round(own.effective_sample_size),
            "mean weight": significant(own.mean_weight),
            "largest": significant(own.largest_weight),
        }
        for name, own in evaluation.estimates.items()
    ]
    return PrintedTable("Estimates, which guarantee nothing", lines, [_OF_ESTIMATES])


def ledger(entries: list[Entry]) -> PrintedTable:
    """The shares of δ, once for the entries of a section that book the same."""
    alike: dict[tuple[str, str, Decimal], list[Entry]] = {}
    for entry in entries:
        alike.setdefault((entry.section, shares_of(entry), delta_of(entry)), []).append(entry)
    lines: list[Line] = [
        {
            "table": section,
            "methods": "; ".join(entry.marked_label for entry in own),
            "events and their shares": shares,
            "spent": significant(math.fsum(own[0].certificate.delta_spent.values())),
            "δ": delta,
        }
        for (section, shares, delta), own in alike.items()
    ]
    return PrintedTable("The δ ledger", lines, [_OF_THE_LEDGER])


def delta_of(entry: Entry) -> Decimal:
    return Decimal(repr(entry.certificate.delta))


def shares_of(entry: Entry) -> str:
    spent = entry.certificate.delta_spent
    return "; ".join(f"{event} {significant(share):f}" for event, share in spent.items())


def significant(value: float, digits: int = 4) -> Decimal:
    return Decimal(f"{value:.{digits}g}")
