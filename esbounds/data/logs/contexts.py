"""A table's contexts. They are read as a table's inputs are, but their words share one hash."""

import contextlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from esbounds.common.config.tables import DataConfig
from esbounds.data import kinds
from esbounds.data.columns import Column, Reading, encode
from esbounds.data.faults import Faults
from esbounds.data.inputs import read_inputs
from esbounds.data.prior_rows import columns_of_the_prior
from esbounds.data.tables import Table
from esbounds.data.tables.table import listed
from esbounds.data.vocabulary import fit_columns
from esbounds.errors import InputError


class Contexts(NamedTuple):
    """The columns of a log that a policy reads: numbers, then words, and then any position."""

    table: Table
    names: Sequence[str]
    position: Sequence[str]  # one name, or none
    buckets: int

    def read(self, columns: Sequence[Column] | None = None) -> tuple[np.ndarray, Reading]:
        """The cells of a run's `columns`, or else of those that the whole table shows."""
        return read_inputs(self.table, columns or self._columns(self.table), Faults())

    def fitted(self, x: np.ndarray, rows: np.ndarray, settings: DataConfig) -> tuple[Column, ...]:
        """The columns as the prior's `rows` alone show them, with what fills a gap in `x`."""
        columns = self._columns(self.table)
        own = self._columns(self.table.where(rows)) if len(rows) else columns
        first, second = ({n for c in each for n in c.of or ()} for each in (columns, own))
        if first != second:
            raise InputError(
                f"{self.table.path}: in {listed(sorted(first ^ second))}, the prior's rows hold "
                "another kind of value than the other rows; correct them, or leave the column out"
            )
        reading = columns_of_the_prior(Reading({}, columns, {}, {}, self.table), rows, settings)
        return fit_columns(reading, x, rows, settings.category_width)

    def as_array(self) -> np.ndarray:
        """The cells for a policy that recorded no columns, in which only bare numbers are such."""
        table = self.table
        lists = {n: v.shape[1] for n in self.names if (v := table.vectors(n)) is not None}
        numeric = [n for n in self.names if n in lists or table.holds_numbers(n)]
        numbers = [Column(name=n, kind="number", width=lists.get(n, 1)) for n in numeric]
        columns = self._with_the_rest(numbers)
        return encode(columns, self.read(columns)[0])  # which refuses a gap

    def _columns(self, table: Table) -> tuple[Column, ...]:
        numbers = []
        for name in self.names:
            column = kinds.column_of(table, name, DataConfig(), any_words=True)
            numbers += [column] * (column.kind == "number")
        return self._with_the_rest(numbers)

    def _with_the_rest(self, numbers: list[Column]) -> tuple[Column, ...]:
        taken = {column.name for column in numbers}
        words = tuple(name for name in self.names if name not in taken)
        features = [Column(name=", ".join(words), kind="features", width=self.buckets, of=words)]
        positions = [Column(name=name, kind="number") for name in self.position]
        return (*numbers, *(features if words else ()), *positions)


def read_numbers(table: Table, names: Sequence[str], faults: Faults) -> np.ndarray:
    """Columns of numbers or of lists, side by side, without those that are added to `faults`."""
    parts = [np.zeros((0, len(table)))]
    for name in names:
        with faults.noted():
            vectors = table.vectors(name)
            parts.append(table.numbers(name) if vectors is None else vectors.T)
    return np.vstack(parts).T  # Whole columns are much the faster to copy.


def as_numbers(table: Table, names: Sequence[str]) -> tuple[np.ndarray, list[int]]:
    """Any columns side by side, to tell rows apart by; and the places of those that are codes."""
    parts, codes = [np.zeros((len(table), 0), np.float32)], []
    for name in names:
        try:
            vectors = table.vectors(name, gaps=True)
            values = table.numbers(name, gaps=True) if vectors is None else vectors
        except InputError:
            with contextlib.suppress(InputError):  # no bound reads a column of another kind
                values = table.spellings(name)[0]
                codes.append(sum(part.shape[1] for part in parts))
                parts.append(values[:, None].astype(np.float32))
            continue
        with np.errstate(over="ignore"):
            parts.append(values.reshape(len(table), -1).astype(np.float32))
    return np.hstack(parts), codes
