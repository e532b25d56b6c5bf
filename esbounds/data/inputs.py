"""A table's input columns, and their cells as a `Dataset`'s x."""

import logging
from collections.abc import Sequence

import numpy as np

from esbounds.common.config.tables import DataConfig
from esbounds.data import kinds
from esbounds.data.columns import Column, Reading, cells_by_column, level_code
from esbounds.data.faults import Faults
from esbounds.data.levels import as_trained, category_column, coded_levels
from esbounds.data.quantities import values_of
from esbounds.data.tables import Table
from esbounds.data.tables.table import listed
from esbounds.data.texts import HASH_CELLS, text_cells
from esbounds.errors import InputError

_log = logging.getLogger(__name__)


def named(table: Table, name: str, role: str) -> str:
    if (found := table.find(name)) is None:
        raise InputError(
            f"{table.path} has no column {name!r} for {role}; it has {listed(table.names)}"
        )
    return found


def quantities_among(table: Table, columns: Sequence[Column]) -> list[str]:
    """The columns that can settle each other's decimal mark."""
    names = (table.find(c.name) for c in columns if c.kind == "number" and not c.form)
    return list(filter(None, names))


def input_columns(table: Table, target: str, settings: DataConfig, faults: Faults) -> list[Column]:
    """All the columns that `settings` leave in, but for those with `faults`."""
    ignored: set[str] = set()
    categorical: set[str] = set()
    for key, found in (("ignore", ignored), ("categorical", categorical)):
        for name in getattr(settings, key) or ():
            with faults.noted():
                found.add(named(table, name, f"data.{key}"))
    if target in ignored:
        raise InputError(f"{target!r} is the target, so take it out of data.ignore")
    if not (names := [name for name in table.names if name not in ignored and name != target]):
        raise InputError(f"{table.path} has no column left to predict {target!r} from")
    text = _text_column(table, [name for name in names if name not in categorical], settings)
    columns, among = [], len(table.names) if settings.no_header else None
    for name in names:
        with faults.noted(kinds.CURE):
            if name == text:
                column = Column(name=name, kind="text")
            else:
                column = (category_column if name in categorical else kinds.column_of)(
                    table, name, settings
                )
            columns.append(column.model_copy(update={"among": among}))
    return columns


def read_inputs(
    table: Table,
    columns: Sequence[Column],
    beside: Sequence[str],
    faults: Faults,
    mark: str | None = None,
    *,
    is_new: bool = False,
) -> tuple[np.ndarray, Reading]:
    """The cells, with a code for each category and each text; and what the codes stand for.

    Rows that are new are spelt as the run's were. All `faults` are raised at the end.
    """
    parts = []
    texts: dict[bytes, str] = {}
    names: dict[int, str] = {}
    for column in columns:
        if is_new and column.unused:
            parts.append(
                np.zeros((len(table), column.width * (column.kind == "number") or 1), "f4")
            )
            continue
        with faults.noted(kinds.CURE * (column.kind == "number" and not is_new)):
            name = named(table, column.name, "an input")
            if column.kind == "number":
                parts.append(_numbers(table, column, beside, mark))
            elif column.kind == "text":
                cells, texts = text_cells(table.texts(name))
                parts.append(cells)
            else:
                which, levels = (as_trained if is_new else coded_levels)(table, column)
                codes = [level_code(level) for level in levels]
                if shared := len(set(levels)) - len(set(codes)):
                    _log.warning(
                        "%d levels of the column %r share their hash with another", shared, name
                    )
                names |= dict(zip(codes, levels, strict=True))
                parts.append(np.array(codes, np.float32)[which, None])
    faults.raise_any()
    read = (c.model_copy(update={"width": HASH_CELLS}) if c.kind == "text" else c for c in columns)
    return np.hstack(parts), Reading({}, tuple(read), names, texts)


def as_spelt(reading: Reading, x: np.ndarray) -> list[Column]:
    """The columns with every level in `x`, so that other rows can be given the same codes."""
    columns = []
    for column, cells in cells_by_column(reading.columns, x):
        if column.kind == "category":
            levels = tuple(reading.levels[int(code)] for code in np.unique(cells))
            column = column.model_copy(update={"levels": levels})
        columns.append(column)
    return columns


def _text_column(table: Table, inputs: Sequence[str], settings: DataConfig) -> str | None:
    """The column for a backbone: the one that is named, or else the only one of words."""
    if settings.text:
        if (name := named(table, settings.text, "data.text")) not in inputs:
            raise InputError(f"{name!r} is data.text, so it cannot be a target, code or ignored")
        return name
    if not settings.backbone:
        return None
    words = [name for name in inputs if not (table.is_typed(name) or table.holds_numbers(name))]
    if len(words) != 1:
        raise InputError(
            f"a backbone reads one column of text, and {table.path} has "
            f"{listed(words) or 'none'}; name it with --set data.text=COLUMN"
        )
    return words[0]


def _numbers(table: Table, column: Column, beside: Sequence[str], mark: str | None) -> np.ndarray:
    values, name, width = values_of(table, column, beside, mark), column.name, column.width
    if np.isnan(values).all():  # A list that is missing shows no length.
        return np.full((len(table), width), np.nan, np.float32)
    if values.shape[1] != width:
        raise table.error(name, 0, f"it holds {values.shape[1]} values, and the run needs {width}")
    if (huge := (np.abs(values) > np.finfo(np.float32).max).any(axis=1)).any():
        raise table.error(name, huge, "the value is too large for float32")
    return np.where(np.isnan(values), np.nan, values).astype(np.float32)  # one NaN, to be hashed
