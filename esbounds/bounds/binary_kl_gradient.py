"""kl⁺ for training: float32, traced, and differentiated implicitly. No certificate uses it."""

import jax
import jax.numpy as jnp

from esbounds.bounds.numerics import Real

_SMALLEST = 1e-12
_LARGEST = 1 - 1e-6
_BISECTIONS = 40


def differentiable_upper_inverse(q: Real, c: Real) -> jax.Array:
    # The slope in q is infinite at both ends.
    return _root(jnp.clip(jnp.float32(q), _SMALLEST, _LARGEST), jnp.float32(c))


@jax.custom_jvp
def _root(q: jax.Array, c: jax.Array) -> jax.Array:
    def halve(_: int, ends: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        low, high = ends
        p = (low + high) / 2
        divergence = -q * jnp.log1p((p - q) / q) - (1 - q) * jnp.log1p((q - p) / (1 - q))
        inside = divergence <= c
        return jnp.where(inside, p, low), jnp.where(inside, high, p)

    _, high = jax.lax.fori_loop(0, _BISECTIONS, halve, (q, jnp.ones_like(q)))
    # Bisection alone would turn a NaN or infinite input into an innocent 1.
    return jnp.where(jnp.isfinite(q + c), high, jnp.nan)


@_root.defjvp
def _root_tangent(
    primals: tuple[jax.Array, jax.Array], tangents: tuple[jax.Array, jax.Array]
) -> tuple[jax.Array, jax.Array]:
    """Differentiate kl(q‖p) = c: (p − q)/(p(1 − p))·dp = dc + (logit p − logit q)·dq."""
    (q, c), (dq, dc) = primals, tangents
    root = _root(q, c)
    p = jnp.minimum(root, 1 - 1e-7)
    gap = jnp.maximum(p - q, _SMALLEST)
    logit_gap = jnp.log1p(gap / q) + jnp.log1p(gap / (1 - p))
    return root, p * (1 - p) / gap * (dc + logit_gap * dq)
