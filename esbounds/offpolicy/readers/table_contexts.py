"""A table's context columns as one array: the numeric ones, and then the hashed text."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from esbounds.data.faults import Faults
from esbounds.data.tables import Table, normalised
from esbounds.offpolicy.readers.hashing import hashed


class ContextColumns(NamedTuple):
    numeric: Sequence[str]
    text: Sequence[str]

    @classmethod
    def of(cls, table: Table, names: Sequence[str]) -> "ContextColumns":
        numeric = [n for n in names if table.holds_numbers(n) or table.vectors(n) is not None]
        return cls(numeric, [name for name in names if name not in numeric])

    def read(self, table: Table, quantities: Sequence[str], buckets: int) -> np.ndarray:
        faults, words = Faults(), np.zeros((len(table), buckets if self.text else 0), np.float32)
        numbers = read_numbers(table, self.numeric, [*quantities, *self.numeric], faults)
        for name in self.text:
            with faults.noted():
                codes, levels = table.categories(name)
                features = [[(f"{normalised(name)}={level}", 1.0)] for level in levels]
                words += hashed(features, buckets)[codes].toarray()
        faults.raise_any()
        return np.hstack([numbers.astype(np.float32), words])


def read_numbers(
    table: Table, names: Sequence[str], quantities: Sequence[str], faults: Faults
) -> np.ndarray:
    """Columns of numbers or of lists, side by side, without those that are added to `faults`."""
    parts = [np.zeros((len(table), 0))]
    for name in names:
        with faults.noted():
            vectors = table.vectors(name)
            parts.append(table.numbers(name, quantities) if vectors is None else vectors)
    return np.column_stack(parts)
