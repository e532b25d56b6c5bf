"""Per-example losses, in chunks of a fixed size, so that memory does not grow with the draws."""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import numpy as np

from esbounds import losses
from esbounds.data.scaling import Examples
from esbounds.errors import InputError
from esbounds.models.model import Model
from esbounds.posterior import Gaussian, Params

CHUNK_SIZE = 512  # forward passes in one compiled call
_MOST_DRAWS_PER_CHUNK = 16


class Losses(NamedTuple):
    """Each is examples × draws."""

    zero_one: np.ndarray
    cross_entropy: np.ndarray


class _Pending(NamedTuple):
    """A chunk that the device may still be working on, and the part of it that is not padding."""

    losses: tuple[jax.Array, jax.Array]
    rows: np.ndarray
    draws: int


def sampled_losses(
    model: Model,
    weights: Gaussian,
    examples: Examples,
    *,
    draws_each: int,
    key: jax.Array,
    errors_only: bool = False,
    chunk_size: int = CHUNK_SIZE,
) -> Iterator[Losses]:
    """Every example under `draws_each` weight draws of its own, exactly once each.

    A non-finite loss raises, unless the caller wants `errors_only`, where it counts as an error.
    """
    blocks = math.ceil(draws_each / min(_MOST_DRAWS_PER_CHUNK, chunk_size))
    width = math.ceil(draws_each / blocks)
    on_device = jax.device_put(weights)
    chunks = (
        _Pending(
            sampled_chunk(model, on_device, x, y, rows, np.arange(first, first + width), key),
            rows[:real],
            draws=min(width, draws_each - first),
        )
        for x, y, rows, real in _padded_batches(examples, chunk_size // width)
        for first in range(0, draws_each, width)
    )
    return _collect(chunks, errors_only)


def fixed_losses(
    model: Model,
    params: Params,
    examples: Examples,
    *,
    errors_only: bool = False,
    chunk_size: int = CHUNK_SIZE,
) -> Iterator[Losses]:
    """Every example once, under one deterministic network."""
    on_device = jax.device_put(params)
    chunks = (
        _Pending(fixed_chunk(model, on_device, x, y), rows[:real], draws=1)
        for x, y, rows, real in _padded_batches(examples, chunk_size)
    )
    return _collect(chunks, errors_only)


# Accelerators multiply float32 in fewer bits unless asked, which would be another predictor.
@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def sampled_chunk(
    model: Model,
    weights: Gaussian,
    x: jax.Array,
    y: jax.Array,
    rows: jax.Array,
    draws: jax.Array,
    key: jax.Array,
) -> tuple[jax.Array, jax.Array]:
    def one(x: jax.Array, y: jax.Array, row: jax.Array, draw: jax.Array) -> tuple[jax.Array, ...]:
        # Keyed by row and draw alone, so that the chunk's size and place change nothing.
        own_key = jax.random.fold_in(jax.random.fold_in(key, row), draw)
        return _both_losses(model.sample(weights, x, *jax.random.split(own_key)), y)

    # x is not mapped over draws, so an MLP's first products are computed once for all of them.
    over_draws = jax.vmap(one, in_axes=(None, None, None, 0))
    zero_one, cross_entropy = jax.vmap(over_draws, in_axes=(0, 0, 0, None))(x, y, rows, draws)
    return zero_one, cross_entropy


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def fixed_chunk(
    model: Model, params: Params, x: jax.Array, y: jax.Array
) -> tuple[jax.Array, jax.Array]:
    zero_one, cross_entropy = jax.vmap(_both_losses)(model.apply(params, x), y)
    return zero_one[:, None], cross_entropy[:, None]


def _both_losses(logits: jax.Array, label: jax.Array) -> tuple[jax.Array, jax.Array]:
    return losses.zero_one(logits, label), losses.cross_entropy(logits, label)


def _padded_batches(
    examples: Examples, size: int
) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray, int]]:
    """The last batch repeats its last example, to keep the compiled shape."""
    for start in range(0, len(examples), size):
        positions = np.minimum(np.arange(start, start + size), len(examples) - 1)
        yield *examples.batch(positions), examples.rows[positions], min(size, len(examples) - start)


def _collect(chunks: Iterable[_Pending], errors_only: bool) -> Iterator[Losses]:
    """Fetches one chunk behind, so that the device never waits for the host."""
    previous = None
    for chunk in chunks:
        if previous is not None:
            yield _fetch(previous, errors_only)
        previous = chunk
    if previous is not None:
        yield _fetch(previous, errors_only)


def _fetch(chunk: _Pending, errors_only: bool) -> Losses:
    real = Losses(
        *(np.asarray(loss, np.float64)[: len(chunk.rows), : chunk.draws] for loss in chunk.losses)
    )
    finite = np.isfinite(real.cross_entropy).all(axis=1)
    if not (errors_only or finite.all()):
        raise InputError(
            f"the loss is not finite on example {chunk.rows[np.argmin(finite)]}: its inputs or "
            "the weights are too large for float32, so nothing can be certified"
        )
    return real
