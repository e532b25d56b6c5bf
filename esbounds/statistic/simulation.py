"""Estimates of V and E[V], by drawing each variable again."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.errors import InputError
from esbounds.statistic.arguments import Statistic, check_scalar, samples_per_batch, traced

Sampler = Callable[[jax.Array], Any]


def _with_jax(drawn: Any) -> Any:
    """The draw, if it comes from its key. Other randomness would be frozen into the program."""
    if not isinstance(drawn, jax.core.Tracer):
        raise TypeError("what it returns does not come from its key")
    return drawn


def simulated_proxies(
    statistic: Statistic, sample: np.ndarray, sampler: Sampler, draws: int, key: jax.Array
) -> tuple[float, float, float]:
    """f(S), V and E[V]. The last reads nothing of the sample, so it can place y."""
    drawn = traced("sampler", lambda own: _with_jax(sampler(own)), key)
    if getattr(drawn, "shape", None) != sample.shape:
        raise InputError(f"sampler must return an array of the sample's shape {sample.shape}")
    check_scalar(statistic, sample)
    n = len(sample)
    positions = jnp.arange(n).reshape(n, *[1] * (sample.ndim - 1))

    def squared_changes(index: jax.Array) -> jax.Array:
        k = index % n
        keys = jax.random.split(jax.random.fold_in(key, index))
        fresh, spare = (sampler(own).astype(sample.dtype) for own in keys)

        def squared_change(variables: jax.Array) -> jax.Array:
            replaced = variables.at[k].set(spare[k])
            return (jnp.float64(statistic(variables)) - jnp.float64(statistic(replaced))) ** 2

        observed_up_to_k = jnp.where(positions <= k, sample, fresh)
        return jax.vmap(squared_change)(jnp.stack([observed_up_to_k, fresh]))

    total = n * draws
    size = min(total, samples_per_batch(sample))
    batches = jnp.arange(-(-total // size) * size).reshape(-1, size)  # whole, to compile once
    changes = np.asarray(jax.lax.map(jax.vmap(squared_changes), batches)).reshape(-1, 2)
    proxy, mean_proxy = changes[:total].sum(axis=0) / draws
    return float(statistic(jnp.asarray(sample))), float(proxy), float(mean_proxy)
