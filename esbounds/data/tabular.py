"""A CSV or Parquet table as labelled examples."""

import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.config.tables import DataConfig
from esbounds.data.columns import Column, Reading, level_code
from esbounds.data.dataset import Dataset
from esbounds.data.levels import as_trained, category_column
from esbounds.data.tables import Table, numbers, read_table
from esbounds.data.tables.table import listed, shown
from esbounds.data.target_column import holds_a_quantity, read_target
from esbounds.data.texts import HASH_CELLS, text_cells
from esbounds.errors import InputError
from esbounds.files import user_path

TABLE_KEYS = ("target", "ignore", "categorical", "labels", "text")
_log = logging.getLogger(__name__)


def read_tabular(path: Path, settings: DataConfig, columns: Sequence[Column] | None) -> Dataset:
    """A table's examples.

    `columns` are a stored run's. Without them, all that `settings` leave in are inputs.
    """
    stored = [column.name for column in columns or ()]
    table = read_table(path, header_has=[settings.target, *stored] if settings.target else ())
    if settings.target is None:
        raise InputError(
            f"{path} is a table, so name the column to predict with --target (in Python, "
            f"target=); it has {listed(table.names)}"
        )
    target = _named(table, settings.target, "the target")
    columns = tuple(columns or _input_columns(table, target, settings))
    quantities = _quantities(table, columns)
    if holds_a_quantity(table, target, settings, quantities):
        settings, quantities = (
            settings.model_copy(update={"regression": True}),
            [*quantities, target],
        )
    y, labels = read_target(table, target, settings, quantities)
    x, reading = _inputs(table, columns, quantities, lambda column: table.categories(column.name))
    return Dataset(
        x,
        y,
        classes=len(settings.labels) if settings.labels else None,
        labels=labels,
        target_range=settings.target_range,
        regression=settings.regression,
        source=str(path.resolve()),
        _reading=reading._replace(settings={key: getattr(settings, key) for key in TABLE_KEYS}),
    )


def settings_as_read(data: Dataset, settings: DataConfig) -> dict[str, Any]:
    """What a run has to store to read `data` again. Refuses `settings` that disagree."""
    used = data._reading.settings if data._reading else {}
    for key in TABLE_KEYS:
        if (asked := getattr(settings, key)) and asked != used.get(key):
            raise InputError(
                f"the config has data.{key} = {asked!r}, but the data was not read so; "
                f"give load_data a table and the same {key}="
            )
    if (labels := used.get("labels")) and settings.classes not in (None, len(labels)):
        raise InputError(f"data.classes is {settings.classes}, but data.labels has {len(labels)}")
    return {f"data.{key}": value for key, value in used.items()}


def read_rows(columns: Sequence[Column], rows: Any) -> tuple[np.ndarray, Reading]:
    """New rows as a `Dataset`'s x: from a table's path, or whatever `pyarrow.table` takes."""
    import pyarrow as pa

    if isinstance(rows, str | os.PathLike):
        table = read_table(user_path(rows), header_has=[c.name for c in columns])
    else:
        try:
            cells = pa.table(rows)
        except (pa.ArrowException, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"rows must be a table's path, or a list of values for each column: {error}"
            ) from error
        if not len(table := Table(Path("the table"), cells.column_names, cells)):
            raise InputError("the table has no rows")
    return _inputs(table, columns, _quantities(table, columns), partial(as_trained, table))


def _inputs(
    table: Table,
    columns: Sequence[Column],
    quantities: Sequence[str],
    categories: Callable[[Column], tuple[np.ndarray, list[str]]],
) -> tuple[np.ndarray, Reading]:
    """The cells, with a code for each category and each text; and what the codes stand for."""
    parts = []
    texts: dict[bytes, str] = {}
    names: dict[int, str] = {}
    for column in columns:
        name = _named(table, column.name, "an input")
        if column.kind == "number":
            parts.append(_numbers(table, name, column.width, quantities))
            continue
        if column.kind == "text":
            cells, texts = text_cells(table.texts(name))
            parts.append(cells)
            continue
        which, levels = categories(column)
        if marks := [level for level in levels if numbers.means_missing(level)]:
            _log.warning("%r in the column %r is read as a level of its own", marks[0], name)
        codes = [level_code(level) for level in levels]
        if shared := len(set(levels)) - len(set(codes)):
            _log.warning("%d levels of the column %r share their hash with another", shared, name)
        names |= dict(zip(codes, levels, strict=True))
        parts.append(np.array(codes, np.float32)[which, None])
    read = (c.model_copy(update={"width": HASH_CELLS}) if c.kind == "text" else c for c in columns)
    return np.hstack(parts), Reading({}, tuple(read), names, texts)


def _named(table: Table, name: str, role: str) -> str:
    if (found := table.find(name)) is None:
        raise InputError(
            f"{table.path} has no column {name!r} for {role}; it has {listed(table.names)}"
        )
    return found


def _quantities(table: Table, columns: Sequence[Column]) -> list[str]:
    return [_named(table, c.name, "an input") for c in columns if c.kind == "number"]


def _input_columns(table: Table, target: str, settings: DataConfig) -> list[Column]:
    ignored = {_named(table, name, "data.ignore") for name in settings.ignore or ()}
    categorical = {_named(table, name, "data.categorical") for name in settings.categorical or ()}
    if target in ignored:
        raise InputError(f"{target!r} is the target, so take it out of data.ignore")
    if not (names := [name for name in table.names if name not in ignored | {target}]):
        raise InputError(f"{table.path} has no column left to predict {target!r} from")
    text = _text_column(table, [name for name in names if name not in categorical], settings)

    def column(name: str) -> Column:
        if name == text:
            return Column(name=name, kind="text")
        return category_column(table, name) if name in categorical else _by_content(table, name)

    return list(map(column, names))


def _text_column(table: Table, inputs: Sequence[str], settings: DataConfig) -> str | None:
    """The column for a backbone: the one that is named, or else the only one of words."""
    if settings.text:
        if (name := _named(table, settings.text, "data.text")) not in inputs:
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


def _by_content(table: Table, name: str) -> Column:
    """A column's kind, from its cells.

    Every row must be of one kind, so that no certification example can tip the choice.
    """
    if (vectors := table.vectors(name)) is not None:
        return Column(name=name, kind="number", width=vectors.shape[1])
    if table.holds_numbers(name):
        return Column(name=name, kind="number")
    which, levels = table.categories(name)
    if (numeric := numbers.are_numbers(levels)).any():
        row = int(numeric[which].argmax())
        raise table.error(
            name,
            row,
            f"{shown(levels[which[row]])} reads as a number, but most of the column is text; "
            "correct it, or list the column in data.categorical or data.ignore",
        )
    return category_column(table, name)


def _numbers(table: Table, name: str, width: int, quantities: Sequence[str]) -> np.ndarray:
    try:
        vectors = table.vectors(name)
        values = table.numbers(name, quantities, gaps=True)[:, None] if vectors is None else vectors
    except InputError as error:
        raise InputError(
            f"{error}. A column of codes goes in data.categorical, and one to leave out in "
            "data.ignore"
        ) from None
    if values.shape[1] != width:
        raise table.error(name, 0, f"it holds {values.shape[1]} values, and the run needs {width}")
    if (huge := (np.abs(values) > np.finfo(np.float32).max).any(axis=1)).any():
        raise table.error(name, int(huge.argmax()), "the value is too large for float32")
    return values.astype(np.float32)
