"""NumPy's `.npz` archives: `x`, `y`, and optionally `x_test`, `y_test`."""

import zipfile
from pathlib import Path

import numpy as np

from esbounds.data.dataset import Dataset
from esbounds.errors import InputError

# The second spellings are Keras's.
_ROLES = {
    "x": "x",
    "y": "y",
    "x_train": "x",
    "y_train": "y",
    "x_test": "x_test",
    "y_test": "y_test",
}


def read_npz(
    path: Path, *, source: str, target_range: tuple[float, float] | None = None
) -> Dataset:
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is truncated or not an .npz archive; write it with numpy.savez")
    try:
        with np.load(path, allow_pickle=False) as archive:
            names = list(archive)
            found = [(_ROLES[n.lower()], archive[n]) for n in names if n.lower() in _ROLES]
    except Exception as error:  # NumPy, zipfile and zlib each have their own
        pickled = "allow_pickle" in str(error)
        cause = "it holds Python objects; save plain numeric arrays" if pickled else error
        raise InputError(f"cannot read {path}: {cause}") from error
    arrays = dict(found)
    if len(arrays) < len(found) or not {"x", "y"} <= arrays.keys():
        raise InputError(f"{path} must hold one array named x and one named y; it has {names}")
    return Dataset(**arrays, target_range=target_range, source=source)
