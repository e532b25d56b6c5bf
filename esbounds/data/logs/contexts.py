"""A log's contexts as one array: the numbers, and then the hashed text.

No vocabulary is fitted, so no row is read.
"""

import contextlib
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from esbounds.data.faults import Faults
from esbounds.data.tables import Table, normalised
from esbounds.errors import InputError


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


def hashed(rows: Iterable[Iterable[tuple[str, float]]], buckets: int) -> Any:
    """A sparse matrix. Weinberger et al., "Feature Hashing for Large Scale Multitask Learning"."""
    from sklearn.feature_extraction import FeatureHasher

    return FeatureHasher(buckets, input_type="pair", dtype=np.float32).transform(rows)
