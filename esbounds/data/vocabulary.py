"""Which levels get an input, and what fills a gap. The prior's rows alone decide them."""

import logging

import numpy as np

from esbounds.data.cells.spellings import folded
from esbounds.data.columns import Column, Reading, cells_by_column, is_missing, level_code
from esbounds.data.tables.table import listed
from esbounds.errors import InputError

_log = logging.getLogger(__name__)
_FEWEST_ROWS = 2  # A level seen once is better spent on teaching the network what "other" means.
_SURELY_DISTINCT = 50  # So many draws from twice as many values differ once in 10⁶ times.
_STRAY_IDS, _WIDEST_STEP = 0.03, 100  # in a counter: the share that is wrong, and its stride
ONLY_A_COUNTER = "the table has no input but a column that numbers its rows"
_CURE = "If it is an identifier or free text, leave it out with data.ignore"


def fit_columns(
    reading: Reading, x: np.ndarray, rows: np.ndarray, widest: int, constant: float = 0.0
) -> tuple[Column, ...]:
    """The columns, with the levels that the prior's `rows` show. Given none, levels are hashed.

    A missing number becomes the median of those rows, or else the `constant`.
    """
    from sklearn.impute import SimpleImputer

    x, fitted, filled = np.asfortranarray(x), [], []  # since it is read a column at a time
    own, medians = x[rows], np.full((1, x.shape[1]), constant)
    if len(rows):
        imputer = SimpleImputer(strategy="median", keep_empty_features=True)
        medians[0] = imputer.fit(own).statistics_
    parts = (cells_by_column(reading.columns, array) for array in (x, own, medians))
    for (column, cells), (_, priors), (_, (fill,)) in zip(*parts, strict=True):
        if column.unused or column.kind in ("text", "features"):
            pass  # A backbone or a hash has made numbers of these.
        elif x.shape[1] > 1 and counts_rows(column, cells):  # It can give the label away.
            column = column.model_copy(update={"unused": True})
        elif column.kind == "number":
            column = _with_fill(column, priors, fill, cells)
            filled += [column.name] * bool(np.isnan(cells).any())
        elif len(rows):
            column = _with_vocabulary(column, priors, reading.levels, widest)
        else:
            column = _hashed(column, cells[:, 0], widest)
        fitted.append(column)
    if all(column.unused for column in fitted):
        raise InputError(ONLY_A_COUNTER)
    if filled:
        what = "the median of the prior's rows" if len(rows) else f"{constant:g}"
        _log.warning("missing values in %s are filled with %s", listed(filled, 5), what)
    return tuple(fitted)


def _with_fill(column: Column, priors: np.ndarray, fill: np.ndarray, cells: np.ndarray) -> Column:
    fitted = {
        "fill": tuple(fill.tolist()) if len(fill) > 1 else fill.item(),
        "marks_gaps": bool(np.isnan(priors).any()) or None,
        "known": 1 - float(np.isnan(priors if len(priors) else cells).all(axis=1).mean()),
    }
    return column.model_copy(update=fitted)


def _with_vocabulary(
    column: Column, cells: np.ndarray, names: dict[float, str], widest: int
) -> Column:
    """The column with its commonest levels, spelt as in its `levels` if it has them."""
    from sklearn.preprocessing import OneHotEncoder

    blank = level_code("")
    cells = np.where(is_missing(cells), blank, cells)
    # Ties go by the words, since a code changes if any row of the table has a second spelling.
    seen, which = np.unique(cells, return_inverse=True)
    words = [(folded(names.get(code, "")), code) for code in seen]
    order = np.array(sorted(range(len(seen)), key=words.__getitem__))
    encoder = OneHotEncoder(min_frequency=_FEWEST_ROWS, max_categories=widest)
    (rare,) = encoder.fit(order.argsort()[which].reshape(-1, 1)).infrequent_categories_
    codes = np.delete(seen[order], [] if rare is None else rare)
    own = {level_code(s): level for level in column.levels or () for s in (folded(level), level)}
    levels = sorted("" if code == blank else own.get(code) or names[code] for code in codes)
    if 2 * np.isin(cells, codes).sum() < len(cells):
        _log.warning(
            "the column %r has %d levels in the prior's %d rows, so most rows are read as "
            "'other'. %s",
            *(column.name, len(seen), len(cells), _CURE),
        )
    known = float(np.isin(cells, codes[codes != blank]).mean())
    fitted = {"width": len(levels) + 1, "levels": tuple(levels), "known": known}
    return column.model_copy(update=fitted)


def _hashed(column: Column, cells: np.ndarray, width: int) -> Column:
    if (count := len(np.unique(cells))) > min(width, len(cells) / 2):
        _log.warning(
            "the column %r has %d levels in %d rows, and they share %d inputs. %s",
            *(column.name, count, len(cells), width, _CURE),
        )
    return column.model_copy(update={"width": width, "known": 1 - is_missing(cells).mean().item()})


def counts_rows(column: Column, cells: np.ndarray) -> bool:
    """Whether it holds most whole numbers of a range, each once, as no independent rows do.

    A few ids may be missing, repeated or far off, so that no single row decides.
    """
    if column.kind != "number" or column.width != 1 or column.form:
        return False
    if np.sum(cells[:10] % 1 > 0) > 1:  # which nearly always tells
        return False
    steps = np.diff(np.sort(cells[:, 0]))  # A gap's is NaN.
    is_long = len(cells) >= _SURELY_DISTINCT
    needed = len(steps) - int(_STRAY_IDS * len(cells)) * is_long
    steps = np.sort(steps[(steps >= 1) & (steps % 1 == 0)])[:needed]
    if not needed or len(steps) < needed:
        return False
    if not is_long:
        return bool(steps[-1] == 1)
    usual = np.median(steps)
    is_regular = usual <= _WIDEST_STEP and np.mean(steps == usual) > 0.9
    return bool(is_regular or steps.sum() <= 2 * len(cells))
