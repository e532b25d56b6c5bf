"""A folder of IDX files, named as MNIST's are, gzipped or not."""

import gzip
import math
import os
import re
import struct
import zlib
from io import BufferedIOBase
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.data.dataset import Dataset
from esbounds.data.limit import DEFLATE_RATIO, check_fits, gunzipped_size, held_bytes
from esbounds.errors import InputError

_DTYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_ROLES = {
    "x": "train-images",
    "y": "train-labels",
    "x_test": "(?:t10k|test)-images",
    "y_test": "(?:t10k|test)-labels",
}
_BLOCK_BYTES = 1 << 24


def read_idx_folder(
    folder: Path,
    *,
    source: str,
    classes: int | None = None,
    target_range: tuple[float, float] | None = None,
) -> Dataset:
    files = {role: file for role, stem in _ROLES.items() if (file := _find(folder, stem))}
    for role, example in (("x", "train-images-idx3-ubyte"), ("y", "train-labels-idx1-ubyte")):
        if role not in files:
            raise InputError(f"{folder} has no IDX file named like {example} or {example}.gz")
    arrays: dict[str, Any] = {role: _read(file) for role, file in files.items()}
    return Dataset(**arrays, classes=classes, target_range=target_range, source=source)


def _find(folder: Path, stem: str) -> Path | None:
    pattern = re.compile(rf"(.*-)?{stem}[-.]idx\d-\w+(\.gz)?", re.IGNORECASE)
    found = sorted(f for f in folder.iterdir() if pattern.fullmatch(f.name) and f.is_file())
    found = [file for file in found if not file.name.startswith(".")]
    if len({file.name.lower().removesuffix(".gz").replace(".", "-") for file in found}) > 1:
        names = ", ".join(file.name for file in found)
        raise InputError(f"{folder} holds several data sets ({names}); keep one in a folder")
    return found[0] if found else None


def _read(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            # Browsers unzip downloads and keep the name, so the content decides.
            zipped = file.peek(2).startswith(b"\x1f\x8b")
            stream = gzip.GzipFile(fileobj=file) if zipped else file
            shape, dtype = _header(stream)
            _check_size(path, zipped, stream.tell(), shape, dtype)
            body = _take(stream, math.prod(shape) * dtype.itemsize)
            if stream.read(1):
                raise ValueError(f"it goes on past the shape {shape} in its header")
            return np.frombuffer(body, dtype).reshape(shape)
    except InputError:
        raise
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise InputError(f"{path} is not a whole IDX file: {error}") from error


def _header(stream: BufferedIOBase) -> tuple[tuple[int, ...], np.dtype]:
    zero, code, rank = struct.unpack(">HBB", _take(stream, 4))
    if zero or code not in _DTYPES or not rank:
        raise ValueError("it does not start with an IDX header")
    return struct.unpack(f">{rank}I", _take(stream, 4 * rank)), np.dtype(_DTYPES[code])


def _check_size(
    path: Path, zipped: bool, start: int, shape: tuple[int, ...], dtype: np.dtype
) -> None:
    """Refuses a file that is too large, or is not its header's size, before its body is kept."""
    due, size = start + math.prod(shape) * dtype.itemsize, path.stat().st_size
    if due <= size * (DEFLATE_RATIO if zipped else 1):
        check_fits(path, held_bytes(math.prod(shape), dtype))
        if zipped:
            # Several gzip streams in a row end in the last one's size, so that is no refusal.
            size = due if _recorded_size(path) == due % 2**32 else gunzipped_size(path, due)
    if size < due:
        raise ValueError(f"it is truncated, or its header's shape {shape} is false")
    if size > due:
        raise ValueError(f"it goes on past the shape {shape} in its header")


def _recorded_size(path: Path) -> int:
    with path.open("rb") as file:
        file.seek(-4, os.SEEK_END)
        return int.from_bytes(file.read(), "little")


def _take(stream: BufferedIOBase, size: int) -> bytearray:
    """The next `size` bytes, read in blocks so that a false header allocates nothing."""
    taken = bytearray()
    while len(taken) < size:
        block = stream.read(min(_BLOCK_BYTES, size - len(taken)))
        if not block:
            raise ValueError(f"it is truncated: {size:,} bytes were due and {len(taken):,} came")
        taken += block
    return taken
