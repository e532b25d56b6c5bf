"""Finding the delimiter and the header from the first lines of a text table."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from esbounds.data.tables.first_row import NUMBER, judge
from esbounds.data.tables.table import listed, search_key
from esbounds.errors import InputError

_DELIMITERS = "\t;|,"  # Ties go to the first: commas also stand inside numbers and names.
_HEAD_BYTES, _HEAD_ROWS = 2**22, 200
_log = logging.getLogger(__name__)


class Layout(NamedTuple):
    delimiter: str
    header: list[str]
    width: int  # cells in a row; not the header's count if just one of them ends in a delimiter
    first_line: int  # the line after the header, counted from 1


class _Row(NamedTuple):
    cells: list[str]
    next_line: int

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def extent(self) -> int:
        return max(i for i, cell in enumerate(self.cells, 1) if cell)

    @property
    def numeric(self) -> int:
        return sum(bool(NUMBER.fullmatch(cell)) for cell in self.cells)


def find_layout(path: Path, text: bytes, header_has: Collection[str]) -> Layout:
    head = text[:_HEAD_BYTES].splitlines(keepends=True)[: 10 * _HEAD_ROWS] or [b""]
    lines = [line.decode("utf-8-sig", errors="ignore") for line in head]
    delimiters = _DELIMITERS
    if declared := re.match(r'"?sep=([\t -!#-~])', lines[0], re.IGNORECASE):
        delimiters, lines[0] = declared[1], "\n"
    wanted = {search_key(name) for name in header_has}
    readings = {d: list(islice(_rows(lines, d), _HEAD_ROWS)) for d in delimiters}
    delimiter = max(readings, key=lambda d: _merit(readings[d], wanted))
    rows = readings[delimiter]
    if not all(readings.values()):
        raise InputError(f"{path} is empty; export it again")
    at = _header_index(rows, wanted)
    if _verdict(rows[at:], wanted) != "names":  # The wanted name may be a value below the header.
        likeliest = _header_index(rows, set())
        at = min(at, likeliest) if rows[likeliest].extent >= rows[at].extent else at
    header = rows[at]
    _check_header(path, rows[at:], wanted)
    width = _commonest(len(row.cells) for row in rows[at + 1 :])
    if width < header.extent or (width > len(header.cells) and _spills(rows[at + 1 :], header)):
        width = len(header.cells)
    return Layout(delimiter, header.cells, width, header.next_line)


def _rows(lines: list[str], delimiter: str) -> Iterator[_Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=delimiter != " ")
    with suppress(csv.Error):  # The full reading reports it.
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                yield _Row(stripped, reader.line_num + 1)


def _commonest(values: Iterable[int]) -> int:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


def _has_name(row: _Row, wanted: set[str]) -> bool:
    return bool(wanted) and any(search_key(cell) in wanted for cell in row.filled)


def _merit(rows: list[_Row], wanted: set[str]) -> tuple[bool, int]:
    """A delimiter's score: whether it brings out a wanted name, and the rows it splits alike."""
    split = [row for row in rows if len(row.cells) > 1]
    named = any(_has_name(row, wanted) for row in split)
    return named, max(Counter(len(row.cells) for row in split).values(), default=0)


def _header_index(rows: list[_Row], wanted: set[str]) -> int:
    extent = _commonest(row.extent for row in rows)
    # A name below a row of data is a value: taking it would drop the rows above as titles.
    data = (i for i, row in enumerate(rows) if row.extent >= extent and 2 * row.numeric > extent)
    top = rows[: next(data, len(rows)) + 1]
    named = [i for i, row in enumerate(top) if _has_name(row, wanted)]
    if named:
        named.sort(key=lambda i: -len(wanted & set(map(search_key, rows[i].filled))))
        return next((i for i in named if rows[i].extent >= extent), named[0])
    # Titles leave cells empty; a header leaves at most that of an index.
    filled = _commonest(len(row.filled) for row in rows)
    at = next(i for i, row in enumerate(rows) if len(row.filled) + (not row.cells[0]) >= filled)
    if at and rows[at].numeric and len(rows[at - 1].filled) > 1 and not rows[at - 1].numeric:
        return at - 1  # The rows are longer than their header.
    return at


def _verdict(rows: list[_Row], wanted: set[str]) -> str:
    first = rows[0].cells
    asked_for = [cell for cell in first if search_key(cell) in wanted]
    if len(set(asked_for)) >= len(wanted) > 1:
        return "names"
    # Files that were joined repeat their header.
    return judge(first, [row.cells for row in rows if row.cells != first], asked_for)


def _check_header(path: Path, rows: list[_Row], wanted: set[str]) -> None:
    header, verdict = rows[0], _verdict(rows, wanted)
    if not _has_name(header, wanted):
        words = rows[-1].cells[0].split()
        if len(header.cells) == 1 and len(words) > 1 and all(map(NUMBER.fullmatch, words)):
            raise InputError(f"{path} has spaces between its columns; use commas or tabs")
        numbered = header.filled == [str(i) for i in range(len(header.filled))]  # as pandas does
        if header.numeric == len(header.filled) and not numbered:
            verdict = "data"
    line = f"line {header.next_line - 1} ({listed(header.filled, 4)})"
    cure = "add a line above it that names the columns"
    if verdict == "data":
        raise InputError(f"{path} has no header: {line} holds values, and not names; {cure}")
    if verdict == "doubtful":
        _log.warning("%s: %s is taken for the header. If it is a row of data, %s", path, line, cure)


def _spills(rows: list[_Row], header: _Row) -> bool:
    return any(row.extent > len(header.cells) for row in rows)
