"""A table's target column as labels, or as a regression's targets."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from esbounds.common.config.tables import DataConfig
from esbounds.data import kinds
from esbounds.data.cells import numbers, spellings
from esbounds.data.columns import MISSING_LEVELS, Column
from esbounds.data.labels import are_labels, is_fractional, is_quantity
from esbounds.data.levels import merged_levels
from esbounds.data.quantities import values_of
from esbounds.data.tables import Table
from esbounds.data.tables.table import listed, shown
from esbounds.errors import InputError

DECLARE = """list the labels, as in --set 'data.labels=["a", "b"]'"""
_MAY_BE_LABELS = ("-", "–", "—", ".")  # as beside +


class Target(NamedTuple):
    y: np.ndarray
    labels: tuple[str, ...] | None = None  # None if y holds the column's own numbers
    columns: tuple[Column, ...] = ()  # a regression's
    is_guessed: bool = False  # whether the values decided between classes and a quantity


def labelled_rows(table: Table, names: Sequence[str], settings: DataConfig) -> Table:
    """The rows that have every target. Each row's own cells decide."""
    missing = np.any([_gaps(table, name, settings) for name in names], axis=0)
    if missing.all():
        which = f"{names[0]!r}, the target" if len(names) == 1 else f"each of {listed(names)}"
        raise InputError(f"{table.path} has no row with a value of {which}")
    return table.where(~missing)


def _gaps(table: Table, name: str, settings: DataConfig) -> np.ndarray:
    missing = numbers.matches(text := table.text(name), numbers.GAP)
    if missing.any() and (settings.labels or not _is_numeric(table, name, settings)):
        cells = text.filter(missing).to_pylist()
        labels = settings.labels or _MAY_BE_LABELS
        is_gap = {cell: _means_no_label(cell) and cell not in labels for cell in set(cells)}
        if not (settings.labels or table.is_known):
            _refuse_code_na(table, name, is_gap, text.filter(~missing).unique().to_pylist())
        missing = missing.copy()
        missing[missing] = [is_gap[cell] for cell in cells]
    return missing


def read_target(table: Table, name: str, settings: DataConfig, *, is_settled: bool) -> Target:
    """The target. Unless a run `is_settled`, its values alone can make it a quantity."""
    if settings.labels:
        return Target(_declared(table, name, settings.labels), settings.labels)
    column = _as_number(table, name, settings)
    if settings.is_regression:
        column = column or Column(name=name, kind="number")
        return Target(_targets(table, column, settings), columns=(column,))
    is_guessed = bool(column and not (settings.classes or is_settled))
    if column and is_guessed and is_quantity(y := _targets(table, column, settings)):
        return Target(y, columns=(column,), is_guessed=True)
    if column and not column.unit:
        return Target(*_numbered(table, name), is_guessed=is_guessed)
    return Target(*_worded(table, name, has_unit=bool(column)), is_guessed=is_guessed)


def read_targets(
    table: Table, names: Sequence[str], settings: DataConfig, *, is_settled: bool
) -> Target:
    """One target, or several quantities as the columns of y."""
    each = [read_target(table, name, settings, is_settled=is_settled) for name in names]
    if len(each) == 1:
        return each[0]
    if classes := [name for name, own in zip(names, each, strict=True) if not own.columns]:
        raise InputError(
            f"several targets must all be quantities, but {listed(classes)} would be read as "
            "classes; train a run for each column of classes, or set data.regression=true if "
            "they are quantities"
        )
    y, columns = np.column_stack([own.y for own in each]), tuple(own.columns[0] for own in each)
    return Target(y, columns=columns, is_guessed=each[0].is_guessed)


def test_targets(
    table: Table, name: str, settings: DataConfig, trained: Target
) -> tuple[np.ndarray, np.ndarray]:
    """Another table's y, numbered as the `trained` one is; and which rows have a known label."""
    if trained.columns:
        y = np.column_stack([_targets(table, column, settings) for column in trained.columns])
        return y, np.ones(len(y), bool)
    labels = trained.labels or [f"{label:.0f}" for label in np.unique(trained.y)]
    values = range(len(labels)) if trained.labels else np.unique(trained.y)
    known = dict(zip(map(spellings.folded, labels), values, strict=True))
    which, levels = table.levels(name)
    for level, equal in zip(levels, spellings.same_value(levels, labels), strict=True):
        if len(equal) == 1:
            known.setdefault(spellings.folded(level), known[spellings.folded(equal[0])])
    y = np.array([known.get(spellings.folded(level), -1) for level in levels])[which]
    return y, y >= 0


