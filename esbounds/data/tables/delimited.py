"""CSV and its relatives. Cells stay text until their column is asked for."""

import csv
import io
import re
from collections.abc import Collection, Iterator
from itertools import chain, islice, tee
from pathlib import Path

import numpy as np

from esbounds.data.tables.header import Row, find_delimiter, find_header
from esbounds.data.tables.limit import check_size
from esbounds.data.tables.table import Table, listed, shown
from esbounds.data.tables.text import read_utf8
from esbounds.errors import InputError

_LONGEST_CELL = 2**23
_HEAD_ROWS = 200


def read_delimited(path: Path, header_has: Collection[str] | None) -> Table:
    """`header_has` is None for a table without a header."""
    text = read_utf8(path)
    limit = csv.field_size_limit(_LONGEST_CELL)
    try:
        if declared := re.match(rb'(?i)"?sep=([\t -!#-~])[^\r\n]*', text):
            text, delimiter = text[declared.end() :], declared[1].decode()
        else:
            delimiter = find_delimiter(list(islice(_lines(text), _HEAD_ROWS)), header_has or ())
        count = max(text.count(b"\n"), text.count(b"\r"))
        return table_of(path, _rows(path, _lines(text), delimiter), count, header_has, delimiter)
    finally:
        csv.field_size_limit(limit)  # It is the whole process's.


def table_of(
    path: Path, rows: Iterator[Row], count: int, header_has: Collection[str] | None, delimiter: str
) -> Table:
    """The table in about `count` rows of text, among which may be titles and blank ones."""
    import pyarrow as pa

    blank: list[int] = []
    rows = _filled(rows, blank)
    header, width, start = find_header(path, head := list(islice(rows, _HEAD_ROWS)), header_has)
    check_size(path, cells=count * width)
    named, rows = min(width, len(header or range(width))), chain(head[start:], rows)
    batches, lines, ragged = [], [], []
    while batch := list(islice(rows, max(64, 2**15 // width))):
        ragged += [r for r in batch if len(r.cells) != width or "".join(r.cells[named:]).strip()]
        if not ragged:
            columns = islice(zip(*(row.cells for row in batch), strict=True), named)
            batches.append([pa.array(column, pa.string()) for column in columns])
            lines += [row.line for row in batch]
    if ragged:
        raise _ragged(path, ragged, named, delimiter)
    cells = {str(i): pa.chunked_array(c) for i, c in enumerate(zip(*batches, strict=True))}
    return Table(
        path,
        header and header[:named],
        pa.table(cells),
        lines=np.array(lines),
        blank_lines=[line for line in blank if not start or line > head[start - 1].line],
        point_is_usual=delimiter != ";",
    )


def _filled(rows: Iterator[Row], blank: list[int]) -> Iterator[Row]:
    """The rows that hold something. The others' lines are added to `blank`."""
    for row in rows:
        if any(map(str.strip, row.cells)):
            yield row
        else:
            blank.append(row.line)


def _lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


def _rows(path: Path, lines: Iterator[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    (lines, written), line = tee(lines), 1
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            text = next(written)
            if more := reader.line_num - line:  # A stray quote may have swallowed rows.
                unpadded = re.sub('" +', '"', text + "".join(islice(written, more)))
                next(csv.reader([unpadded], reader.dialect, strict=True))
            yield Row(cells, line, text)
            line += more + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is not closed where its cell ends; close it, "
            'and write a quote inside a cell as ""'
        ) from error


def _ragged(path: Path, rows: list[Row], width: int, delimiter: str) -> InputError:
    (cells, line, _), others = rows[0], [row.line for row in rows[1:]]
    cure = "complete or remove the row"
    if len(cells) > width:
        cure = f"name every column, and put quotes around a cell that holds {delimiter!r}"
    return InputError(
        f"{path}, line {line}: expected {width} cells but found {len(cells)} in "
        f"{shown(delimiter.join(cells))}; {cure}"
        + f" (see also line {listed(others, 5)})"
        * bool(others)
    )
