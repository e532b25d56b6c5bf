"""From delimited text to a table. Cells stay text until their column is asked for."""

import contextlib
import csv
import functools
import io
import re
from collections.abc import Collection, Iterator
from itertools import islice, tee
from pathlib import Path

from esbounds.data.limit import check_table
from esbounds.data.tables.header import HEAD_ROWS, Row, find_header
from esbounds.data.tables.table import Table, listed, search_key, shown
from esbounds.errors import InputError

_LONGEST_ROW = 2**24


def read_delimited(path: Path, text: bytes, header_has: Collection[str] | None) -> Table:
    """The table in UTF-8 `text`. `header_has` is None if it has no header."""
    import pyarrow as pa
    import pyarrow.csv

    delimiter = _delimiter(text, header_has or ())
    text = _unpadded(text, delimiter)
    rows = functools.partial(_rows, path, text, delimiter)
    with _long_cells():
        head = list(islice((row for row in rows() if row.filled), HEAD_ROWS))
    names, width, above = find_header(path, head, header_has)
    if names is None:  # Empty cells just above the first value are a row, and not a note.
        for row in reversed([row for row in islice(rows(), above) if row.line <= above]):
            if row.filled or len(row.cells or [""]) != width:
                break
            above = row.line - 1
    count = (text.count(b"\n") or text.count(b"\r")) + (not text.endswith((b"\n", b"\r")))
    check_table(path, cells=count * width)

    @functools.cache
    def lines() -> list[int]:
        """Each row's line. It refuses a ragged row, and is slow, so only a doubt calls for it."""
        found, ragged = [], []
        with _long_cells():
            for row in (row for row in rows() if row.line > above):
                if len(row.cells or [""]) == width:
                    found.append(row.line)
                    ragged += [row] * bool(names and "".join(row.cells[len(names) :]).strip())
                elif row.filled:
                    ragged.append(row)
        if ragged:
            raise _ragged(path, ragged, min(width, len(names or range(width))), delimiter)
        return found

    start = sum(len(line.encode()) for line in islice(_lines(text), above))
    numbered, has_quotes = list(map(str, range(width))), text.find(b'"', start) >= 0
    try:
        cells = pyarrow.csv.read_csv(
            pa.py_buffer(text)[start:],
            pyarrow.csv.ReadOptions(column_names=numbered, block_size=_LONGEST_ROW),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter,
                newlines_in_values=has_quotes,
                ignore_empty_lines=width > 1,  # In a single column, an empty line is an empty cell.
                invalid_row_handler=lambda r: (
                    "error" if r.text.strip(f' \t"{delimiter}') else "skip"
                ),
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(numbered, pa.string()), check_utf8=False
            ),
        )
    except pa.ArrowInvalid as error:
        lines()
        raise InputError(f"cannot read {path}: {error}") from error
    table = Table(path, names, cells, lines=lines, delimiter=delimiter)
    # A stray quote may have swallowed rows, or the cells past the header's last may hold values.
    if (has_quotes and above + len(cells) < count) or table.has_cells_past(len(names or numbered)):
        lines()
    return table


def _delimiter(text: bytes, header_has: Collection[str]) -> str:
    """CleverCSV's choice, among the delimiters that bring out a wanted name if any does."""
    from clevercsv import Detector

    lines, wanted = [*islice(_lines(text), 50)], set(map(search_key, header_has))
    named = [
        mark
        for mark in ",\t;|"
        if any(search_key(c.strip(' "\r\n')) in wanted for one in lines for c in one.split(mark))
    ]
    head = "\n".join(line[:500].strip() for line in lines).replace("\0", "")
    sample = re.sub(r" *([,;| ]) *", r"\1", head)  # Padding is no delimiter, and a run is one.
    dialect = Detector().detect(sample, named or list(",\t;| "), method="consistency")
    return (dialect and dialect.delimiter) or (named or ",")[0]


def _unpadded(text: bytes, delimiter: str) -> bytes:
    """The text without the spaces that Arrow would take for cells, or that would hide a quote."""
    at_start, quoted = rf"(?<![^\r\n{delimiter}])", r'("[^"]*+(?:""[^"]*+)*+")'
    if delimiter == " ":
        spare = rf"{at_start}{quoted}|(?<![^\r\n]) +| +(?![^\r\n ])"
        return re.sub(spare.encode(), rb"\1", text.replace(b"\t", b" "))
    if b" " in text and b' "' in text:  # The first search is much the faster.
        return re.sub(f"{at_start} *+{quoted}".encode(), rb"\1", text)
    return text


def _lines(text: bytes) -> Iterator[str]:
    return io.TextIOWrapper(io.BytesIO(text), "utf-8", newline="")


def _rows(path: Path, text: bytes, delimiter: str) -> Iterator[Row]:
    """Each row with its lines, which Arrow does not tell."""
    (lines, written), line = tee(_lines(text)), 1
    reader = csv.reader(lines, delimiter=delimiter)
    try:
        for cells in reader:
            own = "".join(islice(written, reader.line_num - line + 1))
            if reader.line_num > line:
                next(csv.reader([re.sub('" +', '"', own)], reader.dialect, strict=True))
            yield Row(cells, line, reader.line_num, own.startswith('"'))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{path}, line {line}: a quote is not closed where its cell ends; close it, "
            'and write a quote inside a cell as ""'
        ) from error


@contextlib.contextmanager
def _long_cells() -> Iterator[None]:
    limit = csv.field_size_limit(_LONGEST_ROW)
    try:
        yield
    finally:
        csv.field_size_limit(limit)  # It is the whole process's.


def _ragged(path: Path, rows: list[Row], width: int, delimiter: str) -> InputError:
    cells, others = rows[0].cells, [row.line for row in rows[1:]]
    cure = "complete or remove the row"
    if len(cells) > width:
        cure = f"name every column, and put quotes around a cell that holds {delimiter!r}"
    also = f" (see also line {listed(others, 5)})" if others else ""
    return InputError(
        f"{path}, line {rows[0].line}: expected {width} cells but found {len(cells)} in "
        f"{shown(delimiter.join(cells))}; {cure}{also}"
    )
