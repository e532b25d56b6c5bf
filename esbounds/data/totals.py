"""Noticing a spreadsheet's row of totals, which is no example."""

import re
from contextlib import suppress

import numpy as np

from esbounds.common.config.tables import DataConfig
from esbounds.data.tables import Table
from esbounds.data.tables.table import shown
from esbounds.errors import InputError

_TOTAL = re.compile(r"(?i)((grand |sub-? ?)?totals?|sum|summe|gesamt)( ?:)?")
_SUMMARY = re.compile(rf"{_TOTAL.pattern}|average|mean|all|overall")
_FEWEST_ADDED = 5
_MOST_COLUMNS = 50
_CURE = "remove the row"


def refuse_totals(table: Table, target: str, settings: DataConfig) -> None:
    """Refuses a lone label such as Total, and a last row that sums the others."""
    if not (settings.labels or table.is_typed(target)):
        which, labels = table.spellings(target)
        for i in np.flatnonzero(np.bincount(which) == 1):
            if _TOTAL.fullmatch(labels[i]):
                problem = f"{shown(labels[i])} looks like a totals row; {_CURE}"
                raise table.error(target, which == i, f"{problem}, or list it in data.labels")
    if len(table) <= _FEWEST_ADDED:
        return
    last, words, sums, means = table.where(np.array([-1])), [], [], []
    for name in table.names[:_MOST_COLUMNS]:
        with suppress(InputError):  # That column is reported by itself, if it is used.
            if not last.holds_numbers(name):
                cell = last.texts(name)[0]
                words += [name] * bool(
                    _SUMMARY.fullmatch(cell) and table.texts(name).count(cell) == 1
                )
            else:
                value = (values := table.numbers(name, gaps=True))[-1]
                if np.count_nonzero(above := np.nan_to_num(values[:-1])) >= _FEWEST_ADDED:
                    sums.append(np.isclose(value, above.sum(), rtol=1e-3, atol=0))
                    means.append(np.isclose(value, above.mean(), rtol=1e-3, atol=0))
    if (words and any(sums + means)) or (len(sums) > 1 and all(sums)):
        where = f"{table.path}, {table.place(len(table) - 1)}"
        raise InputError(f"{where} looks like a totals row, made from those above it; {_CURE}")
