"""The values of a column of numbers, amounts, dates or lists. A missing one is NaN."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from esbounds.data.cells import dates, numbers
from esbounds.data.cells.amounts import POINT_CURRENCIES, amount_in
from esbounds.data.columns import Column
from esbounds.data.tables import Table
from esbounds.data.tables.table import shown


def values_of(
    table: Table, column: Column, beside: Sequence[str], declared: str | None
) -> np.ndarray:
    """n × width values. The decimal mark is the `declared` one, the table's, or the column's."""
    name = column.name
    if (vectors := table.vectors(name, gaps=True)) is not None:
        return vectors
    if column.form:
        return _times(table, column)[:, None]
    if table.is_typed(name):
        return table.numbers(name, gaps=True)[:, None]
    text, mark = _bare(table, column), declared
    if not mark and (usual := _usual_mark(column)) and not table.decimal_mark(text, beside):
        mark = usual
    elif not mark and column.decimal_mark not in (None, table.decimal_mark(text, beside)):
        row = first_ambiguous(table, column)
        if row is not None and not table.decimal_mark(text, ()):
            problem = (
                f"the run's decimal mark is {column.decimal_mark!r}, and other columns here have "
                "another, so this cell could be either; save it without thousands separators"
            )
            raise table.error(name, np.arange(len(table)) == row, problem)
    return table.numbers(name, beside, gaps=True, text=text, mark=mark)[:, None]


def decimal_mark(table: Table, column: Column, beside: Sequence[str]) -> str | None:
    """The mark that reads a cell such as 1,234; or None for a point, if there are no commas."""
    if column.form or table.is_typed(column.name):
        return None
    mark = table.decimal_mark(text := _bare(table, column), beside) or _usual_mark(column)
    return mark if mark == "," or numbers.holds(text, ",") else None


def first_ambiguous(table: Table, column: Column) -> int | None:
    """The first row whose value depends on the decimal mark."""
    rows = numbers.matches(numbers.respelled(_bare(table, column)), numbers.AMBIGUOUS)
    return int(rows.argmax()) if rows.any() else None


def _usual_mark(column: Column) -> str | None:
    return column.decimal_mark or ("." if column.unit in POINT_CURRENCIES else None)


def _bare(table: Table, column: Column) -> Any:
    """The column's text, without its unit."""
    import pyarrow as pa

    if not column.unit:
        return table.text(column.name)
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
