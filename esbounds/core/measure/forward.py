"""What a pass computes on one chunk: for each of its lines and columns, a vector."""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from esbounds.core.examples import take
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.model import Model


class Chunk(NamedTuple):
    """The part of a pass that a device computes at once.

    Its noise is keyed by its lines and columns alone, so its size and device change nothing.
    """

    x: Any  # an input for each line; in blocks, for each line and column
    lines: jax.Array  # each example's row in the data set; in blocks, each draw's number
    columns: jax.Array
    key: jax.Array


Forward = Callable[[Model, Any, Chunk], jax.Array]


def own_draws(model: Model, weights: Gaussian, chunk: Chunk) -> jax.Array:
    """The outputs of each example under weight draws of its own."""
    keys = draw_keys(chunk.key, chunk.lines, chunk.columns)
    return _sampled(model, weights, chunk.x, keys)


def picked_draws(model: Model, weights: Gaussian, chunk: Chunk) -> jax.Array:
    """`own_draws`, for blocks of one example."""
    return own_draws(model, weights, chunk._replace(x=take(chunk.x, (slice(None), 0))))


def _sampled(model: Model, weights: Gaussian, x: Any, keys: jax.Array) -> jax.Array:
    if not model.samples_outputs:
        return model.real_draws(weights, x, keys[..., 0])
    return model.sample_draws(weights, x, keys[..., 0], keys[..., 1])


def draw_keys(key: jax.Array, rows: jax.Array, draws: jax.Array) -> jax.Array:
    """For each row and draw, a key for the weights and one for the outputs."""

    def pair(row: jax.Array, draw: jax.Array) -> jax.Array:
        return jax.random.split(jax.random.fold_in(jax.random.fold_in(key, row), draw))

    return jax.vmap(jax.vmap(pair, in_axes=(None, 0)), in_axes=(0, None))(rows, draws)


def fresh_draws(model: Model, weights: Gaussian, chunk: Chunk) -> jax.Array:
    """The outputs under fresh weights, and a uniform number with which a policy picks its action.

    Each input comes with a digest, which keys its noise too. Else one seed would give all calls of
    one row the same weights.
    """
    x, digests = chunk.x

    def keys_of(line: jax.Array, digest: jax.Array, column: jax.Array) -> jax.Array:
        return jax.random.split(reduce(jax.random.fold_in, (line, digest, column), chunk.key), 3)

    over_columns = jax.vmap(keys_of, in_axes=(None, None, 0))
    keys = jax.vmap(over_columns, in_axes=(0, 0, None))(chunk.lines, digests, chunk.columns)
    drawn = _sampled(model, weights, x, keys)
    uniform = jax.vmap(jax.vmap(lambda key: jax.random.uniform(key, (1,), drawn.dtype)))
    return jnp.concatenate([drawn, uniform(keys[..., 2])], axis=-1)


def block_draws(model: Model, weights: Gaussian, chunk: Chunk) -> jax.Array:
    """The outputs of each block of examples under one draw of real weights."""

    def block(x: Any, number: jax.Array) -> jax.Array:
        return model.apply(model.draw(weights, jax.random.fold_in(chunk.key, number)), x)

    if len(chunk.lines) == 1:  # spares the compiler a batch of weights
        return block(take(chunk.x, 0), chunk.lines[0])[None]
    return jax.vmap(block)(chunk.x, chunk.lines)


def shared_draws(model: Model, weights: Gaussian, chunk: Chunk) -> jax.Array:
    """The outputs of each example under draws of real weights that all the examples share."""

    def column(number: jax.Array) -> jax.Array:
        return model.apply(model.draw(weights, jax.random.fold_in(chunk.key, number)), chunk.x)

    return jax.vmap(column, out_axes=1)(chunk.columns)


def gaussian_outputs(model: Model, weights: Gaussian, chunk: Chunk) -> jax.Array:
    """The means of each example's outputs, and then their standard deviations."""
    law: Any = jax.vmap(model.gaussian_outputs, in_axes=(None, 0))(weights, chunk.x)
    return jnp.concatenate(law, axis=1)[:, None]


def outputs(model: Model, params: Params, chunk: Chunk) -> jax.Array:
    return model.apply(params, chunk.x)[:, None]
