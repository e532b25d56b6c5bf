"""The largest table that is read. It is held in memory whole."""

from pathlib import Path

from esbounds.errors import InputError

MAX_BYTES = 2 * 2**30


def check_size(path: Path, *, size: int = 0, cells: int = 0) -> None:
    """Refuses a table past the limit. `size` is in unpacked bytes, and a cell counts as 8."""
    if max(size, 8 * cells) > MAX_BYTES:
        raise InputError(
            f"{path} is too large: the limit is {MAX_BYTES / 2**30:g} GiB uncompressed and "
            f"{MAX_BYTES // 8:,} cells; remove unused columns, or keep a random sample of the rows"
        )
