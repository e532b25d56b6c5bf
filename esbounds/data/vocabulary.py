"""Which levels get an input. That shapes the prior, so it is decided by the prior's rows alone."""

import logging

import numpy as np

from esbounds.data.columns import Column, Reading, cells_by_column

_log = logging.getLogger(__name__)
_FEWEST_ROWS = 2  # A level seen once is better spent on teaching the network what "other" means.
_CURE = "If it is an identifier, a date or free text, leave it out with data.ignore"


def fit_columns(
    reading: Reading, x: np.ndarray, rows: np.ndarray, widest: int
) -> tuple[Column, ...]:
    """The columns, with the levels that the prior's `rows` show. Given none, levels are hashed."""
    fitted = []
    for column, cells in cells_by_column(reading.columns, x):
        if column.kind == "number":
            _warn_of_a_counter(column, cells[:, 0])
        elif len(rows):
            column = _with_vocabulary(column, cells[rows, 0], reading.levels, widest)
        else:
            column = _hashed(column, cells[:, 0], widest)
        fitted.append(column)
    return tuple(fitted)


def _with_vocabulary(
    column: Column, cells: np.ndarray, names: dict[int, str], widest: int
) -> Column:
    codes, counts = np.unique(cells.astype(np.int64), return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[: widest - 1]
    kept = commonest[counts[commonest] >= _FEWEST_ROWS]
    if 2 * counts[kept].sum() < len(cells):
        _log.warning(
            "the column %r has %d levels in the prior's %d rows, so most rows are read as "
            "'other'. %s",
            *(column.name, len(codes), len(cells), _CURE),
        )
    levels = tuple(names[code] for code in codes[kept].tolist())
    return column.model_copy(update={"width": len(levels) + 1, "levels": levels})


def _hashed(column: Column, cells: np.ndarray, width: int) -> Column:
    if (count := len(np.unique(cells))) > min(width, len(cells) / 2):
        _log.warning(
            "the column %r has %d levels in %d rows, and they share %d inputs. %s",
            *(column.name, count, len(cells), width, _CURE),
        )
    return column.model_copy(update={"width": width})


def _warn_of_a_counter(column: Column, cells: np.ndarray) -> None:
    if column.width == 1 and (np.diff(np.sort(cells)) == 1).all():
        _log.warning("the column %r numbers the rows. %s", column.name, _CURE)
