"""The values of a column of numbers, amounts, dates or lists. A missing one is NaN."""

from typing import Any

import numpy as np

from esbounds.data.cells import dates, numbers
from esbounds.data.cells.amounts import POINT_CURRENCIES, amount_in
from esbounds.data.columns import Column
from esbounds.data.tables import Table
from esbounds.data.tables.table import shown


def values_of(table: Table, column: Column) -> np.ndarray:
    """n × width values."""
    if (vectors := table.vectors(column.name, gaps=True)) is not None:
        return vectors
    if column.form:
        return _times(table, column)[:, None]
    text, usual = _without_unit(table, column), _usual_mark(column)
    values = table.numbers(column.name, gaps=True, text=text, usual_mark=usual)
    is_bare = column.percentages and not numbers.holds(table.text(column.name), "%")
    if is_bare and (large := np.abs(values) > 1).any():
        raise table.error(column.name, large, "the run read percentages here; write the %")
    return values[:, None]


def decimal_mark(table: Table, column: Column) -> str | None:
    """The mark that reads a cell such as 1,234; or None for a point, if there are no commas."""
    if table.declared_mark or column.form or table.is_typed(column.name):
        return table.declared_mark
    if (plain := table.plain(column.name)) and plain.mark == ".":
        return _usual_mark(column)
    text = _without_unit(table, column)
    mark = table.settled_mark(column.name, text, _usual_mark(column)) or _usual_mark(column)
    has_commas = numbers.holds(table.text(column.name), ",")
    return mark if mark == "," or has_commas else None


def has_ambiguous(table: Table, column: Column) -> bool:
    """Whether some value depends on the decimal mark."""
    text = _without_unit(table, column) or table.text(column.name)
    return bool(numbers.matches(numbers.respelled(text), numbers.AMBIGUOUS).any())


def _usual_mark(column: Column) -> str | None:
    return column.decimal_mark or ("." if column.unit in POINT_CURRENCIES else None)


def _without_unit(table: Table, column: Column) -> Any:
    """The text of a column of amounts, or None for any other."""
    import pyarrow as pa

    if not column.unit or table.is_typed(column.name):
        return None
    which, cells = table.spellings(column.name)
    for i, amount in enumerate(map(amount_in, cells)):
        if amount and amount.unit != column.unit:
            problem = f"{shown(cells[i])} is not in the run's unit, {column.unit!r}; convert it"
            raise table.error(column.name, which == i, problem)
        cells[i] = amount.number if amount else cells[i]
    return pa.chunked_array([pa.array(cells, pa.string()).take(which)])


def _times(table: Table, column: Column) -> np.ndarray:
    import pyarrow as pa

    which, cells = table.spellings(column.name)
    values = np.full(len(cells), np.nan)
    for i in np.flatnonzero(~numbers.matches(pa.array(cells, pa.string()), numbers.GAP)):
        try:
            is_date = column.form == "date"
            values[i] = (
                dates.days(cells[i], column.date_order) if is_date else dates.hours(cells[i])
            )
        except ValueError as why:
            raise table.error(column.name, which == i, f"{shown(cells[i])} {why}") from None
    return values[which]
