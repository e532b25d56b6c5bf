"""NumPy's `.npz` archives: `x`, `y`, and optionally `x_test`, `y_test` and groups."""

import io
import math
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy

from esbounds.data.dataset import Dataset
from esbounds.data.limit import DEFLATE_RATIO, check_fits, held_bytes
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
_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: DEFLATE_RATIO}
_HEADER_BYTES = 2**14  # NumPy refuses a longer one.


def read_npz(
    path: Path,
    *,
    source: str,
    target_range: tuple[float, float] | None = None,
    regression: bool = False,
    group: str | None = None,
) -> Dataset:
    """`group` names the array of groups. The test set's has that name, and then `_test`."""
    roles = _ROLES | (
        {group.lower(): "groups", f"{group.lower()}_test": "groups_test"} if group else {}
    )
    names, found = read_arrays(path, lambda name: name.lower() in roles)
    arrays: dict[str, Any] = {roles[name.lower()]: array for name, array in found.items()}
    if len(arrays) < len(found) or not {"x", "y"} <= arrays.keys():
        raise InputError(f"{path} must hold one array named x and one named y; it has {names}")
    if group and not {"groups", *["groups_test"] * ("x_test" in arrays)} <= arrays.keys():
        raise InputError(
            f"for data.group, {path} needs an array {group}, and {group}_test beside any test set; "
            f"it has {names}"
        )
    return Dataset(
        **arrays, _group=group, target_range=target_range, regression=regression, source=source
    )


def read_arrays(
    path: Path, wanted: Callable[[str], bool]
) -> tuple[list[str], dict[str, np.ndarray]]:
    """The names of all the archive's arrays, and the wanted ones."""
    if not zipfile.is_zipfile(path):
        raise InputError(f"{path} is truncated or not an .npz archive; write it with numpy.savez")
    try:
        with zipfile.ZipFile(path) as archive:
            members = {m.filename.removesuffix(".npy"): m for m in archive.infolist()}
            chosen = {name: member for name, member in members.items() if wanted(name)}
            size = path.stat().st_size
            check_fits(path, sum(_checked_size(archive, m, size) for m in chosen.values()))
            arrays = {}
            for name, member in chosen.items():
                with archive.open(member) as file:
                    arrays[name] = npy.read_array(file, allow_pickle=False)
            return list(members), arrays
    except InputError:
        raise
    except Exception as error:  # NumPy, zipfile and zlib each have their own
        raise InputError(f"cannot read {path}: {error}") from error


def _checked_size(archive: zipfile.ZipFile, member: zipfile.ZipInfo, archive_size: int) -> int:
    """The memory that an array will take. NumPy allocates whatever its header claims."""
    if member.compress_type not in _EXPANSION:
        raise ValueError("it is compressed in a way that NumPy does not write; use numpy.savez")
    with archive.open(member) as file:
        head = io.BytesIO(file.read(_HEADER_BYTES))
    short = npy.read_magic(head) == (1, 0)
    shape, _, dtype = (npy.read_array_header_1_0 if short else npy.read_array_header_2_0)(head)
    if dtype.hasobject:
        raise ValueError("it holds Python objects; save plain numeric arrays")
    due = head.tell() + math.prod(shape) * dtype.itemsize
    most = min(member.compress_size, archive_size) * _EXPANSION[member.compress_type]
    if due != member.file_size or due > most:
        raise ValueError(
            f"the header of {member.filename} claims the shape {shape} of {dtype}, which is not "
            "what the file holds; save it again"
        )
    return held_bytes(math.prod(shape), dtype)
