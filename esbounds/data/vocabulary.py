"""Which levels get an input, and what fills a gap. The prior's rows alone decide them."""

import logging

import numpy as np

from esbounds.data.cells.spellings import folded
from esbounds.data.columns import Column, Reading, cells_by_column, is_missing, level_code
from esbounds.data.tables.table import listed
from esbounds.errors import InputError

_log = logging.getLogger(__name__)
_FEWEST_ROWS = 2  # A level seen once is better spent on teaching the network what "other" means.
_CURE = "If it is an identifier or free text, leave it out with data.ignore"


def fit_columns(
    reading: Reading, x: np.ndarray, rows: np.ndarray, widest: int, constant: float = 0.0
) -> tuple[Column, ...]:
    """The columns, with the levels that the prior's `rows` show. Given none, levels are hashed.

    A missing number becomes the median of those rows, or else the `constant`.
    """
    fitted, filled = [], []
    for column, cells in cells_by_column(reading.columns, x):
        if column.unused or column.kind == "text":
            pass  # a backbone has made a text numbers
        elif counts_rows(column, cells):  # In a sorted file it would give the label away.
            column = column.model_copy(update={"unused": True})
        elif column.kind == "number":
            column = _with_fill(column, cells[rows], constant)
            filled += [column.name] * bool(np.isnan(cells).any())
        elif len(rows):
            column = _with_vocabulary(column, cells[rows, 0], reading.levels, widest)
        else:
            column = _hashed(column, cells[:, 0], widest)
        fitted.append(column)
    if all(column.unused for column in fitted):
        raise InputError("the table has no input but a column that numbers its rows")
    if filled:
        what = "the median of the prior's rows" if len(rows) else f"{constant:g}"
        _log.warning("missing values in %s are filled with %s", listed(filled, 5), what)
    return tuple(fitted)


def _with_fill(column: Column, cells: np.ndarray, constant: float) -> Column:
    present = cells[~np.isnan(cells)]
    fill = float(np.quantile(present, 0.5, method="lower")) if len(present) else constant
    return column.model_copy(update={"fill": fill, "marks_gaps": present.size < cells.size or None})


def _with_vocabulary(
    column: Column, cells: np.ndarray, names: dict[int, str], widest: int
) -> Column:
    """The column with its commonest levels, spelt as in its `levels` if it has them."""
    own = {level_code(s): level for level in column.levels or () for s in (folded(level), level)}
    blank = level_code("")
    codes, sizes = np.unique(np.where(is_missing(cells), blank, cells), return_counts=True)
    counts = {
        "" if code == blank else own.get(code) or names[code]: size
        for code, size in zip(map(int, codes), sizes.tolist(), strict=True)
    }
    commonest = sorted(counts, key=lambda level: (-counts[level], level_code(level)))
    levels = tuple(s for s in commonest if counts[s] >= _FEWEST_ROWS or not s)[: widest - 1]
    if 2 * sum(counts[level] for level in levels) < len(cells):
        _log.warning(
            "the column %r has %d levels in the prior's %d rows, so most rows are read as "
            "'other'. %s",
            *(column.name, len(codes), len(cells), _CURE),
        )
    return column.model_copy(update={"width": len(levels) + 1, "levels": levels})


def _hashed(column: Column, cells: np.ndarray, width: int) -> Column:
    if (count := len(np.unique(cells))) > min(width, len(cells) / 2):
        _log.warning(
            "the column %r has %d levels in %d rows, and they share %d inputs. %s",
            *(column.name, count, len(cells), width, _CURE),
        )
    return column.model_copy(update={"width": width})


def counts_rows(column: Column, cells: np.ndarray) -> bool:
    """Whether it holds each number of a range just once, as no independent rows do."""
    is_one_number = column.kind == "number" and column.width == 1 and not column.form
    return is_one_number and bool((np.diff(np.sort(cells[:, 0])) == 1).all())
