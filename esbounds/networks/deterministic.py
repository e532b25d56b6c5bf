"""The claims on a classifier's deterministic networks: its margin head, and its single draw."""

from typing import Any

from esbounds.bounds import derandomized
from esbounds.claims.claim import Measurement
from esbounds.claims.cube import cube_claims
from esbounds.claims.deterministic import DeterministicClaim, SingleDraw
from esbounds.core.gaussian import Params, log_density_ratio
from esbounds.loss_names import ZERO_ONE
from esbounds.measure.margins import margins_of
from esbounds.networks.gaussian_margin import gaussian_claim
from esbounds.networks.measurement import Measurer
from esbounds.runs import networks
from esbounds.runs.run import Run


def deterministic_claims(run: Run, measurer: Measurer) -> list[DeterministicClaim]:
    """A claim for each of the config's deterministic methods that applies."""
    methods, claims = measurer.config.certify.methods, []
    if measurer.model.has_envelope and {"margin-cube", "margin-gaussian"} & set(methods):
        claims += _margin_claims(run, measurer)
    if "single-draw" in methods:
        claims.append(_single_draw_claim(measurer))
    return claims


def _margin_claims(run: Run, measurer: Measurer) -> list[DeterministicClaim]:
    model, settings, params = measurer.model, measurer.config.certify, networks.margin_network(run)
    measured, head = margins_of(model, params, measurer.examples), params["head"]
    network = _measurement("margin-head", params, measurer, measured.error_rate)
    shared: dict[str, Any] = {"delta": settings.delta, **measurer.prior_inputs}
    claims = []
    if "margin-gaussian" in settings.methods:
        grids: dict[str, Any] = {"sigmas": settings.sigma_grid, "shifts": settings.shift_grid}
        prior_head = networks.prior_head(measurer.prior, run.has_learnt_prior)
        claims.append(gaussian_claim(network, head, prior_head, measured, **grids, **shared))
    if "margin-cube" in settings.methods:
        claims += cube_claims(
            network,
            derandomized.cube_weights(head["kernel"].astype(float), head["bias"].astype(float)),
            measured.margins,
            gammas=settings.gammas(model.l1_bound),
            l1_bound=model.l1_bound,
            inputs_in_cube=measurer.config.model.name == "linear",
            **shared,
        )
    return claims


def _single_draw_claim(measurer: Measurer) -> DeterministicClaim:
    exact, prior = networks.single_draw(measurer.posterior), measurer.chosen_prior
    rounded = networks.in_float32(exact)
    # The theorem is about the exact draw, of which the float32 network is a function. Someone who
    # checks the exported weights gets the other ratio, so the claim covers both.
    ratio = max(log_density_ratio(measurer.posterior, prior.weights, w) for w in (exact, rounded))
    bound = SingleDraw(
        log_density_ratio=ratio,
        posteriors_tried=measurer.config.train.posteriors_tried,
        **measurer.prior_inputs,
        **prior.inputs,
    )
    error_rate = measurer.errors_of(rounded).mean
    return DeterministicClaim(_measurement("single-draw", rounded, measurer, error_rate), bound)


def _measurement(name: str, params: Params, measurer: Measurer, error_rate: float) -> Measurement:
    identity, n = networks.weights_hash(params), len(measurer.examples)
    return Measurement(name, identity, ZERO_ONE, n, error_rate)
