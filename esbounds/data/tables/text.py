"""The bytes of a text file as UTF-8, however it was compressed and encoded."""

import re
from pathlib import Path

from esbounds.data.tables.limit import check_size
from esbounds.errors import InputError

_CODECS = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2", b"\x28\xb5\x2f": "zstd"}  # by a file's start
_ENCODINGS = ["utf-8", "utf-8-sig", "cp1252"]
_ENCODINGS += [f"utf-{bits}{order}" for bits in (16, 32) for order in ("", "-le", "-be")]


def read_utf8(path: Path) -> bytes:
    import chardet

    raw = _unpacked(path)
    # The text goes on, so that a last accent is not taken for a cut-off letter of UTF-8.
    found = chardet.detect(raw + raw[:4], max_bytes=len(raw) + 4, include_encodings=_ENCODINGS)
    encoding = found["encoding"] or "utf-8"
    try:
        # If a part is UTF-8, either reading would spell some label in two ways.
        if encoding.endswith("1252") and not raw.decode(errors="ignore").isascii():
            raise UnicodeError
        text = raw.decode(encoding).removeprefix("\ufeff")
    except UnicodeError as error:
        raise InputError(
            f"{path} is damaged, or is not text in UTF-8, UTF-16 or Windows-1252 throughout; "
            "save it as CSV in UTF-8"
        ) from error
    del raw  # so that the text is held twice at most
    if "\0" in text[:1024].partition("\n")[0]:
        raise InputError(f"{path} is not a text file; save the table as CSV or Parquet")
    return text.encode()


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, for a text that is no table."""
    try:
        lines = re.split(r"\r\n?|\n", read_utf8(path).decode())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    return [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]


def _unpacked(path: Path) -> bytes:
    import pyarrow as pa

    check_size(path, size=path.stat().st_size)
    if not (codec := _CODECS.get((stored := path.read_bytes())[:3])):
        return stored
    try:
        size, stream = 0, pa.input_stream(pa.py_buffer(stored), codec)
        while block := stream.read(2**20):  # Counted first, so that too much is never held.
            check_size(path, size=(size := size + len(block)))
        return pa.input_stream(pa.py_buffer(stored), codec).read(size)
    except OSError as error:
        raise InputError(f"{path} is a truncated or damaged {codec} file; copy it again") from error
