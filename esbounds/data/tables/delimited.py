"""CSV, its relatives, and a workbook's sheet. Cells stay text until their column is asked for."""

import csv
import io
import logging
import re
import zipfile
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.data.tables.header import Layout, find_delimiter, find_layout
from esbounds.data.tables.limit import check_size
from esbounds.data.tables.table import Table, listed, search_key, shown
from esbounds.data.tables.text import read_utf8
from esbounds.errors import InputError

_SPARE_SPACES = re.compile(rb'("[^"]*")|(?<![^\r\n]) +| +(?![^\r\n])|( ) +')
_log = logging.getLogger(__name__)


def read_delimited(path: Path, header_has: Collection[str] | None) -> Table:
    """`header_has` is None for a table without a header."""
    text = read_utf8(path).removeprefix("\ufeff".encode())
    if declared := re.match(rb'(?i)"?sep=([\t -!#-~])[^\r\n]*', text):
        return _table(path, text[declared.end() :], declared[1].decode(), header_has)
    if (delimiter := find_delimiter(text, header_has or ())) == " ":
        text = _SPARE_SPACES.sub(rb"\1\2", text.replace(b"\t", b" "))
    return _table(path, text, delimiter, header_has)


def read_workbook(path: Path, header_has: Collection[str] | None, sheet: str | None) -> Table:
    """The `sheet`, or else the first that has a wanted name. Its rows count as lines."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_size(path, size=sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            if sheet not in (None, *book.sheet_names):
                raise InputError(f"{path} has no sheet {sheet!r}, but {listed(book.sheet_names)}")
            names = [sheet] if sheet else book.sheet_names
            sheets = {name: book.get_sheet_by_name(name).to_python(False) for name in names}
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} is a zip archive, or a damaged workbook; unpack it, or save the table as CSV"
        ) from error
    wanted = set(map(search_key, header_has or ()))
    heads = {
        n: {search_key(_text(c)) for row in rows[:20] for c in row} for n, rows in sheets.items()
    }
    found = [n for n in names if heads[n] & wanted] or [n for n in names if sheets[n]] or names
    if found[1:]:
        _log.warning("%s: of %s, the first sheet is read; see data.sheet", path, listed(found))
    csv.writer(text := io.StringIO()).writerows(map(_text, row) for row in sheets[found[0]])
    return _table(path, text.getvalue().encode(), ",", header_has)


def _text(cell: Any) -> str:
    return str(cell).removesuffix(".0" * isinstance(cell, float)).replace("\n", " ")


def _table(path: Path, text: bytes, delimiter: str, header_has: Collection[str] | None) -> Table:
    layout = find_layout(path, text, delimiter, header_has)
    above = list(islice(re.finditer(rb"\r\n?|\n|\Z", text), layout.first_line - 1))
    text = text[above[-1].end() if above else 0 :]
    count = _breaks(text) + (not text.endswith((b"\n", b"\r")))
    check_size(path, cells=(len(above) + count) * layout.width)
    lines = np.arange(count) + layout.first_line
    if delimiter != " " and (b' "' in text or b'" ' in text):  # Arrow needs quotes unpadded.
        text = re.sub(_quoted(delimiter), rb"\1", text)
    cells, odd = _parse(path, text or b"\n", layout)
    if len(cells) + len(odd) != count:
        lines = np.setdiff1d(lines, _continued_lines(path, text, layout))
    ragged = {
        lines[i]: row
        for i, row in odd.items()
        if row.replace('""', "").strip(f"{delimiter} \t\u00a0")
    }
    lines, width = np.delete(lines, list(odd)), len(layout.header or range(layout.width))
    for i in np.flatnonzero(~_blank(cells.columns[width:], len(cells)))[:1]:
        ragged[lines[i]] = delimiter.join(column[i].as_py() for column in cells.columns)
    if ragged:
        raise _ragged(path, ragged, min(width, layout.width), delimiter)
    header = layout.header and layout.header[: layout.width]
    table = Table(path, header, cells, lines=lines, point_is_usual=delimiter != ";")
    return table.where(~_blank(cells.columns, len(cells)))


def _breaks(text: bytes) -> int:
    return text.count(b"\n") + (text.count(b"\r") - text.count(b"\r\n") if b"\r" in text else 0)


def _quoted(delimiter: str) -> bytes:
    """A pattern for a quoted cell, closed or not."""
    cell = rb'(?<![^%b\r\n])%b("(?:[^"]++|"")*+("?))%b'
    padding = b"" if delimiter == " " else b" *+"
    return cell % (re.escape(delimiter.encode()), padding, padding)


def _parse(path: Path, text: bytes, layout: Layout) -> tuple[Any, dict[int, str]]:
    """The cells; and by their numbers, the rows of another width, which they leave out."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    odd = {}

    def set_aside(row: Any) -> str:
        odd[row.number - 1] = row.text
        return "skip"

    names = [str(i) for i in range(layout.width)]
    # A row has to fit in a block, and small blocks would cut wide tables into too many pieces.
    block = min(max(2**21, 2**13 * layout.width), 2**30)
    try:
        return arrow_csv.read_csv(
            pa.BufferReader(text),
            # With threads, Arrow does not number the rows.
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        ), odd
    except pa.ArrowInvalid as error:
        _continued_lines(path, text, layout)
        raise InputError(
            f"{path} has a row that is too long to read; save it as Parquet"
        ) from error


def _continued_lines(path: Path, text: bytes, layout: Layout) -> list[int]:
    """The lines that start inside a cell. Arrow counts none, and lets a stray quote swallow rows."""
    found: list[int] = []
    line, at, ends = layout.first_line, 0, f"{layout.delimiter}\r\n".encode()
    for cell in re.finditer(_quoted(layout.delimiter), text):
        if breaks := _breaks(cell[0]):
            line, at = line + _breaks(text[at : cell.start()]), cell.start()
            if not cell[2] or text[cell.end() : cell.end() + 1] not in ends:
                raise InputError(
                    f"{path}, line {line}: a quote is not closed where its cell ends; close it, "
                    'and write a quote inside a cell as ""'
                )
            found += range(line + 1, line + breaks + 1)
    return found


def _ragged(path: Path, rows: dict[int, str], width: int, delimiter: str) -> InputError:
    line, *others = sorted(map(int, rows))
    count = len(next(csv.reader([rows[line][: 2**17]], delimiter=delimiter)))
    cure = "complete or remove the row"
    if count > width:
        cure = f"name every column, and put quotes around a cell that holds {delimiter!r}"
    return InputError(
        f"{path}, line {line}: expected {width} cells but found {count} in {shown(rows[line])}; "
        + cure
        + f". See also line {listed(others, 5)}" * bool(others)
    )


def _blank(columns: list[Any], length: int) -> np.ndarray:
    import pyarrow.compute as pc

    blank = np.ones(length, bool)
    for column in columns:
        if not blank.any():
            break
        blank[blank] = pc.equal(pc.utf8_trim_whitespace(column.filter(blank)), "").to_numpy()
    return blank
