"""A posterior's policies on a log's rows: with draws for each row, or one for all of them."""

import functools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.special import softmax

from esbounds.core.gaussian import Gaussian, Params
from esbounds.data.examples import Examples
from esbounds.devices.layout import Layout, job_layout, local_layout
from esbounds.errors import InputError
from esbounds.measure.chunks import agree_on_pass, chunks_of, one_behind
from esbounds.measure.moments import Moments, moments_of_one
from esbounds.measure.passes import CHUNK_SIZE, sampled_losses
from esbounds.models.model import Model
from esbounds.offpolicy.learning.feedback import Feedback, chosen_probability, proxy_terms

_ROWS_PER_CALL = 2048
_MOST_DRAWS_PER_CALL = 8
_MOST_LOGITS = 2**23
_MOST_KEPT_BYTES = 2**28  # of contexts, on each device


def chosen_moments(
    model: Model, weights: Gaussian, examples: Examples, *, draws_each: int, key: jax.Array
) -> np.ndarray:
    """2 × n: the means of π_θ(a|x) and of its square, over each row's own draws of θ."""
    sums, start, drawn = np.zeros((2, len(examples))), 0, 0
    for (chunk,) in sampled_losses(
        model, (chosen_probability,), weights, examples, draws_each=draws_each, key=key,
        chunk_size=_rows_per_call(model),
    ):  # fmt: skip
        chunk = np.minimum(chunk, 1.0)
        sums[:, start : start + len(chunk)] += chunk.sum(axis=1), (chunk**2).sum(axis=1)
        if (drawn := drawn + chunk.shape[1]) == draws_each:
            start, drawn = start + len(chunk), 0
    return sums / draws_each


def proxy_moments(
    model: Model, weights: Gaussian, examples: Examples, *, draws_each: int, key: jax.Array
) -> Moments:
    """The moments of n times a row's term of V̄. `examples.y` is packed feedback."""
    n = len(examples)

    def term(logits: jax.Array, y: jax.Array) -> jax.Array:
        return n * proxy_terms(logits[None], Feedback.unpacked(y[None]), n)[1][0]

    size = _rows_per_call(model)
    return moments_of_one(
        sampled_losses(
            model, (term,), weights, examples, draws_each=draws_each, key=key, chunk_size=size
        )
    )


def drawn_policies(
    model: Model,
    weights: Gaussian,
    examples: Examples,
    *,
    draws: int,
    key: jax.Array,
    locally: bool = False,
) -> Iterator[np.ndarray]:
    """For each draw of real weights, its n × K probabilities in float64.

    `locally` leaves the other processes of a job out of it.
    """
    if not locally:
        agree_on_pass(weights, examples, key, draws=draws, chunk_size=model.chunk_size)
    n, layout = len(examples), local_layout() if locally else job_layout()
    on_device, key = layout.replicate((weights, key))
    contexts = _contexts(examples, layout, _rows_per_call(model))
    width = int(np.clip(_MOST_LOGITS // (n * model.task.outputs), 1, _MOST_DRAWS_PER_CALL))
    for first in range(0, draws, width):
        params = _draw(on_device, key, first + np.arange(width))
        pending = (layout.gather(_logits(model, params, x)) for x in contexts())
        logits = np.concatenate([np.array(part) for part in one_behind(pending)], axis=1)[:, :n]
        if not (finite := np.isfinite(logits).all(axis=(0, 2))).all():
            raise InputError(
                f"the policy's outputs are not finite on row {examples.rows[finite.argmin()]}: "
                "its context or the weights are too large for float32"
            )
        for own in logits[: draws - first]:
            yield softmax(own.astype(np.float64), axis=1)


def _rows_per_call(model: Model) -> int:
    return _ROWS_PER_CALL * model.chunk_size // CHUNK_SIZE


def _contexts(examples: Examples, layout: Layout, most_rows: int) -> Callable[[], Iterable[Any]]:
    """A function that gives the contexts in chunks: kept on the devices if few, else streamed."""
    share = math.ceil(len(examples) / layout.size)

    def streamed() -> Iterator[Any]:
        return (chunk.x for chunk in chunks_of(examples, layout, min(share, most_rows)))

    if share * examples.scaling.shift.nbytes > _MOST_KEPT_BYTES:
        return streamed
    kept = [jnp.asarray(x) for x in streamed()]
    return lambda: kept


@jax.jit
def _draw(weights: Gaussian, key: jax.Array, numbers: jax.Array) -> Params:
    return jax.vmap(lambda number: weights.sample(jax.random.fold_in(key, number)))(numbers)


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def _logits(model: Model, params: Params, x: jax.Array) -> jax.Array:
    return jax.vmap(model.apply, in_axes=(0, None))(params, x)
