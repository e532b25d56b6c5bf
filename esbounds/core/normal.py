"""`jax.random.normal`'s own numbers, in a form that a CPU computes in one loop.

There JAX runs the generator's rounds as a loop over whole arrays, which takes twice as long.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.common.noise import threefry

_ABOVE_MINUS_ONE = np.nextafter(np.float32(-1), np.float32(0))


def normal(key: jax.Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> jax.Array:
    """Standard normal numbers."""
    is_usual = jax.threefry_partitionable.value and str(key.dtype) == "key<fry>"
    if not (is_usual and dtype == jnp.float32 and math.prod(shape) < 2**32):
        return jax.random.normal(key, shape, dtype)
    plain = functools.partial(_normal, shape=shape)

    def once(key: jax.Array) -> jax.Array:
        # XLA would compute them again for each reader, but fuses nothing across a branch.
        always = jax.lax.optimization_barrier(jnp.bool_(True))
        return jax.lax.cond(always, plain, lambda _: jnp.full(shape, jnp.nan, jnp.float32), key)

    return jax.lax.platform_dependent(key, cpu=once, default=plain)


@functools.partial(jax.jit, static_argnums=1)
def _normal(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    a, b = threefry(jax.random.key_data(key), jnp.arange(math.prod(shape), dtype=jnp.uint32))
    uniform = ((a ^ b) >> 9).astype(jnp.float32) * 2.0**-22 + _ABOVE_MINUS_ONE
    return (np.float32(math.sqrt(2)) * jax.lax.erf_inv(uniform)).reshape(shape)
