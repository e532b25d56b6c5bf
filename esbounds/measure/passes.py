"""Per-example losses, in chunks of a fixed size, so that memory does not grow with the draws.

Each chunk is a float64 array of losses × examples × draws. A negative or non-finite loss raises.
"""

import functools
import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.losses import LossFunction
from esbounds.data.examples import Examples
from esbounds.devices.layout import Layout, job_layout
from esbounds.errors import InputError
from esbounds.measure.chunks import agree_on_pass, chunks_of, exact_for, one_behind
from esbounds.models.model import Model

CHUNK_SIZE = Model.chunk_size  # of a model that asks for no other
_MOST_DRAWS_PER_CHUNK = 16

Losses = tuple[LossFunction, ...]


class _Pending(NamedTuple):
    """A chunk's losses, not yet read from the device, with the rows and draws that count."""

    values: jax.Array  # examples × draws × losses
    rows: np.ndarray
    draws: int


def sampled_losses(
    model: Model,
    losses: Losses,
    weights: Gaussian,
    examples: Examples,
    *,
    draws_each: int,
    key: jax.Array,
    chunk_size: int | None = None,
) -> Iterator[np.ndarray]:
    """Yields the losses of every example, under `draws_each` weight draws of its own."""
    layout, size = job_layout(), chunk_size or model.chunk_size
    agree_on_pass(weights, examples, key, draws=draws_each, losses=len(losses), chunk_size=size)
    blocks = math.ceil(draws_each / min(_MOST_DRAWS_PER_CHUNK, size))
    width = math.ceil(draws_each / blocks)
    on_device, key = layout.replicate((weights, key))

    def chunks() -> Iterator[_Pending]:
        for x, y, rows, real in chunks_of(examples, layout, size // width):
            for first in range(0, draws_each, width):
                outputs = sampled_outputs(model, on_device, x, rows, first + np.arange(width), key)
                values = _apply(layout, losses, outputs, y)
                yield _Pending(values, real, min(width, draws_each - first))

    return _collect(chunks())


def fixed_losses(
    model: Model,
    losses: Losses,
    params: Params,
    examples: Examples,
    *,
    chunk_size: int | None = None,
) -> Iterator[np.ndarray]:
    """Yields the losses of every example, under one deterministic network."""
    layout, size = job_layout(), chunk_size or model.chunk_size
    agree_on_pass(params, examples, losses=len(losses), chunk_size=size)
    on_device = layout.replicate(params)
    return _collect(
        _Pending(_apply(layout, losses, fixed_outputs(model, on_device, x), y), real, draws=1)
        for x, y, _, real in chunks_of(examples, layout, size)
    )


# Accelerators multiply float32 in fewer bits unless asked, which would be another predictor.
@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def sampled_outputs(
    model: Model, weights: Gaussian, x: jax.Array, rows: jax.Array, draws: jax.Array, key: jax.Array
) -> jax.Array:
    def own_keys(row: jax.Array, draw: jax.Array) -> jax.Array:
        # Keyed by row and draw alone, so that the chunk's size and device change nothing.
        return jax.random.split(jax.random.fold_in(jax.random.fold_in(key, row), draw))

    keys = jax.vmap(jax.vmap(own_keys, in_axes=(None, 0)), in_axes=(0, None))(rows, draws)
    return model.sample_draws(weights, x, keys[..., 0], keys[..., 1])


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def fixed_outputs(model: Model, params: Params, x: jax.Array) -> jax.Array:
    return model.apply(params, x)[:, None]


def _apply(layout: Layout, losses: Losses, outputs: jax.Array, y: jax.Array) -> jax.Array:
    with exact_for(y):
        return layout.gather(_losses_of(losses, outputs, y))


# A program of its own. Fused with the network, XLA may compute one logit twice and round it in two
# ways, so that it compares as less than itself. An optimization barrier does not prevent that.
@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def _losses_of(losses: Losses, outputs: jax.Array, y: jax.Array) -> jax.Array:
    def each(output: jax.Array, y: jax.Array) -> jax.Array:
        return jnp.stack([loss(output, y) for loss in losses])

    return jax.vmap(jax.vmap(each, in_axes=(0, None)))(outputs, y)


def _collect(chunks: Iterable[_Pending]) -> Iterator[np.ndarray]:
    return (_fetch(chunk) for chunk in one_behind(chunks))


def _fetch(chunk: _Pending) -> np.ndarray:
    real = np.asarray(chunk.values, np.float64)[: len(chunk.rows), : chunk.draws]
    finite = np.isfinite(real).all(axis=(1, 2))
    if not finite.all():
        raise InputError(
            f"the loss is not finite on example {chunk.rows[np.argmin(finite)]}: its inputs or "
            "the weights are too large for float32, or the loss is undefined there, so nothing "
            "can be certified"
        )
    if (negative := (real < 0).any(axis=(1, 2))).any():
        raise InputError(
            f"the loss is negative on example {chunk.rows[np.argmax(negative)]}, and the bounds "
            "need one that never is; certify jnp.maximum(loss, 0)"
        )
    return np.moveaxis(real, 2, 0)
