"""The bounds as things to minimise: the certificates' own formulas, on a batch's moments.

A batch's mean loss and mean squared loss stand in for those of all n examples; the n in each
formula is always the whole certification part. Monte-Carlo slack is left out.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp

from esbounds.bounds import classical, efron_stein, grids
from esbounds.bounds.envelope import Envelope
from esbounds.bounds.numerics import Real
from esbounds.certificate import COROLLARY_1_SHARES, PAC_BAYES_KL_SHARES, THEOREM_5_TIGHT_SHARES
from esbounds.config import CertifyConfig
from esbounds.losses import bounded_cross_entropy

# The clip sits this many standard deviations into the envelope's tail, where little is left.
_CLIP_DEVIATIONS = 3


class Problem(NamedTuple):
    n: int
    delta: float
    settings: CertifyConfig

    @property
    def ys(self) -> tuple[float, ...]:
        return grids.y_grid(self.n, self.settings.y_grid_ratio)


# From a batch's unclipped cross-entropies, the KL and the envelope, to (fit, bound).
Objective = Callable[[Problem, jax.Array, Real, Envelope], tuple[jax.Array, jax.Array]]


def corollary_1(
    problem: Problem, losses: jax.Array, kl: Real, envelope: Envelope
) -> tuple[jax.Array, jax.Array]:
    """The certified form. The plug-in form would pay any KL to drive the losses to zero."""
    shares, fit = COROLLARY_1_SHARES, jnp.mean(losses)
    proxy = efron_stein.enveloped_variance_proxy(
        clipped_square=jnp.mean(jnp.square(losses)),
        tail_square=0.0,
        clip=envelope.loss_at(_CLIP_DEVIATIONS),
        kl=kl,
        n=problem.n,
        delta=problem.delta * shares["second-moment"] / problem.settings.clip_grid_size,
    )
    delta = problem.delta * shares["radius"]
    return fit, fit + efron_stein.grid_radius(proxy, kl, delta, problem.ys, "tight")


def theorem_5(
    problem: Problem, losses: jax.Array, kl: Real, envelope: Envelope
) -> tuple[jax.Array, jax.Array]:
    """The tight form, on the bounded cross-entropy."""
    bounded = bounded_cross_entropy(losses, problem.settings.p_min)
    shares, fit = THEOREM_5_TIGHT_SHARES, jnp.mean(bounded)
    proxy = efron_stein.bounded_variance_proxy(
        jnp.mean(jnp.square(bounded)), kl, problem.n, problem.delta * shares["second-moment"]
    )
    delta = problem.delta * shares["radius"]
    return fit, fit + efron_stein.grid_radius(proxy, kl, delta, problem.ys, "tight")


def pac_bayes_kl(
    problem: Problem, losses: jax.Array, kl: Real, envelope: Envelope
) -> tuple[jax.Array, jax.Array]:
    """On the bounded cross-entropy."""
    fit = jnp.mean(bounded_cross_entropy(losses, problem.settings.p_min))
    delta = problem.delta * PAC_BAYES_KL_SHARES["pac-bayes-kl"]
    return fit, classical.pac_bayes_kl(fit, kl, problem.n, delta)


OBJECTIVES: dict[str, Objective] = {
    "efron-stein": corollary_1,
    "theorem-5": theorem_5,
    "pac-bayes-kl": pac_bayes_kl,
}
