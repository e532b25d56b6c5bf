"""A workbook's sheet, whose rows count as lines."""

import logging
import zipfile
from collections.abc import Collection
from itertools import islice
from pathlib import Path
from typing import Any

from esbounds.data.limit import check_table
from esbounds.data.tables.header import HEAD_ROWS, Row, find_header
from esbounds.data.tables.table import Table, listed, search_key
from esbounds.data.tables.text import FORMATS
from esbounds.errors import InputError

_log = logging.getLogger(__name__)


def read_workbook(path: Path, header_has: Collection[str] | None, sheet: str | None) -> Table:
    """The `sheet`, or else the first visible one that has a wanted name."""
    import pyarrow as pa
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                check_table(path, size=sum(member.file_size for member in archive.infolist()))
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            cells = _chosen(path, book, header_has or (), sheet).to_python(False)
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path} cannot be read as a workbook ({error}); unpack it if it is an archive, or "
            + FORMATS
        ) from error
    rows = [Row(list(map(_text, row)), i, i) for i, row in enumerate(cells, 1)]
    head = list(islice((row for row in rows if row.filled), HEAD_ROWS))
    names, width, above = find_header(path, head, header_has)
    columns = {str(i): [row.cells[i] for row in rows[above:]] for i in range(width)}
    table = Table(path, names, pa.table(columns), lines=lambda: range(above + 1, len(rows) + 1))
    table.with_points = {
        name
        for i, name in enumerate(table.header)
        if any(isinstance(row[i], float) and row[i] % 1 for row in cells[above:])
    }
    return table


def _chosen(path: Path, book: Any, header_has: Collection[str], name: str | None) -> Any:
    from python_calamine import CalamineError, SheetVisibleEnum

    if name not in (None, *book.sheet_names):
        raise InputError(f"{path} has no sheet {name!r}, but {listed(book.sheet_names)}")
    visible = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    wanted, sheets, named, failure = set(map(search_key, header_has)), [], [], None
    for each in [name] if name else visible or book.sheet_names:
        try:
            sheets.append(sheet := book.get_sheet_by_name(each))
        except CalamineError as error:  # as from one far cell, which matters only if it is used
            failure = error
            continue
        if wanted & {search_key(_text(c)) for row in sheet.to_python(False, 20) for c in row}:
            named.append(sheet)
    found = named or [sheet for sheet in sheets if sheet.height] or sheets
    if failure and not (named or (sheets and not wanted)):
        raise failure
    if found[1:]:
        names = listed([sheet.name for sheet in found])
        _log.warning("%s: of %s, the first sheet is read; see data.sheet", path, names)
    last_row, last_column = found[0].end or (0, 0)
    check_table(path, cells=(last_row + 1) * (last_column + 1))
    return found[0]


def _text(cell: Any) -> str:
    return str(cell).removesuffix(".0" * isinstance(cell, float))
