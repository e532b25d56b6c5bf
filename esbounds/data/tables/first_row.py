"""Whether the first row of a text table names its columns, or is one of its examples."""

import math
import re
from collections.abc import Collection
from itertools import pairwise
from typing import Literal

from esbounds.data.cells.numbers import MISSING

NUMBER = re.compile(r"[-+−]?[.,]?\d[\d.,]*([eE][-+]?\d+)?%?")
_YEARS = range(1800, 2101)


def judge(
    first: list[str], below: list[list[str]], asked_for: Collection[str]
) -> Literal["names", "doubtful", "data"]:
    """Whether the first row holds names or data.

    Compares each cell with its column. `asked_for` are the cells that the caller looks for.
    """
    alike, unlike, named = 0, 0, False
    for i, cell in enumerate(first):
        column = [row[i] for row in below if i < len(row) and not re.match(MISSING, row[i])]
        if not column or re.match(MISSING, cell):
            continue
        values = [_value(other) for other in column if NUMBER.fullmatch(other)]
        numeric = 2 * len(values) > len(column)
        if NUMBER.fullmatch(cell):
            fits = cell in column or (numeric and _could_be_among(_value(cell), values))
        elif numeric:
            return "names"
        else:
            fits = cell in column
            named |= cell in asked_for and not fits
            if not fits and 2 * len(set(column)) > len(column):
                continue  # Among ids or free text, a new word shows nothing.
        alike, unlike = alike + fits, unlike + (not fits)
    numbers = [_value(cell) for cell in first if NUMBER.fullmatch(cell)]
    orderly = _orderly(numbers)
    if (orderly and unlike) or ((named or not numbers) and unlike > alike) or not alike + unlike:
        return "names"
    mostly_alike = alike > unlike if numbers else 2 * alike > len(first)
    return "data" if mostly_alike and not (orderly or named) else "doubtful"


def _value(cell: str) -> float:
    """A cell's number, roughly: the last mark is taken for the decimal one."""
    plain = re.sub(r"[.,](?=.*[.,])|%", "", cell).replace(",", ".").replace("−", "-")
    return float(plain)


def _could_be_among(value: float, values: list[float]) -> bool:
    low, high = min(values), max(values)
    if value.is_integer() and value > 1 and not any(other.is_integer() for other in values):
        return False
    return low - (high - low) <= value <= high + (high - low)


def _orderly(numbers: list[float]) -> bool:
    """Whether the numbers run like places, years or wavelengths, as data does only by chance."""
    steps = [after - before for before, after in pairwise(numbers)]
    if numbers and all(map(_YEARS.__contains__, numbers)) and all(steps):
        return True
    if len(steps) < 2:
        return steps == [1]
    rising = len(steps) > 2 and min(steps) > 0 and all(map(float.is_integer, numbers))
    return rising or all(step and math.isclose(step, steps[0], rel_tol=0.01) for step in steps)
