"""Dates as days since 1970, and times of day as hours. No cell's value depends on another's."""

import datetime
import re
from collections.abc import Sequence
from typing import Literal

Order = Literal["day-first", "month-first"]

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
        rf"(?P<first>{_TO_31})(?P<by>[-/.])(?P<next>{_TO_31})(?P=by){_SHORT_YEAR}",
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
    days, months = (sum(int(parts[key]) > 12 for parts in pairs) for key in ("first", "next"))
    if days or months:
        return "day-first" if days >= months else "month-first"
    return "day-first" if pairs and all(parts["by"] == "." for parts in pairs) else None


def days(cell: str, order: Order | None) -> float:
    """The days since 1970 began, in UTC if the cell has a zone. A ValueError says why not."""
    if not (parts := _date_parts(cell)):
        raise ValueError("is not a date; write it like 2024-03-31")
    if "first" in parts:
        pair = int(parts["first"]), int(parts["next"])
        if not order and pair[0] != pair[1] and max(pair) <= 12:
            raise ValueError(
                "may have its day or its month first; write it like 2024-03-31, or train with "
                "data.date_order set to day-first or month-first"
            )
        day, month = pair if order == "day-first" or (not order and pair[0] > 12) else pair[::-1]
    else:
        day, month = (
            int(parts.get("day", 1)),
            int(_MONTHS.get(name := parts["month"].lower(), name)),
        )
    if (year := int(parts["year"])) < 100:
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


def _hours(parts: dict[str, str]) -> float:
    if not parts["hour"]:
        return 0
    hour, minutes = int(parts["hour"]), int(parts["minute"])
    if half := parts["half"].lower():
        hour = hour % 12 + 12 * (half == "p")
    if zone := parts["zone"].replace(":", ""):
        minutes -= int(zone[0] + "1") * (60 * int(zone[1:3]) + int(zone[3:] or 0))
    return hour + minutes / 60 + float(parts["second"].replace(",", ".") or 0) / 3600
