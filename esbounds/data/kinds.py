"""What a column holds, judged by its cells: numbers, amounts, dates, times or categories."""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from esbounds.common.config.tables import DataConfig
from esbounds.data.cells import dates, numbers
from esbounds.data.cells.amounts import amount_in
from esbounds.data.columns import MISSING_LEVELS, Column
from esbounds.data.levels import category_column
from esbounds.data.tables import Table
from esbounds.data.tables.table import shown

CURE = "A column of codes goes in data.categorical, and one to leave out in data.ignore"
_MOST_STRAYS = 0.1  # of the cells. With more, it is a column of categories, and not a faulty one.


def column_of(table: Table, name: str, settings: DataConfig, *, any_words: bool = False) -> Column:
    """A column's kind. Stray cells are refused, so that no single row can tip the choice.

    With `any_words`, a number among words is one more word.
    """
    if (vectors := table.vectors(name, gaps=True)) is not None:
        return Column(name=name, kind="number", width=vectors.shape[1])
    if name in table.codes:
        return category_column(table, name, settings)
    number = Column(name=name, kind="number")
    if table.is_typed(name) and table.holds_numbers(name):
        return number
    if table.plain(name) and table.holds_numbers(name):
        return number
    if not len(present := _present(table.text(name))):
        return category_column(table, name, settings) if any(table.levels(name)[1]) else number
    if numbers.holds(present, "%"):
        number = number.model_copy(update={"percentages": True})
    if numbers.all_numbers(present[: numbers.HEAD]) and numbers.all_numbers(present):
        return number
    counts = Counter({pair["values"]: pair["counts"] for pair in present.value_counts().tolist()})
    if column := _dated(table, name, counts, settings) or _with_unit(table, name, counts):
        return column
    if numbers.mostly_numbers(present):
        return number
    if not any_words and (numeric := numbers.are_numbers(cells := list(counts))).any():
        strays = {cell for cell, is_number in zip(cells, numeric, strict=True) if is_number}
        _refuse(table, name, strays, "reads as a number, but most of the column is text")
    return category_column(table, name, settings)


def is_empty(table: Table, name: str) -> bool:
    """Whether every cell is missing; or zero, where the file would then not show the column."""
    if (vectors := table.vectors(name, gaps=True)) is not None:
        return bool(np.isnan(vectors).all())
    if table.is_sparse:
        return not table.numbers(name).any()
    if table.plain(name):
        if table.holds_numbers(name):
            return False
    elif any(len(_present(part.text(name))) for part in (table.where(np.arange(1)), table)):
        return False  # The first row nearly always tells.
    # Two words such as none and unknown are a category's levels.
    return len({level.lower() for level in table.levels(name)[1]} - MISSING_LEVELS) < 2


def _present(text: Any) -> Any:
    return text.filter(~numbers.matches(text, numbers.GAP))


def _dated(table: Table, name: str, counts: Counter[str], settings: DataConfig) -> Column | None:
    forms = {cell: dates.form_of(cell) for cell in counts}
    if not (form := _prevailing(forms, counts)):
        return None
    if strays := {cell for cell in counts if forms[cell] != form}:
        _refuse(table, name, strays, f"is not a {form}, as the rest of the column is")
    order = (settings.date_order or dates.order_shown(list(counts))) if form == "date" else None
    if order != "year-first" and (strays := dates.of_doubtful_century(list(counts))):
        _refuse(table, name, strays, "may be in either century, so its year needs four digits")
    return Column(name=name, kind="number", form=form, date_order=order)


def _with_unit(table: Table, name: str, counts: Counter[str]) -> Column | None:
    amounts = {cell: amount_in(cell) for cell in counts}
    units = {cell: amount and amount.unit for cell, amount in amounts.items()}
    unit, values = _prevailing(units, counts), defaultdict(set)
    if unit and len(set(units.values())) == 1:
        return Column(name=name, kind="number", unit=unit)
    for amount in filter(None, amounts.values()):
        values[amount.unit].add(amount.number)
    familiar = {cell: bool(amount and amount.is_familiar) for cell, amount in amounts.items()}
    # Ranks such as "1 low" and "2 high" have one number for each word.
    if _prevailing(familiar, counts) or (unit and len(values[unit]) > 1):
        unit = max(values, key=lambda other: len(values[other]))
        strays = {cell for cell in counts if units[cell] != unit}
        _refuse(table, name, strays, f"lacks the unit {unit!r} that other cells have")
    return None


def _prevailing(traits: dict[str, Any], counts: Counter[str]) -> Any:
    """The trait of all the cells but for some strays, if there is one."""
    totals: Counter[Any] = Counter()
    for cell, trait in traits.items():
        totals[trait] += counts[cell] if trait else 0
    ((trait, count),), total = totals.most_common(1), counts.total()
    return trait if count and total - count <= max(1, _MOST_STRAYS * total) else None


def _refuse(table: Table, name: str, strays: set[str], problem: str) -> None:
    which, cells = table.spellings(name)
    rows = np.array([cell in strays for cell in cells])[which]
    first = shown(cells[which[rows.argmax()]])
    raise table.error(name, rows, f"{first} {problem}; correct it")
