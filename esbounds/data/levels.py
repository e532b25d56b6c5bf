"""A column's levels: which spellings are one, and how those of new rows match a run's."""

import logging
from functools import partial

import numpy as np

from esbounds.common.config.tables import DataConfig
from esbounds.data.cells import spellings
from esbounds.data.columns import MISSING_LEVELS, Column
from esbounds.data.tables import Table
from esbounds.data.tables.table import listed

_log = logging.getLogger(__name__)
_CURE = "give the column as text, spelt as it was in training"


def category_column(table: Table, name: str, settings: DataConfig) -> Column:
    """A column of categories, with what a later reading needs to know of its spelling."""
    levels = table.levels(name)[1]
    fold = settings.ignore_case or None
    column = partial(Column, name=name, kind="category", lenient=True, folded=fold)
    if not any(spellings.same_value(levels, levels)):  # only words
        return column()
    column = partial(column, typed=table.is_typed(name))
    booleans = "true" in levels or "false" in levels
    if spellings.standard(levels, booleans=booleans) != levels:
        return column(spelling="other")
    return column(spelling="booleans" if booleans else "numbers")


def twins_in(levels: list[str]) -> dict[str, list[int]]:
    """The levels that are one word in several spellings, by what those share."""
    groups: dict[str, list[int]] = {}
    for i, level in enumerate(levels):
        if spellings.folded(level) not in MISSING_LEVELS:
            groups.setdefault(spellings.folded(level), []).append(i)
    return {word: group for word, group in groups.items() if len(group) > 1}


def merged_levels(table: Table, name: str) -> tuple[np.ndarray, list[str]]:
    """`Table.levels`, with each word in its commonest spelling."""
    which, levels = table.levels(name)
    counts, kept = np.bincount(which), np.arange(len(levels))
    for group in twins_in(levels).values():
        kept[group] = group[counts[group].argmax()]
    distinct, codes = np.unique(kept, return_inverse=True)
    return codes[which], [levels[i] for i in distinct]


def coded_levels(table: Table, column: Column) -> tuple[np.ndarray, list[str]]:
    """`Table.levels` as they are hashed. A word with one spelling keeps it, as it always has."""
    which, levels = table.levels(column.name)
    if column.folded:
        return which, list(map(_word, levels))
    for word, group in twins_in(levels).items():
        for i in group:
            levels[i] = word
    return which, levels


def as_trained(table: Table, column: Column) -> tuple[np.ndarray, list[str]]:
    """`Table.levels`, spelt as in training. A number is respelt only if a column was typed."""
    which, levels = _by_value(table, column)
    if column.lenient and column.levels:
        # N/a is a level, and shares its word with n/a, which is missing. Neither is respelt.
        own = {
            word: level for level in column.levels if (word := _word(level)) not in MISSING_LEVELS
        }
        levels = [own.get(_word(level), level) for level in levels]
    return which, list(map(_word, levels)) if column.folded else levels


def _word(level: str) -> str:
    return level if level in MISSING_LEVELS else spellings.folded(level)


def _by_value(table: Table, column: Column) -> tuple[np.ndarray, list[str]]:
    which, levels = table.levels(column.name)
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
    if not (typed or column.typed) or MISSING_LEVELS.issuperset(levels):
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
