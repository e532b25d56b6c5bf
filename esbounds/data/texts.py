"""A table's column of free text. In a `Dataset`'s x, each text stands as its hash."""

import hashlib
from collections.abc import Mapping, Sequence

import numpy as np

HASH_CELLS = 4  # of 24 bits each, which float32 holds exactly


def text_cells(texts: Sequence[str]) -> tuple[np.ndarray, dict[bytes, str]]:
    """Each text's hash as a row of numbers; and the text that each such row stands for."""
    digests = b"".join(hashlib.sha256(text.encode()).digest()[: 3 * HASH_CELLS] for text in texts)
    parts = np.frombuffer(digests, np.uint8).reshape(len(texts), HASH_CELLS, 3)
    cells = (parts @ np.array([2**16, 2**8, 1])).astype(np.float32)
    return cells, {row.tobytes(): text for row, text in zip(cells, texts, strict=True)}


def texts_of(cells: np.ndarray, texts: Mapping[bytes, str]) -> list[str]:
    return [texts[row.tobytes()] for row in cells]
