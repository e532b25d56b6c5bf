"""`jax.random.normal`'s own numbers, in a form that a CPU computes in one loop.

There JAX runs the generator's rounds as a loop over whole arrays, which takes twice as long.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

_ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
_PARITY = np.uint32(0x1BD11BDA)
_LARGE = 2**15
_ABOVE_MINUS_ONE = np.nextafter(np.float32(-1), np.float32(0))


def normal(key: jax.Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> jax.Array:
    """Standard normal numbers."""
    is_usual = jax.threefry_partitionable.value and str(key.dtype) == "key<fry>"
    if not (is_usual and dtype == jnp.float32 and math.prod(shape) < 2**32):
        return jax.random.normal(key, shape, dtype)
    plain = functools.partial(_normal, shape=shape)
    if math.prod(shape) < _LARGE:
        return plain(key)

    def once(key: jax.Array) -> jax.Array:
        # XLA would compute them again for each reader, but fuses nothing across a branch.
        return jax.lax.cond(jax.random.key_data(key)[0] % 2 == 0, plain, plain, key)

    return jax.lax.platform_dependent(key, cpu=once, default=plain)


@functools.partial(jax.jit, static_argnums=1)
def _normal(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    bits = _threefry(jax.random.key_data(key), jnp.arange(math.prod(shape), dtype=jnp.uint32))
    uniform = (bits >> 9).astype(jnp.float32) * 2.0**-22 + _ABOVE_MINUS_ONE
    return (np.float32(math.sqrt(2)) * jax.lax.erf_inv(uniform)).reshape(shape)


def _threefry(key: jax.Array, counts: jax.Array) -> jax.Array:
    """Threefry-2x32-20 of (0, count), with its two words joined by exclusive or.

    Salmon, Moraes, Dror and Shaw, "Parallel Random Numbers: As Easy as 1, 2, 3".
    """
    words = key[0], key[1], key[0] ^ key[1] ^ _PARITY
    a, b = words[0], counts + words[1]
    for group in range(5):
        for turn in _ROTATIONS[group % 2]:
            a += b
            b = ((b << turn) | (b >> (32 - turn))) ^ a
        a, b = a + words[(group + 1) % 3], b + (words[(group + 2) % 3] + np.uint32(group + 1))
    return a ^ b
