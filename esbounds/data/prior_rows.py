"""A table's columns as the prior's rows alone show them.

The table is read before it is split, with every row's help. Here the prior's rows are judged again
by themselves, and a disagreement is refused, so no certification row decides an input.
"""

from contextlib import suppress

import numpy as np

from esbounds.common.config.tables import DataConfig
from esbounds.data import kinds
from esbounds.data.columns import Column, Reading
from esbounds.data.faults import Faults
from esbounds.data.levels import category_column, merged_levels, twins_in
from esbounds.data.quantities import decimal_mark, has_ambiguous
from esbounds.data.tables import Table
from esbounds.data.tables.table import shown
from esbounds.errors import InputError


def columns_of_the_prior(reading: Reading, rows: np.ndarray, settings: DataConfig) -> Reading:
    """The reading, with the columns that these `rows` give. A data-free prior has no rows."""
    if (whole := reading.table) is None:
        return reading
    own, faults = whole.where(rows) if len(rows) else whole, Faults()
    codes = {whole.find(name) for name in settings.categorical or ()}
    columns = []
    for column in reading.columns:
        with faults.noted():
            if column.kind in ("number", "category") and len(rows):
                column = _judged_again(own, column, settings, is_code=column.name in codes)
            elif column.kind == "category" and not column.folded:
                _refuse_twins(whole, column.name)
            if column.kind == "number" and not column.unused:
                column = _with_mark(whole, own, column)
            columns.append(column)
    for column in reading.targets:
        with faults.noted():
            _with_mark(whole, own, column)
    faults.raise_any()
    if all(column.unused for column in columns):
        raise InputError(f"every input is missing in the prior's rows of {whole.path}")
    return reading._replace(columns=tuple(columns))


def _judged_again(own: Table, column: Column, settings: DataConfig, *, is_code: bool) -> Column:
    name = column.name
    if kinds.is_empty(own, name) or own.is_spare(name):  # Only the other rows made it an input.
        return column.model_copy(update={"unused": True})
    found = (category_column if is_code else kinds.column_of)(own, name, settings)
    if any(
        getattr(found, key) != getattr(column, key) for key in ("kind", "width", "form", "unit")
    ):
        raise InputError(
            f"{own.path}, column {name!r}: the prior's rows hold another kind of value than the "
            f"other rows. {kinds.CURE}"
        )
    if found.date_order != column.date_order:
        raise InputError(
            f"{own.path}, column {name!r}: the prior's rows do not show the order of day, month "
            f"and year; say so with --set data.date_order={column.date_order or 'day-first'}"
        )
    levels = tuple(merged_levels(own, name)[1]) if found.kind == "category" else None
    return found.model_copy(update={"among": column.among, "levels": levels})


def _with_mark(whole: Table, own: Table, column: Column) -> Column:
    """The column with its decimal mark, on which the prior's rows must agree with all the rows."""
    used = decimal_mark(whole, column)
    with suppress(InputError):
        mark = decimal_mark(own, column)
        if (mark == ",") == (used == ",") or not has_ambiguous(whole, column):
            return column.model_copy(update={"decimal_mark": mark})
    raise InputError(
        f"{own.path}, column {column.name!r}: a cell such as 1,234 may be a decimal or hold a "
        "thousands separator, and the prior's rows do not show which; set data.decimal_mark to "
        f"{used or '.'!r}"
    )


def _refuse_twins(table: Table, name: str) -> None:
    """With no levels of its own, a prior could learn of a second spelling only from the sample."""
    which, levels = table.levels(name)
    if twins := next(iter(twins_in(levels).values()), None):
        first, second = (shown(levels[i]) for i in twins[:2])
        problem = f"{second} is also written {first}, and a data-free prior hashes each spelling"
        raise table.error(name, which == twins[1], f"{problem}; set data.ignore_case=true")
