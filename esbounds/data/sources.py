"""From a SOURCE string to its reader."""

import dataclasses
import os
from collections.abc import Sequence

from esbounds.config import Config
from esbounds.config.tables import DataConfig
from esbounds.data.columns import Column
from esbounds.data.dataset import Dataset
from esbounds.data.diabetes import read_diabetes
from esbounds.data.digits import read_digits
from esbounds.data.idx import read_idx_folder
from esbounds.data.named import PUBLISHED, read_named
from esbounds.data.npz import read_npz
from esbounds.data.tables import is_table
from esbounds.data.tabular import TABLE_KEYS, read_tabular
from esbounds.data.tfds import read_tfds
from esbounds.errors import InputError
from esbounds.files import user_path
from esbounds.targets import TargetRange


def load_data(
    source: str | os.PathLike[str],
    *,
    target_range: tuple[float, float] | None = None,
    regression: bool = False,
    target: str | None = None,
    ignore: Sequence[str] | None = None,
    categorical: Sequence[str] | None = None,
    labels: Sequence[str | int] | None = None,
    text: str | None = None,
) -> Dataset:
    """Read a named set, `tfds:NAME`, a folder of IDX files, an `.npz`, or a CSV or Parquet table.

    The names are `digits`, `diabetes`, `mnist` and `fashion-mnist`.
    A name wins over a folder of that name; write `./mnist` for the folder.

    Args:
        source: a name or a path.
        target_range: with it, `y` is read as the targets of a regression.
        regression: the same, with no range. It is only needed where `y` could pass for labels.
        target: a table's column to predict. The others are the inputs.
        ignore: a table's columns to leave out.
        categorical: a table's columns whose numbers are codes. Text is categorical anyway.
        labels: all the values that a table's target can take, in the order of the classes.
        text: a table's column of free text, for a backbone to read.

    >>> load_data("digits").x.shape
    (1500, 8, 8)
    """
    if target_range is not None:
        target_range = TargetRange.checked(target_range)
    table = {"target": target, "ignore": ignore, "categorical": categorical, "labels": labels}
    targets = {"target_range": target_range, "regression": regression}
    return read_source(source, Config(data=targets | table | {"text": text}).data)


def read_source(
    source: str | os.PathLike[str], settings: DataConfig, columns: Sequence[Column] | None = None
) -> Dataset:
    """The data set that `source` names. `columns` are those of a run on a table, if any."""
    if settings.labels and settings.is_regression:
        raise InputError("data.labels names classes, but [data] makes this a regression")
    if is_table(path := user_path(source)) and path.is_file():
        return read_tabular(path, settings, columns)
    if path.exists() or not is_table(path):
        for key in TABLE_KEYS:
            if getattr(settings, key):
                raise InputError(f"data.{key} is for a CSV or Parquet table, and not '{source}'")
    data = _read_arrays(source, settings.target_range, settings.regression)
    if settings.regression and not data.regression:
        return dataclasses.replace(data, classes=None, labels=None, regression=True)
    return data


def _read_arrays(
    source: str | os.PathLike[str], target_range: tuple[float, float] | None, regression: bool
) -> Dataset:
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
            path, source=str(path.resolve()), target_range=target_range, regression=regression
        )
    problem = "is not a kind of file that esbounds reads" if path.exists() else "does not exist"
    raise InputError(
        f"the data source '{source}' {problem}; give --data digits, diabetes, mnist, "
        "fashion-mnist, tfds:NAME, a folder of IDX files, an .npz file, or a CSV or Parquet table"
    )
