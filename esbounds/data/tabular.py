"""A table as labelled examples, and new rows as a run's inputs."""

import logging
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from esbounds.common.config.tables import DataConfig
from esbounds.common.files import user_path
from esbounds.data.columns import Column, Reading
from esbounds.data.faults import Faults
from esbounds.data.groups import groups_in
from esbounds.data.inputs import (
    as_spelt,
    input_columns,
    named,
    quantities_among,
    read_inputs,
    read_new_rows,
)
from esbounds.data.tables import Table, read_table
from esbounds.data.tables.table import listed
from esbounds.data.tables.typed import frame_cells
from esbounds.data.target_column import Target, labelled_rows, read_targets, test_targets
from esbounds.data.totals import refuse_totals
from esbounds.errors import InputError

TABLE_KEYS = (
    *("target", "ignore", "categorical", "labels", "text", "test"),
    *("no_header", "sheet", "date_order", "decimal_mark", "ignore_case"),
)
_log = logging.getLogger(__name__)


def read_tabular(
    source: Any, settings: DataConfig, stored: Sequence[Column] | None = None, test: Any = None
) -> dict[str, Any]:
    """The fields of a `Dataset` of a table's labelled rows.

    `stored` are a run's columns. Without them, all that `settings` leave in are inputs. `test` is
    a data frame in place of the file that `settings` name.
    """
    (whole, names), faults = _opened(source, settings, stored or (), settings.sheet), Faults()
    if stored:
        whole = whole.for_a_run([*quantities_among(stored), *names], is_known=True)
    table = labelled_rows(whole, names, settings)
    if not stored:
        refuse_totals(table, names[0], settings)
    columns = stored or input_columns(table, names, settings, faults)
    with faults.noted():
        target = read_targets(table, names, settings, is_settled=bool(stored))
    x, reading = read_inputs(table, columns, faults)
    reading = reading._replace(
        settings={key: getattr(settings, key) for key in TABLE_KEYS}
        | {"target": settings.target or names[0]},
        table=table,
        as_read=(x, target.y),
        unlabelled=len(whole) - len(table),
        targets=target.columns,
        is_guessed=target.is_guessed,
    )
    fields = {
        "x": x,
        "y": target.y,
        "classes": len(settings.labels) if settings.labels else None,
        "labels": target.labels,
        "target_range": settings.target_range,
        "regression": bool(target.columns),
        "source": str(user_path(source).resolve()) if _is_path(source) else None,
        "_reading": reading,
    }
    if settings.group:
        column = named(table, settings.group, "data.group")
        fields |= {"groups": groups_in(table, column), "_group": settings.group}
    if (test := settings.test if test is None else test) is not None:
        if _is_path(test) and str(user_path(test).resolve()) == fields["source"]:
            raise InputError(f"{test} is the training table; a test set needs other rows")
        try:
            fields |= _test_set(test, settings, stored or as_spelt(reading, x), target, reading)
        except InputError as error:
            if not stored:
                raise
            _log.warning("there is no test error: %s", error)  # It must not cost the certificates.
    return fields


def settings_as_read(reading: Reading | None, settings: DataConfig) -> dict[str, Any]:
    """What a run has to store to read its table again. Refuses `settings` that disagree."""
    used = reading.settings if reading else {}
    for key in TABLE_KEYS:
        if (asked := getattr(settings, key)) and asked != used.get(key):
            argument = "header=False" if key == "no_header" else f"the same {key}="
            raise InputError(
                f"the config has data.{key} = {asked!r}, but the data was not read so; give "
                f"load_data a table and {argument}"
            )
    if (labels := used.get("labels")) and settings.classes not in (None, len(labels)):
        raise InputError(f"data.classes is {settings.classes}, but data.labels has {len(labels)}")
    return {f"data.{key}": value for key, value in used.items()}


def read_rows(columns: Sequence[Column], rows: Any) -> tuple[np.ndarray, Reading]:
    """New rows as a `Dataset`'s x: from a table's path, a data frame or a dict of columns.

    A row of empty cells is a row here, so that each prediction stands beside its own.
    """
    if isinstance(rows, Table):
        return read_new_rows(rows, columns)
    wanted = [name for c in columns if not c.unused for name in c.of or [c.name]]
    rows = rows if _is_path(rows) else frame_cells(rows)  # A stream can be read only once.
    # pandas numbers its columns from 0.
    is_numbered = bool(width := columns[0].among) and (_is_path(rows) or "0" in rows.column_names)
    table = read_table(rows, header_has=wanted, header=not is_numbered, keep_empty_rows=True)
    has_decimal_commas = is_numbered and _is_path(rows) and columns[0].decimal_mark == ","
    if has_decimal_commas and len(columns) == 1 < len(table.names) and table.delimiter == ",":
        raise InputError(
            f"{table.path} has commas that may be decimal marks or divide columns; write the "
            "numbers with points, or divide the columns with semicolons"
        )
    if is_numbered and len(table.names) == len(columns) and not table.is_sparse:
        columns = [c.model_copy(update={"name": str(i)}) for i, c in enumerate(columns, 1)]
    elif is_numbered and len(table.names) != width:
        raise InputError(
            f"{table.path} has {len(table.names)} columns. The run's table had no header, so "
            f"give all of its {width} columns, or just the {len(columns)} inputs, in order"
        )
    return read_new_rows(table, columns)


def _opened(
    source: Any, settings: DataConfig, columns: Sequence[Column], sheet: str | None = None
) -> tuple[Table, list[str]]:
    """The table, and its names for the targets."""
    table = read_table(
        source,
        header_has=[*settings.targets, *(column.name for column in columns)],
        header=not settings.no_header,
        sheet=sheet,
        decimal_mark=settings.decimal_mark,
    )
    if settings.target is None and not table.is_sparse:  # LIBSVM's target is its first column.
        raise InputError(
            f"{table.path} is a table, so name the column to predict with --target (in Python, "
            f"target=); it has {listed(table.names)}"
        )
    names = [named(table, name, "the target") for name in settings.targets or table.names[:1]]
    if len(set(names)) < len(names):
        raise InputError(f"data.target names a column of {table.path} twice: {listed(names)}")
    return table, names


def _test_set(
    source: Any, settings: DataConfig, columns: Sequence[Column], target: Target, reading: Reading
) -> dict[str, Any]:
    """The rows of a second table, read as new ones are."""
    whole, names = _opened(source, settings, columns)
    whole = whole.for_a_run([*quantities_among(columns), *names])
    if (width := columns[0].among) not in (None, len(whole.names)):
        raise InputError(f"{whole.path} has {len(whole.names)} columns, and the run needs {width}")
    table = labelled_rows(whole, names, settings)
    y, known = test_targets(table, names[0], settings, target)
    if lost := len(whole) - known.sum():
        problem = f"{lost:,} of the {len(whole):,} rows of {whole.path} have no label of the run's"
        if not known.any():
            raise InputError(problem)
        _log.warning("%s, and are left out of the test set", problem)
    x, new = read_new_rows(table.where(known), columns)
    reading.texts.update(new.texts)
    groups = settings.group and groups_in(table, named(table, settings.group, "data.group"))[known]
    return {"x_test": x, "y_test": y[known]} | ({"groups_test": groups} if settings.group else {})


def _is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)
