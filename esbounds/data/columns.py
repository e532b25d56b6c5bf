"""How a table's columns become a network's inputs.

A level is first replaced by a hash of its own text, so that no row's values depend on another row.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from esbounds.data.limit import check_fits
from esbounds.errors import InputError

_OPTIONAL = Field(exclude_if=lambda value: value is None)


class Column(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: Literal["number", "category", "text"]
    width: int = 1  # how many inputs it becomes
    levels: tuple[str, ...] | None = None  # a last input is for all others; None if hashed
    # Of levels that are numbers, dates or booleans. Release 0.3.0 recorded neither.
    typed: Annotated[bool | None, _OPTIONAL] = None  # whether they came as values, and not as text
    spelling: Annotated[Literal["numbers", "booleans", "other"] | None, _OPTIONAL] = None
    fill: Annotated[float | None, _OPTIONAL] = None  # for a missing number
    marks_gaps: Annotated[bool | None, _OPTIONAL] = None  # in one more input, after its own

    @property
    def inputs(self) -> int:
        return self.width + bool(self.marks_gaps)


class Reading(NamedTuple):
    """What a `Dataset` remembers of its table."""

    settings: dict[str, Any]  # the keys of [data] that it was read with
    columns: tuple[Column, ...]  # a category's width and levels are not yet fitted
    levels: dict[int, str]  # by their codes
    texts: dict[bytes, str]  # by their cells


def level_code(level: str) -> int:
    """A level's hash, in 24 bits, which float32 holds exactly."""
    return int.from_bytes(hashlib.sha256(level.encode()).digest()[:3])


def cells_by_column(
    columns: Sequence[Column], x: np.ndarray
) -> Iterator[tuple[Column, np.ndarray]]:
    """Views of a `Dataset`'s x, in which a category is one code."""
    start = 0
    for column in columns:
        end = start + (1 if column.kind == "category" else column.width)
        yield column, x[:, start:end]
        start = end


def indicators(columns: Sequence[Column]) -> np.ndarray:
    """Which of the encoded inputs belong to categories, or mark a missing number."""
    return np.array(
        [c.kind == "category" or i >= c.width for c in columns for i in range(c.inputs)]
    )


def encode(columns: Sequence[Column] | None, x: np.ndarray) -> np.ndarray:
    """A network's inputs: `x`, with each category's code made one-hot, and each gap filled."""
    if columns is None or not (indicators(columns).any() or np.isnan(x).any()):
        return x
    width = sum(column.inputs for column in columns)
    check_fits(
        f"the table, as {len(x):,} rows of {width:,} inputs,",
        4 * len(x) * width,
        "lower data.category_width, or leave columns out with data.ignore",
    )
    encoded, start = np.zeros((len(x), width), np.float32), 0
    for column, cells in cells_by_column(columns, x):
        if column.kind != "category":
            encoded[:, start : start + column.inputs] = _filled(column, cells)
        else:
            encoded[np.arange(len(x)), start + _slots(column, cells[:, 0].astype(np.int64))] = 1
        start += column.inputs
    return encoded


def _filled(column: Column, cells: np.ndarray) -> np.ndarray:
    if (gaps := np.isnan(cells)).any():
        if column.fill is None:
            raise InputError(
                f"row {gaps.argmax()}, column {column.name!r}: the value is missing, and this run "
                "has none to put there; train again, or remove the row"
            )
        cells = np.where(gaps, column.fill, cells)
    return np.hstack([cells, gaps]) if column.marks_gaps else cells


def _slots(column: Column, codes: np.ndarray) -> np.ndarray:
    if column.levels is None:
        return codes % column.width
    known = {level_code(level): slot for slot, level in enumerate(column.levels)}
    present, which = np.unique(codes, return_inverse=True)
    return np.array([known.get(code, len(known)) for code in present.tolist()])[which]
