"""Finding a table's header among its first rows, which may be titles."""

import logging
from collections import Counter
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from esbounds.data.tables.first_row import NUMBER, judge
from esbounds.data.tables.table import listed, search_key
from esbounds.errors import InputError

HEAD_ROWS = 200
_FEWEST_JUDGED, _CELLS_JUDGED = 30, 20_000  # A wide table shows its header in fewer rows.
_log = logging.getLogger(__name__)


class Header(NamedTuple):
    names: list[str] | None
    width: int  # cells in a row; not the names' count if just one of them ends in a delimiter
    above: int  # how many lines stand above the data


class Row(NamedTuple):
    cells: list[str]
    line: int  # on which it starts, counted from 1
    last_line: int
    is_quoted: bool = False  # its first cell

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell.strip()]

    @property
    def extent(self) -> int:
        return max(i for i, cell in enumerate(self.cells, 1) if cell)

    @property
    def numeric(self) -> int:
        return sum(bool(NUMBER.fullmatch(cell)) for cell in self.cells)


def find_header(path: Path, rows: list[Row], header_has: Collection[str] | None) -> Header:
    """The layout that the first filled rows show. `header_has` is None if there is no header."""
    if not (rows := [row._replace(cells=list(map(str.strip, row.cells))) for row in rows]):
        raise InputError(f"{path} is empty; export it again")
    if header_has is None:
        width = _commonest(len(row.cells) for row in rows)
        first = next(r for r in rows if len(r.cells) == width or r.filled[1:] or r.numeric)
        return Header(None, width, first.line - 1)  # below any notes
    wanted = set(map(search_key, header_has))
    rows = rows[: max(_FEWEST_JUDGED, _CELLS_JUDGED // len(rows[-1].cells))]
    at = _header_index(rows, wanted)
    if _verdict(rows[at:], wanted) != "names":  # The wanted name may be a value below the header.
        likeliest = _header_index(rows, set())
        at = min(at, likeliest) if rows[likeliest].extent >= rows[at].extent else at
    header, *below = rows[at:]
    names, width = header.cells, _commonest(len(row.cells) for row in below)
    spills = any(row.extent > len(names) for row in below)
    if spills and width == len(names) + 1 and _has_row_names(below):
        return Header(["", *names], width, header.last_line)
    _check_header(path, rows[at:], wanted)
    if not below:
        raise InputError(f"{path} has no rows; export it again with its data")
    if width < header.extent or (width > len(names) and spills):
        width = len(names)
    return Header(names[:width], width, header.last_line)


def _commonest(values: Iterable[int]) -> int:
    counts = Counter(values)
    return max(counts, key=lambda value: (counts[value], value), default=0)


def _has_name(row: Row, wanted: set[str]) -> bool:
    return bool(wanted) and any(search_key(cell) in wanted for cell in row.filled)


def _header_index(rows: list[Row], wanted: set[str]) -> int:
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


def _verdict(rows: list[Row], wanted: set[str]) -> str:
    first = rows[0].cells
    asked_for = {cell for cell in first if search_key(cell) in wanted}
    if len(asked_for) >= len(wanted) > 1:
        return "names"
    # Files that were joined repeat their header.
    return judge(first, [row.cells for row in rows if row.cells != first], asked_for)


def _check_header(path: Path, rows: list[Row], wanted: set[str]) -> None:
    header, verdict = rows[0], _verdict(rows, wanted)
    if not _has_name(header, wanted):
        numbered = header.filled == [str(i) for i in range(len(header.filled))]  # as pandas does
        if header.numeric == len(header.filled) and not numbered:
            verdict = "data"
    line = f"line {header.line} ({listed(header.filled, 4)})"
    cure = "give train --no-header (in Python, header=False), or add a line of names above it"
    if verdict == "data":
        raise InputError(f"{path} has no header: {line} holds values, and not names; {cure}")
    if verdict == "doubtful":
        _log.warning("%s: %s is taken for the header. If it is a row of data, %s", path, line, cure)


def _has_row_names(rows: list[Row]) -> bool:
    """Whether each row starts with a quoted name of its own, as R writes them."""
    quoted = all(row.is_quoted for row in rows)
    return quoted and len({row.cells[0] for row in rows}) == len(rows)
