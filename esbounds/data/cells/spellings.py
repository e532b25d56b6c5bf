"""What a code's text stands for. A typed column keeps only that: 2134 for 02134, 1 for 1.0."""

import datetime
import math
import re
import unicodedata
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from esbounds.data.cells import numbers

INTEGER = r"^[-+]?[0-9]{1,300}$"
_NO_DIFFERENCE = re.compile(r"^\+|^-(?=[0.,]*([eE].*)?$)|[.,]0*$")  # a plus, the sign of 0, and .0
_NO_LEVEL = re.compile(rf"|nan|NaN|(?i:{numbers.SPREADSHEET_ERROR})")


def tidy(level: str) -> str:
    """A level in its stored form, which is empty if the cell holds no value."""
    level = unicodedata.normalize("NFC", level).replace("\u00a0", " ").replace("\r\n", "\n")
    if _NO_LEVEL.fullmatch(level):
        return ""
    return level.lower() if level.lower() in ("true", "false") else level


def folded(level: str) -> str:
    """What the ways of typing one word share, as cat, Cat and CAT. do."""
    key = unicodedata.normalize("NFKC", level).casefold().removesuffix(".")
    # In letters and short codes, such as Co and CO, case carries meaning.
    return key if len(key) > 2 or key == "no" else level


def same_value(
    levels: Sequence[str], known: Sequence[str], precision: Any = float
) -> list[list[str]]:
    """For each level, the known ones of equal value, if floats are of this `precision`."""
    by_value: dict[Hashable, list[str]] = {}
    for spelling, values in zip(known, _values(known, precision), strict=True):
        for value in values:
            by_value.setdefault(value, []).append(spelling)
    return [
        sorted({spelling for value in values for spelling in by_value.get(value, ())})
        for values in _values(levels, precision)
    ]


def standard(levels: Sequence[str], *, booleans: bool) -> list[str]:
    """Each number, date or time in one spelling, as 7 for 07 or 7.0. Words are left alone."""
    words = {0: "false", 1: "true"} if booleans else {}
    return [
        words.get(values[0], _standard(values[0])) if values else level
        for level, values in zip(levels, _values(levels, float), strict=True)
    ]


def two_codes(spellings: Sequence[str], values: Sequence[Hashable]) -> tuple[int, int] | None:
    """The first two spellings of one value that may be different codes, as 07 and 7 may.

    1, +1, 1.0 and true are one code: tools rewrite each as the others.
    """
    if len(set(values)) == len(values):
        return None
    bare = [_NO_DIFFERENCE.sub("", s) for s in _respelled(spellings).to_pylist()]
    seen: dict[Hashable, int] = {}
    for i, value in enumerate(values):
        if bare[first := seen.setdefault(value, i)] != bare[i]:
            return first, i
    return None


def _respelled(levels: Sequence[str]) -> Any:
    import pyarrow as pa

    return numbers.respelled(pa.array(levels, pa.string()))


def _values(levels: Sequence[str], precision: Any) -> list[list[Any]]:
    """All that each level can be read as: nothing for a word, and two numbers for 1,000."""
    text = _respelled(levels)
    with np.errstate(over="ignore"):
        points, commas = (numbers.parse(text, mark).astype(precision).tolist() for mark in ".,")
    found = []
    for level, point, comma in zip(levels, points, commas, strict=True):
        whole = re.sub(r"\.0*$", "", level)
        readings = [int(whole)] if re.match(INTEGER, whole) else [point] + [comma] * ("," in level)
        found.append([value for value in readings if math.isfinite(value)] or _other(level))
    return found


def _other(level: str) -> list[Any]:
    """The other values that Arrow's CSV reader infers."""
    if re.fullmatch(r"0[xX][0-9a-fA-F]{1,16}", level):
        return [int(level, 16)]
    if re.match(r"\d{4}-\d\d-|\d\d:", level):
        for kind in (datetime.datetime, datetime.time):
            with suppress(ValueError):
                return [kind.fromisoformat(level)]
    return []


def _standard(value: Any) -> str:
    if isinstance(value, float):
        return np.format_float_positional(value + 0, trim="-")
    return str(value).removesuffix(" 00:00:00")
