"""How a table's columns become a network's inputs.

A table is read before it is split, as cells in float64: a number's value, or a hash of a level's or
a text's own letters. So no row's cells depend on another row. `encode` then makes inputs of them,
by what was fitted on the prior's rows.
"""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from esbounds.data.cells.dates import Order
from esbounds.data.cells.spellings import folded
from esbounds.data.limit import check_fits
from esbounds.data.tables import Table
from esbounds.errors import InputError

_OPTIONAL = Field(exclude_if=lambda value: value is None)

TEXT_CELLS = 4  # of 24 bits each, which stand for a text until a backbone reads it
_MISSING = ("", "na", "n/a", "#n/a", "<na>", "nan", "null", "\\n", "?", ".", "-", "–", "—")
MISSING_LEVELS = {case(word) for word in _MISSING for case in (str.lower, str.upper, str.title)}


class Column(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    kind: Literal["number", "category", "text", "features"]
    width: int = 1  # how many inputs it becomes
    levels: tuple[str, ...] | None = None  # a last input is for all others; None if hashed
    # Of levels that are numbers, dates or booleans. Release 0.3.0 recorded neither.
    typed: Annotated[bool | None, _OPTIONAL] = None  # whether they came as values, and not as text
    spelling: Annotated[Literal["numbers", "booleans", "other"] | None, _OPTIONAL] = None
    fill: Annotated[float | tuple[float, ...] | None, _OPTIONAL] = None  # for each missing number
    known: Annotated[float | None, _OPTIONAL] = None  # the share of rows with a value, or a level
    of: Annotated[tuple[str, ...] | None, _OPTIONAL] = None  # the columns that "features" hashes
    marks_gaps: Annotated[bool | None, _OPTIONAL] = None  # one more input follows: 1 for a gap
    form: Annotated[Literal["date", "time"] | None, _OPTIONAL] = None
    date_order: Annotated[Order | None, _OPTIONAL] = None
    unit: Annotated[str | None, _OPTIONAL] = None
    percentages: Annotated[bool | None, _OPTIONAL] = None  # whether it was written with %
    decimal_mark: Annotated[Literal[".", ","] | None, _OPTIONAL] = None  # where new rows show none
    # Whether all marks for missing are the level "", and a word in `levels` matches in any case.
    lenient: Annotated[bool | None, _OPTIONAL] = None
    folded: Annotated[bool | None, _OPTIONAL] = None  # whether words are hashed in lower case
    unused: Annotated[bool | None, _OPTIONAL] = None  # no input: empty for the prior, or a counter
    among: Annotated[int | None, _OPTIONAL] = None  # how many columns a table with no header had

    @property
    def cells(self) -> int:
        return 1 if self.kind == "category" else self.width

    @property
    def inputs(self) -> int:
        return 0 if self.unused else self.width + bool(self.marks_gaps)


class InputRecord(BaseModel):
    """What a run or an export records of how its data becomes the network's inputs."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    input_shape: tuple[int, ...]
    columns: tuple[Column, ...] | None = None  # a table's, fitted as the scaling is
    float64: bool = False  # whether the inputs are centred before they are rounded to float32

    def inputs(self, x: np.ndarray) -> np.ndarray:
        """Arrays or a table's cells, in the precision and the shape of the training inputs."""
        if x.dtype != np.uint8 or self.columns:
            x = x.astype(np.float64 if self.float64 else np.float32, copy=False)
        shape = (cells_in_a_row(self.columns),) if self.columns else self.input_shape
        if x.shape[1:] != shape:
            raise InputError(f"x must be a batch of shape n × {shape}, not {x.shape}")
        return encode(self.columns, x).reshape(len(x), *self.input_shape)


class Reading(NamedTuple):
    """What a `Dataset` remembers of its table."""

    settings: dict[str, Any]  # the keys of [data] that it was read with
    columns: tuple[Column, ...]  # a category's width and levels are not yet fitted
    levels: dict[float, str]  # by their codes
    texts: dict[bytes, str]  # by their cells
    table: Table | None = None  # its labelled rows, of which the prior's are judged again
    as_read: tuple[np.ndarray, ...] = ()  # x and y, to tell whether a copy still has those rows
    unlabelled: int = 0  # the rows that were left out
    targets: tuple[Column, ...] = ()  # a regression's
    is_guessed: bool = False  # whether the values decided between classes and a quantity


def level_code(level: str) -> float:
    """A level's hash: 24 bits before the point, and 24 more that float32 rounds away.

    The fingerprint and a hashed column read the first. The others keep two levels apart.
    """
    digest = hashlib.sha256(level.encode()).digest()
    return int.from_bytes(digest[:3]) * (1 + int.from_bytes(digest[3:6]) / 2**50)


def is_missing(codes: np.ndarray) -> np.ndarray:
    return np.isin(codes, np.array(_MISSING_CODES, codes.dtype))


_MISSING_CODES = list(map(level_code, MISSING_LEVELS))


def text_cells(texts: Sequence[str]) -> tuple[np.ndarray, dict[bytes, str]]:
    """Each text's hash as a row of cells; and the text that each such row stands for."""
    digests = b"".join(hashlib.sha256(text.encode()).digest()[: 3 * TEXT_CELLS] for text in texts)
    parts = np.frombuffer(digests, np.uint8).reshape(len(texts), TEXT_CELLS, 3)
    cells = parts @ np.array([2.0**16, 2**8, 1])
    return cells, {row.tobytes(): text for row, text in zip(cells, texts, strict=True)}


def texts_of(cells: np.ndarray, texts: dict[bytes, str]) -> list[str]:
    return [texts[row.tobytes()] for row in cells.astype(np.float64)]


def cells_in_a_row(columns: Sequence[Column]) -> int:
    return sum(column.cells for column in columns)


def cells_by_column(
    columns: Sequence[Column], x: np.ndarray
) -> Iterator[tuple[Column, np.ndarray]]:
    """Views of a `Dataset`'s x, in which a category is one code."""
    start = 0
    for column in columns:
        end = start + column.cells
        yield column, x[:, start:end]
        start = end


def indicators(columns: Sequence[Column]) -> np.ndarray:
    """Which of the encoded inputs belong to categories, or mark a missing number."""
    return np.array(
        [c.kind == "category" or i >= c.width for c in columns for i in range(c.inputs)], bool
    )


def as_floats(x: np.ndarray) -> np.ndarray:
    """Images in float32. Rows of numbers keep any more digits, until they are centred."""
    has_more = x.ndim == 2 and not np.can_cast(x.dtype, np.float32)
    with np.errstate(over="ignore"):
        return x.astype(np.float64 if has_more else np.float32, copy=False)


def encode(columns: Sequence[Column] | None, x: np.ndarray) -> np.ndarray:
    """A network's inputs: `x`, with each category's code made one-hot, and each gap filled."""
    if columns is None:
        return x
    if not (indicators(columns).any() or np.isnan(x).any() or any(c.unused for c in columns)):
        return x
    width = sum(column.inputs for column in columns)
    check_fits(
        f"the table, as {len(x):,} rows of {width:,} inputs,",
        x.itemsize * len(x) * width,
        "lower data.category_width, or leave columns out with data.ignore",
    )
    encoded, start = np.zeros((len(x), width), x.dtype), 0
    for column, cells in cells_by_column(columns, x):
        if column.unused:
            continue
        if column.kind != "category":
            encoded[:, start : start + column.inputs] = _filled(column, cells)
        else:
            encoded[np.arange(len(x)), start + slots(column, cells[:, 0])] = 1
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


def slots(column: Column, codes: np.ndarray) -> np.ndarray:
    """Which of a category's inputs is 1, for each code."""
    if column.lenient:
        codes = np.where(is_missing(codes), codes.dtype.type(level_code("")), codes)
    if column.levels is None:
        return codes.astype(np.int64) % column.width
    # A word that has several spellings is coded by what they share.
    spellings = [folded] * bool(column.lenient) + [str]
    known = {
        codes.dtype.type(level_code(spelt(level))): slot
        for spelt in spellings
        for slot, level in enumerate(column.levels)
    }
    present, which = np.unique(codes, return_inverse=True)
    return np.array([known.get(code, len(column.levels)) for code in present])[which]
