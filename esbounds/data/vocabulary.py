"""Which levels get an input, and what fills a gap. The prior's rows alone decide them."""

import logging

import numpy as np

from esbounds.data.columns import Column, Reading, cells_by_column

_log = logging.getLogger(__name__)
_FEWEST_ROWS = 2  # A level seen once is better spent on teaching the network what "other" means.
_CURE = "If it is an identifier, a date or free text, leave it out with data.ignore"


def fit_columns(
    reading: Reading, x: np.ndarray, rows: np.ndarray, widest: int, constant: float = 0.0
) -> tuple[Column, ...]:
    """The columns, with the levels that the prior's `rows` show. Given none, levels are hashed.

    A missing number becomes the median of those rows, or else the `constant`.
    """
    fitted = []
    for column, cells in cells_by_column(reading.columns, x):
        if column.kind == "number":
            _warn_of_a_counter(column, cells[:, 0])
            column = (
                _with_fill(column, cells[:, 0], rows, constant) if column.width == 1 else column
            )
        elif column.kind == "text":
            pass  # a backbone has made it numbers
        elif len(rows):
            column = _with_vocabulary(column, cells[rows, 0], reading.levels, widest)
        else:
            column = _hashed(column, cells[:, 0], widest)
        fitted.append(column)
    return tuple(fitted)


def _with_fill(column: Column, cells: np.ndarray, rows: np.ndarray, constant: float) -> Column:
    present = cells[rows][~np.isnan(cells[rows])]
    fill = float(np.quantile(present, 0.5, method="lower")) if len(present) else constant
    if gaps := int(np.isnan(cells).sum()):
        whose = "the median of the prior's rows" if len(present) else "a constant"
        _log.warning(
            "the column %r has %d missing values; filled with %g, %s",
            column.name,
            gaps,
            fill,
            whose,
        )
    return column.model_copy(update={"fill": fill, "marks_gaps": len(present) < len(rows) or None})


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
