"""Losses of one example, from its logits and its label."""

import math

import jax
import jax.numpy as jnp

from esbounds.bounds.numerics import Real, array_module


def zero_one(logits: jax.Array, label: jax.Array) -> jax.Array:
    """A tie or a NaN counts as an error."""
    beaten = logits < logits[label]
    return (jnp.sum(beaten) < len(logits) - 1).astype(logits.dtype)


def cross_entropy(logits: jax.Array, label: jax.Array) -> jax.Array:
    """In nats, unclipped."""
    return jax.nn.logsumexp(logits - logits[label])


def bounded_cross_entropy(unclipped: Real, p_min: float) -> Real:
    """min(ℓ, ln(1/p_min))/ln(1/p_min), which lies in [0, 1]."""
    return array_module(unclipped).minimum(unclipped / -math.log(p_min), 1.0)
