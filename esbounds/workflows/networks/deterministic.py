"""The claims on a run's deterministic networks: a classifier's margin head, and the single draw."""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds import derandomized
from esbounds.bounds.numerics import round_up
from esbounds.certificates.claim import tightest
from esbounds.certificates.deterministic import (
    DeterministicClaim,
    GaussianHead,
    SingleDraw,
    cube_claims,
)
from esbounds.certificates.measured import Measured
from esbounds.common.devices.compiling import program
from esbounds.core.gaussian import Params, log_density_ratio
from esbounds.models.last_layer import Margins, margins_of
from esbounds.runs import networks
from esbounds.runs.run import Run
from esbounds.workflows.networks.measurement import Networks


def margin_claims(run: Run, of: Networks, methods: Collection[str]) -> list[DeterministicClaim]:
    """The claims on the margin head, by those of the two margin bounds that are in `methods`."""
    model, settings, params = of.model, of.config.certify, networks.margin_network(run)
    margins, head = margins_of(model, params, of.examples), params["head"]
    network = Measured(of.predictor("margin-head", params), model.task.error, margins.error_rate)
    claims = []
    if "margin-gaussian" in methods:
        grids: dict[str, Any] = {"sigmas": settings.sigma_grid, "shifts": settings.shift_grid}
        centre = networks.prior_head(of.prior, run.has_learnt_prior)
        claims.append(gaussian_claim(network, head, centre, margins, **grids, delta=settings.delta))
    if "margin-cube" in methods:
        claims += cube_claims(
            network,
            derandomized.cube_weights(head["kernel"].astype(float), head["bias"].astype(float)),
            margins.margins,
            gammas=settings.gammas(model.l1_bound),
            l1_bound=model.l1_bound,
            inputs_in_cube=of.config.model.name == "linear",
            delta=settings.delta,
            shares=margins.shares,
        )
    return claims


def single_draw_claims(of: Networks) -> list[DeterministicClaim]:
    exact = networks.single_draw(of.posterior)
    rounded, prior = networks.in_float32(exact), of.chosen_prior.weights
    # The theorem is about the exact draw, of which the float32 network is a function. Someone who
    # checks the exported weights gets the other ratio, so the claim covers both.
    ratio = max(log_density_ratio(of.posterior, prior, weights) for weights in (exact, rounded))
    bound = SingleDraw(log_density_ratio=ratio, posteriors_tried=of.config.train.posteriors_tried)
    return [DeterministicClaim(m, bound) for m in of.of_fixed_weights("single-draw", rounded)]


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
    return claim(
        sigma, shift, derandomized.gaussian_head_risk(leads, sigma, shift, measured.shares)
    )


@program()
def _rough_risks(leads: jax.Array, pairs: jax.Array) -> jax.Array:
    def risk(pair: jax.Array) -> jax.Array:
        chances = jax.scipy.special.ndtr(pair[1] - leads / (math.sqrt(2) * pair[0]))
        return jnp.minimum(chances.sum(axis=1), 1).mean()

    return jax.lax.map(risk, pairs)
