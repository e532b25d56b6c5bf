"""From a SOURCE string to its reader."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any, Literal

from esbounds.common.config import Config
from esbounds.common.config.tables import DataConfig
from esbounds.common.files import user_path
from esbounds.common.ranges import TargetRange
from esbounds.data.bundled import read_diabetes, read_digits
from esbounds.data.cells.dates import Order
from esbounds.data.columns import Column
from esbounds.data.dataset import Dataset
from esbounds.data.idx import read_idx_folder
from esbounds.data.named import PUBLISHED, read_named
from esbounds.data.npz import read_npz
from esbounds.data.tables import is_table
from esbounds.data.tabular import TABLE_KEYS, read_tabular
from esbounds.data.tfds import read_tfds
from esbounds.errors import InputError


def load_data(
    source: Any,
    *,
    target_range: tuple[float, float] | None = None,
    regression: bool = False,
    target: str | Sequence[str] | None = None,
    group: str | None = None,
    ignore: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    labels: Sequence[str | int] | None = None,
    text: str | None = None,
    test: Any = None,
    header: bool = True,
    sheet: str | None = None,
    date_order: Order | None = None,
    decimal_mark: Literal[".", ","] | None = None,
    ignore_case: bool = False,
) -> Dataset:
    """Read a named set, `tfds:NAME`, a folder of IDX files, an `.npz`, or a table.

    The names are `digits`, `diabetes`, `mnist` and `fashion-mnist`.
    A name wins over a folder of that name; write `./mnist` for the folder.

    Args:
        source: a name, a path, or a data frame of pandas, Polars or Arrow.
        target_range: with it, `y` is read as the targets of a regression.
        regression: the same, with no range. It is only needed where `y` could pass for labels.
        target: a table's column to predict, or a list of quantities. The others are the inputs.
        group: a table's column, or an `.npz`'s array, whose equal values make rows one example.
        ignore: a table's columns to leave out.
        categorical: a table's columns whose numbers are codes. Text is categorical anyway.
        labels: all the values that a table's target can take, in the order of the classes.
        text: a table's column of free text, for a backbone to read.
        test: a second table with the same columns, as the test set.
        header: False if a table has none. Its columns are then named 1, 2, ...
        sheet: a workbook's sheet. By default, the first visible one that has the target.
        date_order: `day-first`, `month-first` or `year-first`, where a column does not show it.
        decimal_mark: how to read 1,234, where its column does not show it.
        ignore_case: hash categories in lower case, as a data-free prior needs for cat and Cat.

    >>> load_data("digits").x.shape
    (1500, 8, 8)
    """
    if target_range is not None:
        target_range = TargetRange.checked(target_range)
    table = {"target": target, "ignore": ignore, "categorical": categorical, "labels": labels}
    targets = {"target_range": target_range, "regression": regression}
    file = {"text": text, "no_header": not header, "sheet": sheet, "group": group}
    file["test"] = os.fspath(test) if isinstance(test, str | os.PathLike) else None
    cells = {"date_order": date_order, "decimal_mark": decimal_mark, "ignore_case": ignore_case}
    settings = Config(data=targets | table | file | cells).data
    return read_source(source, settings, test=None if settings.test else test)


def read_source(
    source: Any, settings: DataConfig, columns: Sequence[Column] | None = None, *, test: Any = None
) -> Dataset:
    """The data set that `source` names.

    `columns` are those of a run on a table, if any, and `test` is a data frame to test on.
    """
    if settings.labels and settings.is_regression:
        raise InputError("data.labels names classes, but [data] makes this a regression")
    if _is_a_table(source):
        return Dataset(**read_tabular(source, settings, columns, test))
    if test is not None:
        raise InputError(f"test is for a table, and not '{source}'")
    path = user_path(source)
    if path.exists() or _is_named(source):
        for key in TABLE_KEYS:
            if getattr(settings, key):
                raise InputError(f"data.{key} is for a table, and not '{source}'")
    data = _read_arrays(source, settings)
    if settings.group and data.groups is None:
        raise InputError(f"data.group is for a table or an .npz, and not '{source}'")
    if settings.regression and not data.regression:
        return dataclasses.replace(data, classes=None, labels=None, regression=True)
    return data


def _is_named(source: Any) -> bool:
    names = ("digits", "diabetes", *PUBLISHED)
    return isinstance(source, str) and (source in names or source.startswith("tfds:"))


def _is_a_table(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return True  # or else the reader of frames says what it takes
    path = user_path(source)
    return (
        not (_is_named(source) or any(path.glob("*idx?-ubyte*")))
        and path.exists()
        and is_table(path)
    )


def _read_arrays(source: str | os.PathLike[str], settings: DataConfig) -> Dataset:
    target_range = settings.target_range
    if isinstance(source, str):
        if source == "diabetes":
            return read_diabetes(target_range)
        if source == "digits" or source in PUBLISHED:
            labelled = read_digits() if source == "digits" else read_named(source)
            if target_range is None:
                return labelled
            return dataclasses.replace(labelled, classes=None, target_range=target_range)
        if source.startswith("tfds:"):
            return read_tfds(source.removeprefix("tfds:"), target_range)
    path = user_path(source)
    if path.is_dir():
        return read_idx_folder(path, source=str(path.resolve()), target_range=target_range)
    if path.is_file() and path.suffix.lower() == ".npz":
        return read_npz(
            path,
            source=str(path.resolve()),
            target_range=target_range,
            regression=settings.regression,
            group=settings.group,
        )
    problem = "is not a kind of file that esbounds reads" if path.exists() else "does not exist"
    raise InputError(
        f"the data source '{source}' {problem}; give --data digits, diabetes, mnist, "
        "fashion-mnist, tfds:NAME, a folder of IDX files, an .npz file, or a table"
    )
