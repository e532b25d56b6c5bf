"""CSV and its relatives. Cells stay text until their column is asked for."""

import csv
import io
import re
from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.data.tables.header import Layout, find_layout
from esbounds.data.tables.limit import check_size
from esbounds.data.tables.table import Table, shown
from esbounds.data.tables.text import count_lines, line_start, read_utf8
from esbounds.errors import InputError

_BLOCK_BYTES = 2**21  # A row has to fit in one, and Arrow reads dozens ahead.


def read_delimited(path: Path, header_has: Collection[str]) -> Table:
    import pyarrow as pa

    text, on_disk = read_utf8(path)
    layout = find_layout(path, text, header_has)
    last_line = count_lines(text)
    check_size(path, cells=last_line * layout.width)
    lines = np.arange(layout.first_line, last_line + 1)
    if not len(lines):
        return Table(path, [], pa.table({}))
    start = line_start(text, layout.first_line)
    if b'"' in text and (b' "' in text or b'" ' in text):
        text, start, on_disk = _unpad_quotes(text[start:], layout.delimiter), 0, False
    # Reading the file a second time spares holding both its text and its cells.
    with pa.OSFile(str(path)) if on_disk else pa.BufferReader(text) as source:
        del text
        body = start, source.size() - start
        cells, skipped = _parse(source.get_stream(*body), layout)
        if cells is None or len(cells) + len(skipped) != len(lines):
            lines = _row_lines(path, source.get_stream(*body), layout)
    if cells is None or len(cells) + len(skipped) != len(lines):
        raise InputError(f"{path} has a row that is too long to read; save it as Parquet")
    lines = np.delete(lines, skipped)
    blank = _blank(cells.columns, len(cells))
    spilled = ~_blank(cells.columns[len(layout.header) :], len(cells))
    if spilled.any():
        row = [column[spilled.argmax()].as_py() for column in cells.columns]
        raise _ragged(path, lines[spilled.argmax()], row, len(layout.header), layout.delimiter)
    return Table(
        path,
        layout.header[: layout.width],
        cells,
        keep=~blank if blank.any() else None,
        lines=lines[~blank],
        blank_lines=lines[blank].tolist(),
        point_is_usual=layout.delimiter != ";",
    )


def _unpad_quotes(text: bytes, delimiter: str) -> bytes:
    """The text without spaces around quoted cells, in which Arrow would not see the quotes."""
    cell = rb'(?<![^%b\r\n]) *+("(?:[^"]++|"")*+") *' % re.escape(delimiter.encode())
    return text if delimiter == " " else re.sub(cell, lambda match: match[1], text)


def _parse(stream: Any, layout: Layout) -> tuple[Any, list[int]]:
    """The cells, or None if a row is malformed; and the blank rows that they leave out."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    skipped = []

    def skip_if_blank(row: Any) -> str:
        if row.text.replace(layout.delimiter, "").replace('""', "").strip():
            return "error"
        skipped.append(row.number - 1)
        return "skip"

    names = [str(i) for i in range(layout.width)]
    block = max(_BLOCK_BYTES, 64 * layout.width)
    try:
        # Not read_csv, which reads the whole file ahead.
        cells = arrow_csv.open_csv(
            stream,
            # With threads, Arrow does not number the rows.
            arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=block),
            arrow_csv.ParseOptions(
                delimiter=layout.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip_if_blank,
            ),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(names, pa.string()), check_utf8=False
            ),
        ).read_all()
    except pa.ArrowInvalid:
        return None, []
    return cells, skipped


def _row_lines(path: Path, stream: Any, layout: Layout) -> np.ndarray:
    """The line on which each row starts, or an error for the first that is malformed.

    Arrow counts no lines, and lets a stray quote swallow the rows after it. This slower reading
    runs only if Arrow failed or found fewer rows than lines.
    """
    text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
    reader = csv.reader(text, delimiter=layout.delimiter, strict=True)
    lines = [layout.first_line]
    try:
        for row in reader:
            if len(row) != layout.width and "".join(row).strip():
                raise _ragged(path, lines[-1], row, layout.width, layout.delimiter)
            lines.append(layout.first_line + reader.line_num)
    except csv.Error as error:
        raise InputError(
            f"{path}, line {lines[-1]}: a quote is not closed where its cell ends; close it, "
            'and write a quote inside a cell as ""'
        ) from error
    return np.array(lines[:-1])


def _ragged(path: Path, line: int, row: list[str], width: int, delimiter: str) -> InputError:
    cure = "complete or remove the row"
    if len(row) > width:
        cure = f"name every column, and put quotes around a cell that holds {delimiter!r}"
    return InputError(
        f"{path}, line {line}: expected {width} cells but found {len(row)} in "
        f"{shown(delimiter.join(row))}; {cure}"
    )


def _blank(columns: list[Any], length: int) -> np.ndarray:
    import pyarrow.compute as pc

    blank = np.ones(length, bool)
    for column in columns:
        if not blank.any():
            break
        blank[blank] = pc.equal(pc.utf8_trim_whitespace(column.filter(blank)), "").to_numpy()
    return blank
