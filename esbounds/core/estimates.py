"""A method's bound, estimated from one batch, as a thing to minimise.

The batch's means stand in for those of all n examples, and the n in each formula is still all of
them. The Monte-Carlo margins and the tail above the clip are left out.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from esbounds.bounds.method import Method, Statistic, Terms
from esbounds.bounds.numerics import Real

# An envelope's clip sits this many standard deviations into its tail, where little is left.
CLIP_DEVIATIONS = 3
# Several bounds take a mean's square root, whose slope is infinite at zero.
_SMALLEST_MEAN = 1e-12


class Estimate(NamedTuple):
    """What one batch says of a posterior: its mean loss, and its bound as a function of the KL."""

    loss: jax.Array
    bound: Callable[[Real], jax.Array]


def estimate(
    method: Method, losses: jax.Array, terms: Terms, delta: float, *, chances: bool = False
) -> Estimate:
    """The estimate from a batch's losses. The KL among the `terms` is not read.

    With `chances`, each value is the probability that a 0-1 loss is 1.
    """
    values = losses / terms.clip
    if not method.is_estimate:  # the plug-in takes a loss as it is
        values = jnp.where(values > 1, 1, jnp.where(values < 0, 0, values))

    def mean_of(statistic: Statistic) -> jax.Array:
        if not chances:
            return jnp.mean(jax.vmap(statistic)(values))
        p = jnp.mean(values)
        return (1 - p) * statistic(jnp.zeros_like(p)) + p * statistic(jnp.ones_like(p))

    means = {name: mean_of(f) + _SMALLEST_MEAN for name, f in method.statistics.items()}
    if not method.is_estimate:
        means = {name: jnp.where(mean > 1, 1, mean) for name, mean in means.items()}
    deltas = {event: delta * share for event, share in method.shares.items()}
    return Estimate(jnp.mean(losses), lambda kl: method.bound(means, terms._replace(kl=kl), deltas))
