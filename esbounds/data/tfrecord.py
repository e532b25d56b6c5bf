"""The records of a TFRecord file, which TFDS itself reads only through TensorFlow."""

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

_HEADER, _FOOTER = struct.Struct("<8sI"), struct.Struct("<I")


def read_tfrecord(path: Path) -> Iterator[bytes]:
    """Yields the records. Each is stored as a length and then bytes, both with a checksum."""
    size = path.stat().st_size
    with path.open("rb") as file:

        def take(count: int) -> bytes:
            if count > size - file.tell():
                raise ValueError(f"{path.name} is truncated")
            return file.read(count)

        def check(content: bytes, checksum: int) -> bytes:
            if _masked_crc(content) != checksum:
                raise ValueError(f"{path.name} fails its checksum before byte {file.tell():,}")
            return content

        while file.tell() < size:
            length = int.from_bytes(check(*_HEADER.unpack(take(_HEADER.size))), "little")
            yield check(take(length), *_FOOTER.unpack(take(_FOOTER.size)))


def _masked_crc(content: bytes) -> int:
    crc = google_crc32c.value(content)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32
