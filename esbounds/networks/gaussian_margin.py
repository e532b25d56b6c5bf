"""The margin bound with a Gaussian prior on the head, at the best σ and g of a declared grid."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds import derandomized
from esbounds.bounds.numerics import round_up
from esbounds.claims.margins import GaussianClaim, Network
from esbounds.core.gaussian import Params
from esbounds.measure.margins import Margins


def gaussian_claim(
    network: Network,
    head: Params,
    prior_head: Params,
    measured: Margins,
    *,
    sigmas: Sequence[float],
    shifts: Sequence[float],
    delta: float,
    **common: Any,
) -> GaussianClaim:
    """The grid is searched in float32, and only the chosen pair is measured in float64."""
    leads = measured.leads / measured.norms[:, None]
    differences = (np.float64(head[name]) - np.float64(prior_head[name]) for name in head)
    squared_distance = round_up(math.fsum(np.sum(part**2) for part in differences))

    def claim(sigma: float, shift: float, risk: float) -> GaussianClaim:
        return GaussianClaim(
            sigma=sigma,
            shift=shift,
            sigma_grid=list(sigmas),
            shift_grid=list(shifts),
            squared_distance=squared_distance,
            surrogate_risk=risk,
            **common,
        )

    def rough_bound(candidate: tuple[tuple[float, float], float]) -> float:
        (sigma, shift), risk = candidate
        return claim(sigma, shift, min(1.0, max(risk, network.error_rate))).bound(network, delta)

    pairs = list(itertools.product(sigmas, shifts))
    rough = _rough_risks(leads.astype(np.float32), np.array(pairs, np.float32)).tolist()
    (sigma, shift), _ = min(zip(pairs, rough, strict=True), key=rough_bound)
    return claim(sigma, shift, derandomized.gaussian_head_risk(leads, sigma, shift))


@jax.jit
def _rough_risks(leads: jax.Array, pairs: jax.Array) -> jax.Array:
    def risk(pair: jax.Array) -> jax.Array:
        chances = jax.scipy.special.ndtr(pair[1] - leads / (math.sqrt(2) * pair[0]))
        return jnp.minimum(chances.sum(axis=1), 1).mean()

    return jax.lax.map(risk, pairs)
