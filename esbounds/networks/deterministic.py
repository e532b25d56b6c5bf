"""The claims on a run's deterministic networks: a classifier's margin head, and the single draw."""

from collections.abc import Collection
from typing import Any

from esbounds.bounds import derandomized
from esbounds.claims.cube import cube_claims
from esbounds.claims.deterministic import DeterministicClaim, SingleDraw
from esbounds.claims.measured import Measured
from esbounds.core.gaussian import log_density_ratio
from esbounds.measure.margins import margins_of
from esbounds.networks.gaussian_margin import gaussian_claim
from esbounds.networks.measurement import Networks
from esbounds.runs import networks
from esbounds.runs.run import Run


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
