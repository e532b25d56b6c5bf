"""The most data that is read. It is held in the host's memory whole."""

import gzip
import os
from pathlib import Path

import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.errors import InputError

DEFLATE_RATIO = 1032  # No gzip or zip stream unpacks to more than this times its size.
MAX_TABLE_BYTES = 2 * 2**30
_VARIABLE = "ESBOUNDS_MAX_GIB"
_UNKNOWN_MEMORY = 16 * 2**30
_BLOCK_BYTES = 2**20


def check_fits(what: str | Path, size: int, cure: str = "keep a random sample of it") -> None:
    if size > (most := _most_bytes()):
        raise InputError(
            f"{what} is too large: it needs {size / 2**30:,.3g} GiB, and the limit is "
            f"{most / 2**30:,.3g} GiB; {cure}, or raise the limit with {_VARIABLE}"
        )


def check_table(path: Path, *, size: int = 0, cells: int = 0) -> None:
    """Refuses a table past its own limit. `size` is in unpacked bytes, and a cell counts as 8."""
    if max(size, 8 * cells) > (most := MAX_TABLE_BYTES):
        raise InputError(
            f"{path} is too large: the limit is {most / 2**30:g} GiB uncompressed and "
            f"{most // 8:,} cells; remove unused columns, or keep a random sample of the rows"
        )


def held_bytes(count: int, dtype: np.dtype) -> int:
    """The memory that so many inputs take. All but bytes become float32."""
    return count * (1 if dtype == np.uint8 else max(dtype.itemsize, 4))


def gunzipped_size(path: Path, most: int) -> int:
    """A gzip file's size when unpacked, counted no further than just past `most`."""
    size = 0
    with gzip.open(path) as file:
        while size <= most and (block := file.read(_BLOCK_BYTES)):
            size += len(block)
    return size


def _most_bytes() -> float:
    if given := os.environ.get(_VARIABLE):
        return check.positive(_VARIABLE, given) * 2**30
    try:
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    except (AttributeError, ValueError):  # Windows
        memory = _UNKNOWN_MEMORY
    return memory / 2  # The other half is for working copies.
