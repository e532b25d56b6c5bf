"""A table's target column as class numbers, or as a regression's targets."""

from collections.abc import Sequence

import numpy as np

from esbounds.config.tables import DataConfig
from esbounds.data.dataset import are_labels, is_quantity
from esbounds.data.tables import Table, numbers, spellings
from esbounds.data.tables.table import listed, shown
from esbounds.errors import InputError

_DECLARE = """list the labels, as in --set 'data.labels=["a", "b"]'"""


def holds_a_quantity(table: Table, name: str, settings: DataConfig, beside: Sequence[str]) -> bool:
    """Whether the target is a regression's: by the settings, or else plainly by its values."""
    if settings.is_regression or settings.labels or settings.classes:
        return settings.is_regression
    return table.holds_numbers(name) and is_quantity(table.numbers(name, [*beside, name]))


def read_target(
    table: Table, name: str, settings: DataConfig, quantities: Sequence[str]
) -> tuple[np.ndarray, tuple[str, ...] | None]:
    """y, and the names of its classes if they have any."""
    if settings.target_range:
        return _targets(table, name, quantities, *settings.target_range), None
    if settings.labels:
        return _declared(table, name, settings.labels), settings.labels
    if settings.regression:
        return table.numbers(name, quantities), None
    if table.holds_numbers(name):
        return _class_numbers(table, name), None
    y, levels = table.categories(name)
    for doubts, problem in (
        ([numbers.means_missing(level) for level in levels], "looks like a missing value"),
        ([level == name for level in levels], "looks like a repeated header"),
        (numbers.are_numbers(levels), "reads as a number, among labels that are text"),
    ):
        if (doubtful := np.array(doubts)[y]).any():
            row = int(doubtful.argmax())
            cure = f"correct it or remove the row. If it is a class, {_DECLARE}"
            raise table.error(name, row, f"{shown(levels[y[row]])} {problem}; {cure}")
    return y, tuple(levels)


def _targets(
    table: Table, name: str, quantities: Sequence[str], low: float, high: float
) -> np.ndarray:
    y = table.numbers(name, quantities)
    if (outside := (y < low) | (y > high)).any():
        row = int(outside.argmax())
        raise table.error(
            name,
            row,
            f"{y[row]} is outside the declared target range [{low}, {high}]; correct it, or "
            "declare a range that holds for every example that could ever occur",
        )
    return y


def _class_numbers(table: Table, name: str) -> np.ndarray:
    y = table.ids(name).astype(np.float64)  # No class number is large.
    if not (valid := are_labels(y)).all():
        row = int(valid.argmin())
        raise table.error(
            name,
            row,
            f"{y[row]:g} is not a class number (0, 1, 2, ...). For other labels, list them, as in "
            "--set 'data.labels=[-1, 1]'. For regression, declare the range, as in "
            "--set 'data.target_range=[0, 100]', or set data.regression=true",
        )
    return y


def _declared(table: Table, name: str, labels: tuple[str, ...]) -> np.ndarray:
    which, levels = table.categories(name)
    # A spreadsheet saves the label 1 as 1.0, and true as TRUE.
    typed, found = table.is_typed(name), []
    equals = spellings.same_value(levels, labels, table.precision(name))

    def error(level: int, problem: str) -> InputError:
        return table.error(
            name, int((which == level).argmax()), f"{shown(levels[level])} {problem}"
        )

    for i, (level, equal) in enumerate(zip(levels, equals, strict=True)):
        if level in labels and not (typed and equal):
            equal = [level]
        if not equal:
            cure = "correct it, or add it to data.labels"
            raise error(i, f"is not one of the declared labels ({listed(labels)}); {cure}")
        if len(equal) > 1:
            cure = "write the column as text, spelt as in data.labels"
            raise error(i, f"can stand for each of the labels {listed(equal)}; {cure}")
        found.append(labels.index(equal[0]))
    if twins := spellings.two_codes(levels, found):
        cure = "spell them alike, or list both in data.labels"
        raise error(twins[1], f"is also written {shown(levels[twins[0]])}; {cure}")
    return np.array(found)[which]
