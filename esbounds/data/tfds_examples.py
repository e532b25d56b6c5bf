"""One split of a prepared TFDS set, as arrays. TFDS reads TFRecord only through TensorFlow."""

import itertools
import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from esbounds.data.limit import check_fits, held_bytes
from esbounds.errors import InputError

_RECORDS_PER_READ = 256
_HEADER, _FOOTER = struct.Struct("<8sI"), struct.Struct("<I")


def picked(keys: Any, features: Any) -> list[Any]:
    """The leaves that one side of `supervised_keys` names, of an example or of its description."""
    if isinstance(keys, str):
        found = features[keys]
        return picked(sorted(found.keys()), found) if hasattr(found, "keys") else [found]
    parts = [keys[name] for name in sorted(keys)] if isinstance(keys, Mapping) else keys
    return [leaf for part in parts for leaf in picked(part, features)]


def read_split(builder: Any, split: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    info, what = builder.info, f"the {split} split of {name}"
    count = info.splits[split].num_examples
    pairs = (_pair(info.supervised_keys, example) for example in _examples(builder, split))
    first = next(pairs)
    check_fits(what, sum(held_bytes(count * part.size, part.dtype) for part in first))
    x, y = (np.empty((count, *part.shape), part.dtype) for part in first)
    for row, pair in enumerate(itertools.chain([first], pairs)):
        for array, part in zip((x, y), pair, strict=True):
            if part.shape != array.shape[1:]:
                raise InputError(
                    f"{what} has no fixed shape: example 0 has {array.shape[1:]} and example "
                    f"{row} has {part.shape}; bring them to one size, and save them as an .npz"
                )
            array[row] = part
    return x, y


def _pair(keys: Any, example: Any) -> tuple[np.ndarray, np.ndarray]:
    inputs, (label,) = picked(keys[0], example), picked(keys[1], example)
    x = inputs[0] if len(inputs) == 1 else np.concatenate([np.ravel(part) for part in inputs])
    return np.asarray(x), np.asarray(label)


def _examples(builder: Any, split: str) -> Iterator[Any]:
    """Yields a split's examples: exactly as many as it declares, or an error."""
    info = builder.info
    # Folders from before TFDS had other formats name none.
    if info.file_format is None or info.file_format.value == "tfrecord":
        for shard in info.splits[split].file_instructions:
            records = read_tfrecord(path := Path(shard.filename))
            found = 0
            for found, record in enumerate(records, start=1):
                if found <= shard.examples_in_shard:
                    yield info.features.deserialize_example_np(record)
            if found != shard.examples_in_shard:
                raise ValueError(
                    f"{path.name} holds {found:,} examples of {shard.examples_in_shard:,}"
                )
        return
    source, count = builder.as_data_source(split=split), info.splits[split].num_examples
    for start in range(0, count, _RECORDS_PER_READ):
        yield from source.__getitems__(range(start, min(start + _RECORDS_PER_READ, count)))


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
    import google_crc32c

    crc = google_crc32c.value(content)
    return (((crc >> 15) | (crc << 17)) + 0xA282EAD8) % 2**32