def _means_no_label(cell: str) -> bool:
    """Among words, "none" and "unknown" are answers."""
    return cell in MISSING_LEVELS or (
        bool(re.match(numbers.MISSING, cell)) and cell.lower() != "none"
    )


def _refuse_code_na(table: Table, name: str, gaps: Iterable[str], labels: list[str]) -> None:
    """Refuses NA among codes of its own kind, where it may be North America, Namibia or sodium."""
    for code in {"NA", "Na", "na"}.intersection(gaps):
        case = {"NA": str.isupper, "Na": str.istitle, "na": str.islower}[code]
        longest = max(map(len, labels), default=0)
        if all(map(case, labels)) and 2 <= longest <= (5 if code == "NA" else 2):
            raise table.error(
                name,
                np.array(table.texts(name)) == code,
                f"{code!r} may be a label, as {listed(labels, 3)} are, or a missing value; "
                f"{DECLARE}, with {code!r} among them if it is one",
            )


def _is_numeric(table: Table, name: str, settings: DataConfig) -> bool:
    return settings.is_regression or table.holds_numbers(name)


def _as_number(table: Table, name: str, settings: DataConfig) -> Column | None:
    """The column, if it is one of numbers or amounts."""
    with suppress(InputError):  # Labels may be any text.
        if (column := kinds.column_of(table, name, settings)).unit:
            return column
    return Column(name=name, kind="number") if table.holds_numbers(name) else None


def _targets(table: Table, column: Column, settings: DataConfig) -> np.ndarray:
    y = values_of(table, column)[:, 0]
    low, high = settings.target_range or (-np.inf, np.inf)
    if (outside := (y < low) | (y > high)).any():
        raise table.error(
            column.name,
            outside,
            f"{y[outside][0]} is outside the declared target range [{low}, {high}]; correct it, or "
            "declare a range that holds for every example that could ever occur",
        )
    return y


def _numbered(table: Table, name: str) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """Whole numbers from 0 as they are, and any others by their rank."""
    ids = table.ids(name)
    if are_labels(y := ids.astype(np.float64)).all():
        return y, None
    if (odd := y != np.floor(y)).any() and not is_fractional(y):
        raise table.error(
            name,
            odd,
            f"{y[odd][0]:g} is a fraction, among labels that are whole numbers; correct it, or "
            "list the labels in data.labels. For regression, declare the range, as in "
            "--set 'data.target_range=[0, 100]', or set data.regression=true",
        )
    values, which = np.unique(ids, return_inverse=True)
    if values.dtype.kind == "f":
        values = values.astype(table.precision(name)) + 0
    return which, tuple(str(value).removesuffix(".0") for value in values)


def _worded(table: Table, name: str, *, has_unit: bool) -> tuple[np.ndarray, tuple[str, ...]]:
    y, levels = merged_levels(table, name)
    for doubts, problem in (
        ([level in _MAY_BE_LABELS for level in levels], "may be a label or a missing value"),
        ([level == name for level in levels], "looks like a repeated header"),
        (numbers.are_numbers(levels) & (not has_unit), "reads as a number, among labels of text"),
    ):
        if (doubtful := np.array(doubts)[y]).any():
            cure = f"correct it, or {DECLARE}"
            raise table.error(name, doubtful, f"{shown(levels[y[doubtful][0]])} {problem}; {cure}")
    return y, tuple(levels)


def _declared(table: Table, name: str, labels: tuple[str, ...]) -> np.ndarray:
    which, levels = table.levels(name)
    # A spreadsheet saves the label 1 as 1.0, and true as TRUE.
    typed, found = table.is_typed(name), []
    by_word: dict[str, list[str]] = {}
    equals = spellings.same_value(levels, labels, table.precision(name))
    for label in labels:
        by_word.setdefault(spellings.folded(label), []).append(label)

    def error(level: int, problem: str) -> InputError:
        return table.error(name, which == level, f"{shown(levels[level])} {problem}")

    for i, (level, equal) in enumerate(zip(levels, equals, strict=True)):
        if level in labels and not (typed and equal):
            equal = [level]
        if not (equal := equal or by_word.get(spellings.folded(level), [])):
            cure = "correct it, or add it to data.labels"
            raise error(i, f"is not one of the declared labels ({listed(labels)}); {cure}")
        if len(equal) > 1:
            cure = "write the column as text, spelt as in data.labels"
            raise error(i, f"can stand for each of the labels {listed(equal)}; {cure}")
        found.append(labels.index(equal[0]))
    words = list(map(spellings.folded, levels))
    if twins := spellings.two_codes(words, found):
        cure = "spell them alike, or list both in data.labels"
        raise error(twins[1], f"is also written {shown(levels[twins[0]])}; {cure}")
    return np.array(found)[which]
