"""The margin bound with a Gaussian prior on the head, at the best σ and g of a declared grid."""

import itertools
import math
from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds import derandomized
from esbounds.bounds.numerics import round_up
from esbounds.claims.claim import tightest
from esbounds.claims.deterministic import DeterministicClaim, GaussianHead
from esbounds.claims.measured import Measured
from esbounds.core.gaussian import Params
from esbounds.measure.margins import Margins


def gaussian_claim(
    network: Measured,
    head: Params,
    prior_head: Params,
    measured: Margins,
    *,
    sigmas: Sequence[float],
    shifts: Sequence[float],
    delta: float,
) -> DeterministicClaim:
    """The claim at the best pair. The search is in float32, and its measurement in float64."""
    leads = measured.leads / measured.norms[:, None]
    differences = (np.float64(head[name]) - np.float64(prior_head[name]) for name in head)
    squared_distance = round_up(math.fsum(np.sum(part**2) for part in differences))

    def claim(sigma: float, shift: float, risk: float) -> DeterministicClaim:
        bound = GaussianHead(
            sigma=sigma,
            shift=shift,
            sigma_grid=list(sigmas),
            shift_grid=list(shifts),
            squared_distance=squared_distance,
            surrogate_risk=risk,
        )
        return DeterministicClaim(network, bound)

    pairs = list(itertools.product(sigmas, shifts))
    given = jax.device_put((leads.astype(np.float32), np.array(pairs, np.float32)))
    risks = _rough_risks(*given).tolist()
    rough = [
        claim(*pair, min(1.0, max(risk, network.mean)))
        for pair, risk in zip(pairs, risks, strict=True)
    ]
    sigma, shift = pairs[rough.index(tightest(rough, delta))]
    return claim(sigma, shift, derandomized.gaussian_head_risk(leads, sigma, shift))


@jax.jit
def _rough_risks(leads: jax.Array, pairs: jax.Array) -> jax.Array:
    def risk(pair: jax.Array) -> jax.Array:
        chances = jax.scipy.special.ndtr(pair[1] - leads / (math.sqrt(2) * pair[0]))
        return jnp.minimum(chances.sum(axis=1), 1).mean()

    return jax.lax.map(risk, pairs)
