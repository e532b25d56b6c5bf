"""The bytes of a text file as UTF-8, however it was compressed and encoded."""

import gzip
import json
import re
import zlib
from itertools import islice
from pathlib import Path

from esbounds.data.limit import DEFLATE_RATIO, gunzipped_size
from esbounds.data.tables import limit
from esbounds.errors import InputError


def read_utf8(path: Path) -> tuple[bytes, bool]:
    """The text, and whether the file holds just these bytes."""
    limit.check_size(path, size=path.stat().st_size)
    stored = path.read_bytes()
    text = _to_utf8(path, _gunzip(path) if stored.startswith(b"\x1f\x8b") else stored)
    return text, text is stored


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, for a text that is no table."""
    try:
        lines = re.split(r"\r\n?|\n", read_utf8(path)[0].decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    return [(number, line) for number, line in enumerate(lines, start=1) if line.strip()]


def count_lines(text: bytes) -> int:
    ends = text.count(b"\n")
    if b"\r" in text:
        ends += text.count(b"\r") - text.count(b"\r\n")
    return ends + (not text.endswith((b"\n", b"\r")))


def line_start(text: bytes, line: int) -> int:
    """The offset of a line after the first, counting from 1."""
    return next(islice(re.finditer(rb"\r\n?|\n", text), line - 2, None)).end()


def _gunzip(path: Path) -> bytes:
    try:
        if path.stat().st_size * DEFLATE_RATIO > limit.MAX_BYTES:
            limit.check_size(path, size=gunzipped_size(path, limit.MAX_BYTES))
        with gzip.open(path) as file:
            return file.read()
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is a truncated or damaged gzip file; copy it again") from error


def _is_utf8(raw: bytes) -> bool:
    """Whether the bytes are UTF-8. Decoding them would take up to four times the memory."""
    import pyarrow as pa

    ends = pa.array([0, len(raw)], pa.int64()).buffers()[1]
    text = pa.Array.from_buffers(pa.large_string(), 1, [None, ends, pa.py_buffer(raw)])
    try:
        text.validate(full=True)
    except pa.ArrowInvalid:
        return False
    return True


def _to_utf8(path: Path, raw: bytes) -> bytes:
    encoding = json.detect_encoding(raw)
    try:
        if not encoding.startswith("utf-8"):
            raw = raw.decode(encoding).encode()
        elif not _is_utf8(raw):
            # If a part is UTF-8, either reading would spell some label in two ways.
            mixed = not raw.decode(errors="ignore").isascii()
            raw = raw.decode("utf-8" if mixed else "cp1252").encode()
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is damaged, or is not text in UTF-8, UTF-16 or Windows-1252 throughout "
            f"(see byte {error.start}); save it as CSV in UTF-8"
        ) from error
    if b"\0" in raw[:1024].partition(b"\n")[0]:
        raise InputError(f"{path} is not a text file; save the table as CSV or Parquet")
    return raw
