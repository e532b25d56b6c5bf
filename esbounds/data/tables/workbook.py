"""A workbook's sheet, whose rows count as lines."""

import logging
import zipfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from esbounds.data.tables.delimited import table_of
from esbounds.data.tables.header import Row
from esbounds.data.tables.limit import check_size
from esbounds.data.tables.table import Table, listed, search_key
from esbounds.errors import InputError

_log = logging.getLogger(__name__)


def read_workbook(path: Path, header_has: Collection[str] | None, sheet: str | None) -> Table:
    """The `sheet`, or else the first that has a wanted name."""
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
    heads = {n: {search_key(_text(c)) for row in sheets[n][:20] for c in row} for n in names}
    found = [n for n in names if heads[n] & wanted] or [n for n in names if sheets[n]] or names
    if found[1:]:
        _log.warning("%s: of %s, the first sheet is read; see data.sheet", path, listed(found))
    rows = (Row(list(map(_text, row)), i, "") for i, row in enumerate(sheets[found[0]], 1))
    return table_of(path, rows, len(sheets[found[0]]), header_has, ",")


def _text(cell: Any) -> str:
    return str(cell).removesuffix(".0" * isinstance(cell, float))
