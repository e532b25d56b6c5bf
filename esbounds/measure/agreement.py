"""Checking that the processes of a job are about to measure the same pass."""

import itertools
import zlib
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from esbounds.data.examples import Examples
from esbounds.devices.job import agree, is_alone

_ROWS_PER_CHECKSUM = 1024


def agree_on_pass(
    weights: Any, examples: Examples, key: jax.Array | None = None, **settings: Any
) -> None:
    """Refuses a job whose processes would measure their shares of different passes."""
    if is_alone():
        return
    starts = range(0, len(examples), _ROWS_PER_CHECKSUM)
    inputs = (examples.raw_inputs(slice(start, start + _ROWS_PER_CHECKSUM)) for start in starts)
    checksums = {
        "the checksum of the weights": _checksum(jax.tree.leaves((weights, examples.scaling))),
        "the checksum of the examples": _checksum(
            leaf
            for tree in itertools.chain((examples.rows, examples.labels), inputs)
            for leaf in jax.tree.leaves(tree)
        ),
    }
    seed = None if key is None else jax.random.key_data(key).tolist()
    agree({"the key that the seed gives": seed, **settings, **checksums})


def _checksum(arrays: Iterable[Any]) -> str:
    total = 0
    for array in arrays:
        total = zlib.crc32(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"
