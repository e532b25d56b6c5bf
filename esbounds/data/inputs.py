"""A table's input columns, and their cells as a `Dataset`'s x."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from esbounds.common.config.tables import DataConfig
from esbounds.data import kinds
from esbounds.data.columns import (
    TEXT_CELLS,
    Column,
    Reading,
    cells_by_column,
    cells_in_a_row,
    is_missing,
    level_code,
    slots,
    text_cells,
)
from esbounds.data.faults import Faults
from esbounds.data.levels import as_trained, category_column, coded_levels
from esbounds.data.quantities import decimal_mark, values_of
from esbounds.data.tables import Table, normalised
from esbounds.data.tables.table import listed, shown
from esbounds.errors import InputError

_TOO_UNLIKELY = 1e-3
_MOST_KNOWN = 0.99  # so that a single row may always have a gap, or a new level


def named(table: Table, name: str, role: str) -> str:
    if (found := table.find(name)) is None:
        raise InputError(
            f"{table.path} has no column {name!r} for {role}; it has {listed(table.names)}"
        )
    return found


def quantities_among(columns: Sequence[Column]) -> list[str]:
    return [column.name for column in columns if column.kind == "number" and not column.form]


def input_columns(
    table: Table, targets: Sequence[str], settings: DataConfig, faults: Faults
) -> list[Column]:
    """All the columns that `settings` leave in, but for those with `faults`."""
    ignored: set[str] = set()
    categorical: set[str] = set()
    for key, found in (("ignore", ignored), ("categorical", categorical)):
        for name in getattr(settings, key) or ():
            with faults.noted():
                found.add(named(table, name, f"data.{key}"))
    for target in ignored.intersection(targets):
        raise InputError(f"{target!r} is the target, so take it out of data.ignore")
    if settings.group:
        if (group := named(table, settings.group, "data.group")) in targets:
            raise InputError(f"{group!r} is the target, so it cannot be data.group")
        ignored.add(group)
    if not (names := [name for name in table.names if name not in {*ignored, *targets}]):
        raise InputError(f"{table.path} has no column left to predict {listed(targets)} from")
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
    table: Table, columns: Sequence[Column], faults: Faults, *, is_new: bool = False
) -> tuple[np.ndarray, Reading]:
    """The cells, with a code for each category and each text; and what the codes stand for.

    Rows that are new are spelt as the run's were. All `faults` are raised at the end.
    """
    read = [c.model_copy(update={"width": TEXT_CELLS}) if c.kind == "text" else c for c in columns]
    reading = Reading({}, tuple(read), {}, {})
    x = np.zeros((len(table), cells_in_a_row(read)), order="F")
    for column, cells in cells_by_column(read, x):
        if is_new and column.unused:
            continue
        with faults.noted(kinds.CURE * (column.kind == "number" and not is_new)):
            for name in column.of or [column.name]:
                named(table, name, "an input")
            if column.kind == "number":
                cells[:] = _numbers(table, column)
            elif column.kind == "features":
                cells[:] = _features(table, column)
            elif column.kind == "text":
                cells[:], texts = text_cells(table.texts(column.name))
                reading.texts.update(texts)
            else:
                which, levels = (as_trained if is_new else coded_levels)(table, column)
                codes = list(map(level_code, levels))
                reading.levels.update(zip(codes, levels, strict=True))
                cells[:, 0] = np.array(codes)[which]
            if is_new:
                _refuse_useless(table, column, cells)
    faults.raise_any()
    return x, reading


def read_new_rows(table: Table, columns: Sequence[Column]) -> tuple[np.ndarray, Reading]:
    wanted: dict[str, str] = {}
    for name in (name for c in columns if not c.unused for name in c.of or [c.name]):
        if (found := table.find(name)) and wanted.setdefault(found, name) != name:
            raise InputError(
                f"{table.path} has one column {found!r} for the run's {wanted[found]!r} and "
                f"{name!r}; give both, spelt as in training"
            )
    return read_inputs(table.for_a_run(quantities_among(columns)), columns, Faults(), is_new=True)


def as_spelt(reading: Reading, x: np.ndarray) -> list[Column]:
    """The columns with every level in `x`, so that other rows can be given the same codes."""
    columns = []
    for column, cells in cells_by_column(reading.columns, x):
        if column.kind == "category":
            levels = tuple(reading.levels[code] for code in np.unique(cells))
            column = column.model_copy(update={"levels": levels})
        elif column.kind == "number" and reading.table:
            column = column.model_copy(update={"decimal_mark": decimal_mark(reading.table, column)})
        columns.append(column)
    return columns


def hashed(rows: Iterable[Iterable[tuple[str, float]]], buckets: int) -> Any:
    """A sparse matrix. Weinberger et al., "Feature Hashing for Large Scale Multitask Learning"."""
    from sklearn.feature_extraction import FeatureHasher

    return FeatureHasher(buckets, input_type="pair", dtype=np.float32).transform(rows)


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


def _numbers(table: Table, column: Column) -> np.ndarray:
    values, name, width = values_of(table, column), column.name, column.width
    if (gaps := np.isnan(values)).all():  # A list that is missing shows no length.
        return np.array(np.nan)
    if values.shape[1] != width:
        raise table.error(name, 0, f"it holds {values.shape[1]} values, and the run needs {width}")
    if (huge := np.abs(values) > np.finfo(np.float32).max).any():
        raise table.error(name, huge.any(axis=1), "the value is too large for float32")
    return np.where(gaps, np.nan, values) if gaps.any() else values  # one NaN, to be hashed


def _features(table: Table, column: Column) -> np.ndarray:
    """Several columns of words, hashed into the same inputs."""
    parts = []
    for name in column.of or ():
        which, levels = table.categories(name, gaps=True)
        features = [[(f"{normalised(name)}={level}", 1.0)] for level in levels]
        parts.append(hashed(features, column.width)[which])
    return sum(parts[1:], parts[0]).toarray()


def _refuse_useless(table: Table, column: Column, cells: np.ndarray) -> None:
    """Refuses new rows that tell the run nothing in a column, unless chance explains that."""
    chance = 1 - min(column.known or 0, _MOST_KNOWN)
    if chance ** len(cells) > _TOO_UNLIKELY:
        return
    gaps = is_missing(cells[:, 0]) if column.kind == "category" else np.isnan(cells)
    where = f"{table.path}, column {column.name!r}"
    if gaps.all():
        raise InputError(f"{where}: every value is missing, which the run's were not; fill it in")
    if column.levels and (gaps | (slots(column, cells[:, 0]) == len(column.levels))).all():
        given = shown(table.texts(column.name)[gaps.argmin()])
        raise InputError(
            f"{where}: the run knows none of its values, such as {given}; it knows "
            f"{listed(column.levels, 5)}. Spell them so, and check that it is the right column"
        )
