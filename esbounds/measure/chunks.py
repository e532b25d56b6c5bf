"""Streaming examples from the host to the devices, and results back, a chunk at a time."""

import zlib
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from esbounds.data.examples import Examples
from esbounds.devices.job import agree, is_alone
from esbounds.devices.layout import Layout

Item = TypeVar("Item")

_ROWS_PER_CHECKSUM = 1024


class Chunk(NamedTuple):
    """A batch of examples, padded and spread over the devices. `real` is its unpadded rows."""

    x: Any
    y: Any
    rows: Any
    real: np.ndarray


def chunks_of(examples: Examples, layout: Layout, rows_per_device: int) -> Iterator[Chunk]:
    """Yields the examples in equal chunks. The last repeats an example, to keep the shape."""
    size = rows_per_device * layout.size
    for start in range(0, len(examples), size):
        own = layout.own_share(np.minimum(np.arange(start, start + size), len(examples) - 1))
        x, y = examples.batch(own)
        with exact_for(y):
            y = layout.spread(y)
        real = examples.rows[start : start + size]
        yield Chunk(layout.spread(x), y, layout.spread(examples.rows[own]), real)


def exact_for(y: Any) -> Any:
    """A context in which float64 targets stay exact."""
    return jax.enable_x64(y.dtype == np.float64)


def one_behind(items: Iterable[Item]) -> Iterator[Item]:
    """Starts each item before it yields the last, so that the device never waits for the host."""
    waiting: list[Item] = []
    for item in items:
        yield from waiting
        waiting = [item]
    yield from waiting


def agree_on_pass(
    weights: Any, examples: Examples, key: jax.Array | None = None, **settings: Any
) -> None:
    """Refuses a job whose processes would measure their shares of different passes."""
    if is_alone():
        return
    starts = range(0, len(examples), _ROWS_PER_CHECKSUM)
    blocks = (examples.rows[start : start + _ROWS_PER_CHECKSUM] for start in starts)
    checksums = {
        "the checksum of the weights": _checksum(jax.tree.leaves((weights, examples.scaling))),
        "the checksum of the examples": _checksum(
            part for rows in blocks for part in (rows, examples.x[rows], examples.y[rows])
        ),
    }
    seed = None if key is None else jax.random.key_data(key).tolist()
    agree({"the key that the seed gives": seed, **settings, **checksums})


def _checksum(arrays: Iterable[Any]) -> str:
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"
