"""From a file's bytes to its text, however it was compressed and encoded."""

import io
import re
from pathlib import Path

from esbounds.data.limit import check_table
from esbounds.errors import InputError

FORMATS = "save the table as CSV, a workbook, Parquet, ARFF or LIBSVM"
# chardet chooses among these. Given Central European, Baltic, Thai or Big5 too, it takes the £, °
# and ø of Western files for their letters.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig"),
    *(f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")),
    *(f"cp{page}" for page in range(1251, 1257)),
    *("koi8-r", "cp932", "euc-jp", "gb18030", "euc-kr"),
]


def read_utf8(path: Path) -> bytes:
    """The file's text, in UTF-8."""
    import chardet

    raw = _unpacked(path)
    window = 2**16 if raw.isascii() else len(raw)  # The first accent may come late.
    found = chardet.detect(raw, max_bytes=window, include_encodings=_ENCODINGS)
    if not (encoding := found["encoding"]):
        raise InputError(f"{path} is not a table that esbounds reads; {FORMATS}")
    try:
        return raw if encoding == "ascii" else raw.decode(encoding).encode()
    except UnicodeError as error:
        raise InputError(f"{path} is not {encoding} throughout; save it as CSV in UTF-8") from error


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, for a text that is no table."""
    try:
        lines = re.split(r"\r\n?|\n", read_utf8(path).decode())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    return [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]


def _unpacked(path: Path) -> bytes:
    from xopen import xopen

    size = 0
    with io.FileIO(path) as stored:
        check_table(path, size=path.stat().st_size)
        stored.name = ""  # so that its first bytes say how it is packed, and not its suffix
        try:
            with xopen(io.BufferedReader(stored), "rb", threads=0) as file:
                while block := file.read(2**20):  # Counted first, so that too much is never held.
                    check_table(path, size=(size := size + len(block)))
                file.seek(0)
                return file.read(size)
        except InputError:
            raise
        except Exception as error:  # Each codec has an error of its own.
            raise InputError(f"{path} is truncated or damaged ({error}); copy it again") from error
