"""`jax.random.normal`'s own numbers, in a form that a CPU computes in one loop.

There JAX runs the generator's rounds as a loop over whole arrays, which takes twice as long.
On a TPU they are the same up to rounding, from a form whose accuracy can be raised.
"""

import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.common.noise import threefry

_ABOVE_MINUS_ONE = np.nextafter(np.float32(-1), np.float32(0))
_CENTRE = (
    *(2.81022636e-08, 3.43273939e-07, -3.5233877e-06, -4.39150654e-06, 0.00021858087),
    *(-0.00125372503, -0.00417768164, 0.246640727, 1.50140941),
)
_TAILS = (
    *(-0.000200214257, 0.000100950558, 0.00134934322, -0.00367342844, 0.00573950773),
    *(-0.0076224613, 0.00943887047, 1.00167406, 2.83297682),
)


def normal(key: jax.Array, shape: tuple[int, ...], dtype: Any = jnp.float32) -> jax.Array:
    """Standard normal numbers."""
    if dtype != jnp.float32:
        return jax.random.normal(key, shape, dtype)
    plain = functools.partial(_normal, shape=shape)

    def once(key: jax.Array) -> jax.Array:
        # XLA would compute them again for each reader, but fuses nothing across a branch.
        always = jax.lax.optimization_barrier(jnp.bool_(True))
        return jax.lax.cond(always, plain, lambda _: jnp.full(shape, jnp.nan, jnp.float32), key)

    return jax.lax.platform_dependent(key, cpu=once, default=plain)


@functools.partial(jax.jit, static_argnums=1)
def _normal(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    is_usual = jax.threefry_partitionable.value and str(key.dtype) == "key<fry>"
    if is_usual and math.prod(shape) < 2**32:
        a, b = threefry(jax.random.key_data(key), jnp.arange(math.prod(shape), dtype=jnp.uint32))
        uniform = ((a ^ b) >> 9).astype(jnp.float32) * 2.0**-22 + _ABOVE_MINUS_ONE
    else:
        uniform = jax.random.uniform(key, shape, jnp.float32, _ABOVE_MINUS_ONE, 1)
    inverse = jax.lax.platform_dependent(uniform, tpu=_erf_inv, default=jax.lax.erf_inv)
    return (np.float32(math.sqrt(2)) * inverse).reshape(shape)


def _erf_inv(x: jax.Array) -> jax.Array:
    """The inverse error function on (−1, 1), after Giles, "Approximating the erfinv function".

    XLA uses the same polynomials, but hides their logarithm from `in_full_accuracy`, and a TPU's
    default logarithm may have only three correct digits.
    """
    w = -jnp.log((1 - x) * (1 + x))

    def polynomial(coefficients: tuple[Any, ...], at: jax.Array) -> Any:
        return functools.reduce(lambda total, c: total * at + c, coefficients)

    return x * jnp.where(w < 5, polynomial(_CENTRE, w - 2.5), polynomial(_TAILS, jnp.sqrt(w) - 3))
