"""Dates as days since 1970, and times of day as hours. No cell's value depends on another's."""

import datetime
import re
from collections.abc import Sequence
from typing import Literal

Order = Literal["day-first", "month-first", "year-first"]

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {s: i for i, name in enumerate(_NAMES.split(), 1) for s in (name, name[:3])} | {"sept": 9}
_TO_31, _TO_12 = r"0?[1-9]|[12]\d|3[01]", r"0?[1-9]|1[0-2]"
_DAY, _MONTH = rf"(?P<day>{_TO_31})(?:st|nd|rd|th)?", rf"(?P<month>{'|'.join(_MONTHS)})\.?"
_YEAR, _SHORT_YEAR = r"(?P<year>[12]\d{3})", r"(?P<year>[12]\d{3}|\d\d)"
_CLOCK = (
    r"(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:[.,]\d+)?))?"
    r"(?:\s?(?P<half>[ap])\.?m\.?)?(?: ?(?:z|utc|gmt))?(?: ?(?P<zone>[-+]\d\d(?::?\d\d)?))?"
)
_TIME = re.compile(_CLOCK, re.IGNORECASE)
_DATES = [
    re.compile(rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?{day}(?:(?:t|,? +){_CLOCK})?", re.I)
    for day in (
        rf"{_YEAR}[-/.](?P<month>{_TO_12})[-/.]{_DAY}",
        rf"(?P<first>\d\d?)(?P<by>[-/.])(?P<next>{_TO_31})(?P=by)(?P<year>[12]\d{{3}}|\d\d)",
        rf"{_DAY}\.?[- /]?{_MONTH},?[- /]?{_SHORT_YEAR}",
        rf"{_MONTH}[- ]{_DAY},?[- ]{_YEAR}",
        rf"{_MONTH}[- ]{_YEAR}",
        rf"{_YEAR}[-/](?P<month>0[1-9]|1[0-2])",
    )
]
_EPOCH = datetime.date(1970, 1, 1)
_LAST_YEAR_OF_TWO_DIGITS = 2068  # as in POSIX


def form_of(cell: str) -> Literal["date", "time"] | None:
    return "date" if _date_parts(cell) else "time" if _TIME.fullmatch(cell) else None


def order_shown(cells: Sequence[str]) -> Order | None:
    """The order that most dates such as 13/01/2024 need. With dots, the day is first by custom."""
    pairs = [parts for parts in map(_date_parts, cells) if "first" in parts]
    if pairs and all(map(_may_start_with_year, pairs)):
        # 24-03-01 is also written so. Otherwise, days show themselves by varying more than years.
        firsts, lasts = (len({parts[key] for parts in pairs}) for key in ("first", "year"))
        is_monthly = {parts["year"] for parts in pairs} == {"01"}
        if pairs[0]["by"] == "-" or firsts <= 2 * lasts or is_monthly:
            return None
    days, months = (sum(int(parts[key]) > 12 for parts in pairs) for key in ("first", "next"))
    if days or months:
        return "day-first" if days >= months else "month-first"
    return "day-first" if pairs and all(parts["by"] == "." for parts in pairs) else None


def of_doubtful_century(cells: Sequence[str]) -> set[str]:
    """The dates with a year such as 55, which means 2055, if others have one such as 85."""
    years = {cell: _date_parts(cell).get("year", "") for cell in cells}
    short = {cell: int(year) for cell, year in years.items() if len(year) == 2}
    last = _LAST_YEAR_OF_TWO_DIGITS % 100
    has_older = any(year > last for year in short.values())
    return {cell for cell, year in short.items() if has_older and 31 < year <= last}


def days(cell: str, order: Order | None) -> float:
    """The days since 1970 began, in UTC if the cell has a zone. A ValueError says why not."""
    if not (parts := _date_parts(cell)):
        raise ValueError("is not a date; write it like 2024-03-31")
    if "first" in parts:
        year, month, day = _in_order(parts, order)
    else:
        year, day = int(parts["year"]), int(parts.get("day", 1))
        month = int(_MONTHS.get(name := parts["month"].lower(), name))
    if year < 100:
        year = _LAST_YEAR_OF_TWO_DIGITS - (_LAST_YEAR_OF_TWO_DIGITS - year) % 100
    try:
        return (datetime.date(year, month, day) - _EPOCH).days + _hours(parts) / 24
    except ValueError:
        how = f", read {order} (data.date_order)" if order and "first" in parts else ""
        raise ValueError(f"is no day of the calendar{how}; correct it") from None


def hours(cell: str) -> float:
    """The hours since midnight. A ValueError says why not."""
    if not (match := _TIME.fullmatch(cell)):
        raise ValueError("is not a time of day; write it like 14:30")
    return _hours(match.groupdict(""))


def _date_parts(cell: str) -> dict[str, str]:
    for pattern in _DATES:
        if match := pattern.fullmatch(cell):
            return match.groupdict("")
    return {}


def _may_start_with_year(parts: dict[str, str]) -> bool:
    has_two_digits = len(parts["first"]) == len(parts["year"]) == 2
    return has_two_digits and int(parts["next"]) <= 12 and 1 <= int(parts["year"]) <= 31


def _in_order(parts: dict[str, str], order: Order | None) -> tuple[int, int, int]:
    """The year, month and day of a date that is written as three numbers."""
    first, second, last = (int(parts[key]) for key in ("first", "next", "year"))
    if order == "year-first" and len(parts["year"]) == 2:
        return first, second, last
    if order not in ("day-first", "month-first"):
        cure = "write it like 2024-03-31, or train with data.date_order set to day-first"
        if _may_start_with_year(parts):
            raise ValueError(
                f"may have its year, its day or its month first; {cure}, month-first or year-first"
            )
        if first != second and max(first, second) <= 12:
            raise ValueError(f"may have its day or its month first; {cure} or month-first")
        order = "day-first" if first > 12 else "month-first"
    return (last, second, first) if order == "day-first" else (last, first, second)


def _hours(parts: dict[str, str]) -> float:
    if not parts["hour"]:
        return 0
    hour, minutes = int(parts["hour"]), int(parts["minute"])
    if half := parts["half"].lower():
        hour = hour % 12 + 12 * (half == "p")
    if zone := parts["zone"].replace(":", ""):
        minutes -= int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[3:] or 0))
    return hour + minutes / 60 + float(parts["second"].replace(",", ".") or 0) / 3600
