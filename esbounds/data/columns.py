"""How a table's columns become a network's inputs.

A level is first replaced by a hash of its own text, so that no row's values depend on another row.
"""

import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from esbounds.data.cells.spellings import folded
from esbounds.data.limit import check_fits
from esbounds.data.tables import Table
from esbounds.errors import InputError

_OPTIONAL = Field(exclude_if=lambda value: value is None)

_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?", ".", "-", "–", "—")
MISSING_LEVELS = {case(word) for word in _MISSING for case in (str.lower, str.upper, str.title)}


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
    marks_gaps: Annotated[bool | None, _OPTIONAL] = None  # one more input follows: 1 for a gap
    form: Annotated[Literal["date", "time"] | None, _OPTIONAL] = None
    date_order: Annotated[Literal["day-first", "month-first"] | None, _OPTIONAL] = None
    unit: Annotated[str | None, _OPTIONAL] = None
    decimal_mark: Annotated[Literal[".", ","] | None, _OPTIONAL] = None  # where new rows show none
    # Whether all marks for missing are the level "", and a word in `levels` matches in any case.
    lenient: Annotated[bool | None, _OPTIONAL] = None
    folded: Annotated[bool | None, _OPTIONAL] = None  # whether words are hashed in lower case
    unused: Annotated[bool | None, _OPTIONAL] = None  # no input: empty for the prior, or a counter
    among: Annotated[int | None, _OPTIONAL] = None  # how many columns a table with no header had

    @property
    def inputs(self) -> int:
        return 0 if self.unused else self.width + bool(self.marks_gaps)


class Reading(NamedTuple):
    """What a `Dataset` remembers of its table."""

    settings: dict[str, Any]  # the keys of [data] that it was read with
    columns: tuple[Column, ...]  # a category's width and levels are not yet fitted
    levels: dict[int, str]  # by their codes
    texts: dict[bytes, str]  # by their cells
    table: Table | None = None  # its labelled rows, of which the prior's are judged again
    as_read: tuple[np.ndarray, ...] = ()  # x and y, to tell whether a copy still has those rows
    unlabelled: int = 0  # the rows that were left out
    target: Column | None = None  # a regression's
    is_guessed: bool = False  # whether the values decided between classes and a quantity


def level_code(level: str) -> int:
    """A level's hash, in 24 bits, which float32 holds exactly."""
    return int.from_bytes(hashlib.sha256(level.encode()).digest()[:3])


def is_missing(codes: np.ndarray) -> np.ndarray:
    return np.isin(codes, _missing_codes())


@functools.cache
def _missing_codes() -> list[int]:
    return list(map(level_code, MISSING_LEVELS))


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
        [c.kind == "category" or i >= c.width for c in columns for i in range(c.inputs)], bool
    )


def encode(columns: Sequence[Column] | None, x: np.ndarray) -> np.ndarray:
    """A network's inputs: `x`, with each category's code made one-hot, and each gap filled."""
    if columns is None:
        return x
    if not (indicators(columns).any() or np.isnan(x).any() or any(c.unused for c in columns)):
        return x
    width = sum(column.inputs for column in columns)
    check_fits(
        f"the table, as {len(x):,} rows of {width:,} inputs,",
        4 * len(x) * width,
        "lower data.category_width, or leave columns out with data.ignore",
    )
    encoded, start = np.zeros((len(x), width), np.float32), 0
    for column, cells in cells_by_column(columns, x):
        if column.unused:
            continue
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
                f"row {gaps.any(axis=1).argmax()}, column {column.name!r}: the value is missing, "
                "and this run has none to put there; train again, or remove the row"
            )
        cells = np.where(gaps, column.fill, cells)
    return np.column_stack([cells, gaps.any(axis=1)]) if column.marks_gaps else cells


def _slots(column: Column, codes: np.ndarray) -> np.ndarray:
    if column.lenient:
        codes = np.where(is_missing(codes), level_code(""), codes)
    if column.levels is None:
        return codes % column.width
    known = {level_code(level): slot for slot, level in enumerate(column.levels)}
    if column.lenient:  # A word that has several spellings is coded by what they share.
        known = {level_code(folded(level)): i for i, level in enumerate(column.levels)} | known
    present, which = np.unique(codes, return_inverse=True)
    return np.array([known.get(code, len(column.levels)) for code in present.tolist()])[which]
