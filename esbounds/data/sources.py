"""From a SOURCE string to its reader."""

import dataclasses
import os
from pathlib import Path

from esbounds.data.dataset import Dataset
from esbounds.data.diabetes import read_diabetes
from esbounds.data.digits import read_digits
from esbounds.data.idx import read_idx_folder
from esbounds.data.named import PUBLISHED, read_named
from esbounds.data.npz import read_npz
from esbounds.data.tfds import read_tfds
from esbounds.errors import InputError

_FILE_READERS = {".npz": read_npz}


def load_data(
    source: str | os.PathLike[str], *, target_range: tuple[float, float] | None = None
) -> Dataset:
    """Read a named set, `tfds:NAME`, a folder of IDX files or an `.npz`.

    The names are `digits`, `diabetes`, `mnist` and `fashion-mnist`. With a `target_range`, `y` is
    read as the targets of a regression.
    A name wins over a folder of that name; write `./mnist` for the folder.

    >>> load_data("digits").x.shape
    (1500, 8, 8)
    """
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
    path = Path(source).expanduser()
    if path.is_dir():
        return read_idx_folder(path, source=str(path.resolve()), target_range=target_range)
    if path.is_file() and (reader := _FILE_READERS.get(path.suffix.lower())):
        return reader(path, source=str(path.resolve()), target_range=target_range)
    problem = "is not a kind of file that esbounds reads" if path.exists() else "does not exist"
    raise InputError(
        f"the data source '{source}' {problem}; give --data digits, diabetes, mnist, "
        "fashion-mnist, tfds:NAME, a folder of IDX files or an .npz file"
    )
