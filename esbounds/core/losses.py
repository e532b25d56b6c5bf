"""Losses of one example, from the network's outputs and the example's label or target."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr

from esbounds.bounds.numerics import Real, array_module

LossFunction = Callable[[jax.Array, Any], jax.Array]


def zero_one(logits: jax.Array, label: jax.Array) -> jax.Array:
    """A tie or a NaN counts as an error."""
    beaten = (logits < logits[label]) & (jnp.arange(len(logits)) != label)
    return (jnp.sum(beaten) < len(logits) - 1).astype(logits.dtype)


def smooth_zero_one(logits: jax.Array, label: jax.Array, temperature: float) -> jax.Array:
    """1 − softmax(logits/temperature)[label]. It tends to the 0-1 loss as the temperature falls."""
    return -jnp.expm1(-cross_entropy(logits / temperature, label))


def chance_of_error(
    mean: jax.Array, deviation: jax.Array, label: jax.Array, key: jax.Array
) -> jax.Array:
    """The probability of an error for independent Gaussian logits, given a draw of the label's.

    It is smooth, and its mean is that of the 0-1 loss. After Clerico, Deligiannidis and Doucet,
    "Conditionally Gaussian PAC-Bayes".
    """
    own = mean[label] + deviation[label] * jax.random.normal(key, dtype=mean.dtype)
    beaten = ndtr((own - mean) / deviation)
    return 1 - jnp.prod(jnp.where(jnp.arange(len(mean)) == label, 1, beaten))


def cross_entropy(logits: jax.Array, label: jax.Array) -> jax.Array:
    """The cross-entropy in nats, unclipped."""
    return jax.nn.logsumexp(logits - logits[label])


def bounded_cross_entropy(unclipped: Real, p_min: float) -> Real:
    """min(ℓ, ln(1/p_min))/ln(1/p_min), which lies in [0, 1]."""
    return array_module(unclipped).minimum(unclipped / -math.log(p_min), 1.0)


def smoothed_cross_entropy(unsmoothed: jax.Array, classes: int, alpha: Real) -> jax.Array:
    """The cross-entropy of (1 − α)·p + α/K, from that of p. It lies in [0, ln(K/α)]."""
    return jnp.maximum(-jnp.logaddexp(jnp.log1p(-alpha) - unsmoothed, jnp.log(alpha / classes)), 0)


@dataclass(frozen=True)
class Smoothed:
    """The smoothed cross-entropy of one example. Equal ones share a compiled program."""

    alpha: float

    def __call__(self, logits: jax.Array, label: jax.Array) -> jax.Array:
        return smoothed_cross_entropy(cross_entropy(logits, label), len(logits), self.alpha)


def hinge(logits: jax.Array, label: jax.Array) -> jax.Array:
    """max(0, 1 − the label's lead over its closest rival)."""
    return jnp.max(logits - logits[label] + (jnp.arange(len(logits)) != label))


def over_targets(losses: jax.Array) -> jax.Array:
    """An example's loss: the mean of its targets' losses, if it has several."""
    return losses.mean() if losses.ndim else losses


def squared(prediction: jax.Array, target: jax.Array) -> jax.Array:
    return over_targets((prediction.reshape(jnp.shape(target)) - target) ** 2)


def absolute(prediction: jax.Array, target: jax.Array) -> jax.Array:
    return over_targets(jnp.abs(prediction - target))


def largest_error(prediction: jax.Array, target: jax.Array) -> jax.Array:
    return jnp.abs(prediction - target).max()
