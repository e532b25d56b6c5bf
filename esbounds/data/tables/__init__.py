"""CSV and Parquet tables. PyArrow is imported on first use, so importing this is cheap."""

from collections.abc import Collection
from pathlib import Path

from esbounds.data.tables.delimited import read_delimited
from esbounds.data.tables.parquet import read_parquet
from esbounds.data.tables.table import Table, normalised
from esbounds.data.tables.text import numbered_lines
from esbounds.errors import InputError

__all__ = ["Table", "is_table", "normalised", "numbered_lines", "read_table"]

_PARQUET = (".parquet", ".pq")
_TEXT = (".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def is_table(path: Path) -> bool:
    return path.name.lower().endswith(_TEXT + _PARQUET)


def read_table(path: Path, *, header_has: Collection[str] = ()) -> Table:
    """A CSV or Parquet file as a `Table`.

    `header_has` are names of which the header holds one: they tell it from title rows.
    """
    try:
        with path.open("rb") as file:
            start = file.read(4)
        if start in _WORKBOOK_STARTS:
            raise InputError(
                f"{path} is a spreadsheet workbook or a zip archive; save the table as CSV"
            )
        if start == b"PAR1" or (start and path.name.lower().endswith(_PARQUET)):
            table = read_parquet(path)
        else:
            table = read_delimited(path, header_has)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    if not len(table):
        raise InputError(f"{path} has a header but no rows; export it again with its data")
    return table
