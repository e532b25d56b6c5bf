"""Groups: rows that belong together, such as a patient's visits, and count as one example."""

from typing import Any

import numpy as np

from esbounds.data.cells.spellings import standard
from esbounds.data.tables import Table, read_table
from esbounds.data.tables.typed import column_of
from esbounds.errors import InputError


def name_of_groups(labels: Any) -> str:
    """What the guarantee calls a group: the name of a data frame's column, if it has one."""
    return str(getattr(labels, "name", None) or "group")


def groups_in(table: Table, column: str) -> np.ndarray:
    """Each row's group, numbered in the order of their first rows."""
    if table.is_typed(column) and table.holds_numbers(column):
        labels = table.ids(column)
    else:  # Splitting a group would void the bound, so 7, 07 and 7.0 are one.
        which, levels = table.categories(column, in_any_case=True)
        labels = np.unique(standard(levels, booleans=False), return_inverse=True)[1][which]
    _, first, groups = np.unique(labels, return_index=True, return_inverse=True)
    return np.argsort(np.argsort(first))[groups]


def checked_groups(name: str, labels: Any, rows: int) -> np.ndarray:
    """`groups_in`, of a number or a text for each row."""
    return groups_in(
        read_table({name: group_cells(name, labels, rows)}, keep_empty_rows=True), name
    )


def group_cells(name: str, labels: Any, rows: int) -> Any:
    """The labels as an Arrow column."""
    array = labels if hasattr(labels, "shape") else np.array(labels, object)
    if array.shape != (rows,):
        raise InputError(
            f"{name} must hold a label for each of the {rows:,} rows, and has the shape "
            f"{array.shape}"
        )
    return column_of(array if hasattr(array, "to_numpy") else np.asarray(array))


def count_examples(rows: np.ndarray, groups: np.ndarray | None) -> int:
    """How many independent examples these rows make."""
    return len(rows if groups is None else np.unique(groups[rows]))


def first_rows(groups: np.ndarray | None, size: int) -> tuple[np.ndarray, np.ndarray]:
    """The first row of each example, and each row's example."""
    if groups is None:
        return np.arange(size), np.arange(size)
    return np.unique(groups, return_index=True, return_inverse=True)[1:]
