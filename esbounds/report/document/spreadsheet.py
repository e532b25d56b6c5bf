"""The one table of a report's CSV."""

import csv
import io

from esbounds.report.document.groups import Group
from esbounds.report.document.tables import Cell, flat_certificates, flat_summaries
from esbounds.report.sources import Source
from esbounds.report.text import printable

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def as_csv(sources: list[Source], groups: list[Group]) -> bytes:
    records = flat_summaries(groups) if groups else flat_certificates(sources)
    text = io.StringIO()
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(key.lower().replace(" ", "_") for key in records[0])
    writer.writerows(map(_inert, record.values()) for record in records)
    return text.getvalue().encode()


def _inert(cell: Cell) -> Cell:
    """A spreadsheet runs even a quoted cell that starts like a formula."""
    if not isinstance(cell, str):
        return cell
    text = printable(cell).replace("1 − δ", "1 - delta")  # Excel does not assume UTF-8
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
