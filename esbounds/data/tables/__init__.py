"""From a file or a data frame to a `Table`. Each library is imported on its first use."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Any

from esbounds.common.files import user_path
from esbounds.data.tables.delimited import read_delimited
from esbounds.data.tables.published import ARFF, LIBSVM, read_arff, read_libsvm
from esbounds.data.tables.table import Table, normalised
from esbounds.data.tables.text import numbered_lines, read_utf8
from esbounds.data.tables.typed import PARQUET, frame_cells, is_frame, parts_of, read_parquet
from esbounds.data.tables.workbook import read_workbook
from esbounds.errors import InputError

__all__ = ["Table", "is_table", "normalised", "numbered_lines", "read_table"]

_TABLES = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".xlsx", *PARQUET)
_OTHERS = (".npz", ".npy", ".json", ".jsonl", ".json.gz", ".jsonl.gz")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def is_table(source: Any) -> bool:
    """Whether it is a data frame, a folder of Parquet parts, or a file that may hold a table."""
    if not isinstance(source, str | os.PathLike):
        return is_frame(source)
    if (path := user_path(source)).is_dir():
        return any(parts_of(path))
    name = path.name.lower()
    return name.endswith(_TABLES) or (path.is_file() and not name.endswith(_OTHERS))


def read_table(
    source: Any,
    *,
    header_has: Collection[str] = (),
    header: bool = True,
    sheet: str | None = None,
    decimal_mark: str | None = None,
    keep_empty_rows: bool = False,
) -> Table:
    """A file, a folder of Parquet parts, a data frame or a dict of columns as a `Table`.

    `header_has` are names of which the header holds one: they tell it from title rows, and pick a
    workbook's sheet. With no `header`, the columns are named 1, 2, ...
    """
    if not isinstance(source, str | os.PathLike):
        cells = frame_cells(source)
        table = Table(Path("the table"), cells.column_names if header else None, cells)
    else:
        try:
            table = _read_file(path := user_path(source), header_has if header else None, sheet)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    table.declared_mark = decimal_mark
    return table if keep_empty_rows else table.without_empty_rows()


def _read_file(path: Path, header_has: Collection[str] | None, sheet: str | None) -> Table:
    start, header = b"PAR1", header_has is not None
    if not path.is_dir():
        with path.open("rb") as file:
            start = file.read(4)
    if start in _WORKBOOK_STARTS:
        return read_workbook(path, header_has, sheet)
    if start == b"PAR1" or (start and path.name.lower().endswith(PARQUET)):
        return read_parquet(path, header)
    if ARFF.match(text := read_utf8(path)):
        return read_arff(path, text, header)
    if LIBSVM.match(text):
        return read_libsvm(path, text, header_has)
    return read_delimited(path, text, header_has)
