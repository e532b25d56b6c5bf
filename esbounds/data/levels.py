"""The levels of new rows, spelt as a run's were, where a typed column has lost the spelling."""

import logging
from functools import partial

import numpy as np

from esbounds.data.columns import Column
from esbounds.data.tables import Table, spellings
from esbounds.data.tables.table import listed

_log = logging.getLogger(__name__)
_CURE = "give the column as text, spelt as it was in training"


def category_column(table: Table, name: str) -> Column:
    """A column of categories, with what a later reading needs to know of its spelling."""
    levels = table.categories(name)[1]
    if not any(spellings.same_value(levels, levels)):  # only words
        return Column(name=name, kind="category")
    column = partial(Column, name=name, kind="category", typed=table.is_typed(name))
    booleans = "true" in levels or "false" in levels
    if spellings.standard(levels, booleans=booleans) != levels:
        return column(spelling="other")
    return column(spelling="booleans" if booleans else "numbers")


def as_trained(table: Table, column: Column) -> tuple[np.ndarray, list[str]]:
    """`Table.categories`, spelt as in training. Text is respelt only if training's was typed."""
    which, levels = table.categories(column.name)
    if column.levels is None:
        return which, _for_hashing(table, column, levels)
    typed = table.is_typed(column.name)
    rivals = spellings.same_value(levels, column.levels, table.precision(column.name))
    for i, (level, equal) in enumerate(zip(levels, rivals, strict=True)):
        if not equal or (level in equal and (column.typed or not typed)):
            continue
        if not (typed or column.typed):
            _log.warning(
                "the column %r is matched as it is spelt, so %r is a new level and not the run's "
                "%s; if they are one, %s",
                *(column.name, level, listed(equal), _CURE),
            )
            break
        if len(equal) > 1:
            problem = f"{level} can stand for each of the run's levels {listed(equal)}; {_CURE}"
            raise table.error(column.name, int((which == i).argmax()), problem)
        levels[i] = equal[0]
    return which, levels


def _for_hashing(table: Table, column: Column, levels: list[str]) -> list[str]:
    """The levels in a standard spelling, which is all that a prior with no levels can restore."""
    typed = table.is_typed(column.name)
    if not (typed or column.typed):
        return levels
    if column.spelling in ("numbers", "booleans"):
        return spellings.standard(levels, booleans=column.spelling == "booleans")
    if column.spelling is None:
        _log.warning(
            "the column %r is read with spellings such as %r. If training had others, %s",
            *(column.name, levels[0], _CURE),
        )
    elif typed != column.typed:
        cure = _CURE if typed else "give the column in the type that it had in training"
        problem = "the run hashes each level's spelling, which cannot be told from its value"
        raise table.error(column.name, 0, f"{problem}; {cure}")
    return levels
