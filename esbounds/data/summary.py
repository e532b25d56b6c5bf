"""What each of a table's columns became, in a few lines."""

from collections.abc import Sequence

import numpy as np

from esbounds.data.columns import Column, Reading, cells_by_column, is_missing
from esbounds.data.dataset import Dataset
from esbounds.data.labels import is_fractional
from esbounds.data.tables.table import listed
from esbounds.data.vocabulary import counts_rows

_MOST_LINES = 15
_NUMBER = "a number"
_FORMS = {"date": "a date, as days since 1970", "time": "a time of day, as hours"}


def summarise(data: Dataset, columns: Sequence[Column] | None, classes: int | None) -> list[str]:
    """The lines for a run's `columns` and `classes`. Other data than a table has none."""
    if not (columns and (reading := data._reading)):
        return []
    rows = f"Read {len(data):,} rows"
    if data.groups is not None:
        rows += f" in {data.groups.max() + 1:,} groups, by {data._group!r}"
    if data.y_test is not None:
        rows += f", and {len(data.y_test):,} to test on"
    if reading.unlabelled:
        rows += f"; left out {reading.unlabelled:,} with no target"
    alike: dict[str, list[str]] = {}
    for column, (_, cells) in zip(columns, cells_by_column(reading.columns, data.x), strict=True):
        alike.setdefault(_became(column, cells), []).append(column.name)
    if len(alike.get(_NUMBER, ())) > 1:
        alike = {"numbers" if became == _NUMBER else became: own for became, own in alike.items()}
    lines = [f"  {listed(names, 5)}: {became}" for became, names in alike.items()]
    if more := sum(map(len, list(alike.values())[_MOST_LINES:])):
        lines[_MOST_LINES:] = [f"  {more:,} more columns are in run.json"]
    if len(reading.targets) > 1:
        targets = [f"  {c.name!r}: a target, {_quantity(c)}" for c in reading.targets]
    else:
        targets = [
            f"  {reading.settings['target']!r}: the target, {_target(data, reading, classes)}"
        ]
    return [f"{rows}.", *lines, *targets]


def _became(column: Column, cells: np.ndarray) -> str:
    if column.unused:
        why = "numbers the rows" if counts_rows(column, cells) else "is empty in the prior's rows"
        return f"left out, since it {why}"
    if column.kind == "text":
        return "text, for the backbone"
    if column.kind == "category":
        return _category(column, int(is_missing(cells).sum()))
    became = _NUMBER if column.width == 1 else f"{column.width:,} numbers"
    became = _FORMS.get(column.form or "", became)
    became += f", in {column.unit}" if column.unit else ""
    became += f", read {column.date_order}" if column.date_order else ""
    if gaps := int(np.isnan(cells).sum()):
        became += f"; {gaps:,} missing, filled with "
        became += f"{column.fill:g}" if column.width == 1 else "a value for each place"
        became += " and marked" if column.marks_gaps else ""
    return became


def _category(column: Column, gaps: int) -> str:
    if column.levels is None:
        became, where = f"a category, hashed to {column.width} inputs", "a level"
    else:
        count = len(list(filter(None, column.levels)))
        became = f"a category of {count} level{'s' * (count != 1)} and 'other'"
        where = "a level" if "" in column.levels else "'other'"
    return became + f"; {gaps:,} missing, read as {where}" * bool(gaps)


def _target(data: Dataset, reading: Reading, classes: int | None) -> str:
    if classes:
        other = "; for a quantity, set data.regression=true"
        return f"as {classes:,} classes" + other * reading.is_guessed
    other = f"; for classes, set data.classes={len(np.unique(data.y))}"
    return _quantity(*reading.targets) + other * (reading.is_guessed and not is_fractional(data.y))


def _quantity(column: Column | None = None) -> str:
    return f"as a quantity in {column.unit}" if column and column.unit else "as a quantity"
