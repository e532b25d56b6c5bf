"""From a SOURCE string to its reader."""

import os
from pathlib import Path

from esbounds.data.dataset import Dataset
from esbounds.data.digits import read_digits
from esbounds.data.idx import read_idx_folder
from esbounds.data.named import PUBLISHED, read_named
from esbounds.data.npz import read_npz
from esbounds.data.tfds import read_tfds
from esbounds.errors import InputError

_FILE_READERS = {".npz": read_npz}


def load_data(source: str | os.PathLike[str]) -> Dataset:
    """Read `digits`, `mnist`, `fashion-mnist`, `tfds:NAME`, a folder of IDX files or an `.npz`.

    A name wins over a folder of that name; write `./mnist` for the folder.

    >>> load_data("digits").x.shape
    (1500, 8, 8)
    """
    if isinstance(source, str):
        if source == "digits":
            return read_digits()
        if source in PUBLISHED:
            return read_named(source)
        if source.startswith("tfds:"):
            return read_tfds(source.removeprefix("tfds:"))
    path = Path(source).expanduser()
    if path.is_dir():
        return read_idx_folder(path, source=str(path.resolve()))
    if path.is_file() and (reader := _FILE_READERS.get(path.suffix.lower())):
        return reader(path, source=str(path.resolve()))
    problem = "is not a kind of file that esbounds reads" if path.exists() else "does not exist"
    raise InputError(
        f"the data source '{source}' {problem}; give --data digits, mnist, fashion-mnist, "
        "tfds:NAME, a folder of IDX files or an .npz file"
    )
