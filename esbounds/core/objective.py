"""`Objective`: a method's bound, estimated from one batch, as a thing to minimise.

The batch's means stand in for those of all n examples, and the n in each formula is still all of
them. A centre is the batch's mean. Its cost, the Monte-Carlo margins and the tail above the clip
are left out.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from esbounds.bounds.clips import declared_clip
from esbounds.bounds.envelope import Envelope
from esbounds.bounds.grids import DEFAULT, WIDE_CLIPS, WIDE_YS, Grids
from esbounds.bounds.method import Method, Statistic, Terms, reach
from esbounds.bounds.numerics import Real
from esbounds.common.config.values import DRAWS

# An envelope's clip sits this many standard deviations into its tail, where little is left.
_CLIP_DEVIATIONS = 3
# Several bounds take a mean's square root, whose slope is infinite at zero.
_SMALLEST_MEAN = 1e-12


class Estimate(NamedTuple):
    """A posterior's mean loss on one batch, and the bound as a function of its KL."""

    loss: jax.Array
    bound: Callable[[Real], jax.Array]


class Objective(NamedTuple):
    """A method's bound on n examples, with the δ and the grids that its certificate will have.

    `pac_bayes` and `train` both minimise this.
    """

    method: Method
    n: int
    delta: float
    grids: Grids = DEFAULT

    def bounded(
        self, losses: jax.Array, limit: Real = 1.0, unit: float = 1.0, *, chances: bool = False
    ) -> Estimate:
        """The estimate for losses of about the size `unit`, which are clipped at `limit`.

        With `chances`, each value is the probability that a 0-1 loss is 1.
        """
        terms = self._terms(unit)._replace(clip=limit)
        return _estimate(self.method, losses, terms, self.delta, chances)

    def enveloped(self, losses: jax.Array, envelope: Envelope, unit: float = 1.0) -> Estimate:
        """The estimate for unbounded losses. The envelope is of the losses over `unit`."""
        clip, choices = unit * envelope.loss_at(_CLIP_DEVIATIONS), len(self.grids.clips)
        terms = self._terms(unit)._replace(clip=clip, clip_choices=choices)
        return _estimate(self.method, losses, terms, self.delta)

    def declared(self, losses: jax.Array, second_moment: float) -> Estimate:
        """The estimate for unbounded losses whose mean square is declared."""
        clip = declared_clip(second_moment, kl=0.0, n=self.n, draws=max(self.n, DRAWS))
        terms = self._terms(1.0)._replace(
            ys=WIDE_YS, clip=clip, clip_choices=len(WIDE_CLIPS), second_moment=second_moment
        )
        return _estimate(self.method, losses, terms, self.delta)

    def _terms(self, unit: float) -> Terms:
        # A method for bounded losses works on the losses over their clip.
        ys = self.grids.ys(self.n, 1.0 if "bounded" in self.method.losses else unit)
        return Terms(0.0, self.n, ys, self.grids.lambdas(self.n))


def _estimate(
    method: Method, losses: jax.Array, terms: Terms, delta: float, chances: bool = False
) -> Estimate:
    values = losses / terms.clip
    if not method.is_estimate:  # the plug-in takes a loss as it is
        values = jnp.where(values > 1, 1, jnp.where(values < 0, 0, values))

    p = jnp.mean(values)
    if method.is_centred:
        terms = terms._replace(centre=p)

    def mean_of(name: str, statistic: Statistic) -> jax.Array:
        def of(v: jax.Array) -> jax.Array:
            return statistic((v - p) / reach(p) if method.is_centred and name != "mean" else v)

        if not chances:
            return jnp.mean(jax.vmap(of)(values))
        return (1 - p) * of(jnp.zeros_like(p)) + p * of(jnp.ones_like(p))

    means = {name: mean_of(name, f) + _SMALLEST_MEAN for name, f in method.statistics.items()}
    if not method.is_estimate:
        means = {name: jnp.where(mean > 1, 1, mean) for name, mean in means.items()}
    deltas = {event: delta * share for event, share in method.shares.items()}
    return Estimate(jnp.mean(losses), lambda kl: method.bound(means, terms._replace(kl=kl), deltas))
