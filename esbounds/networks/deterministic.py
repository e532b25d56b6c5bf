"""The claims on a run's deterministic networks: a classifier's margin head, and the single draw."""

from typing import Any

from esbounds.bounds import derandomized
from esbounds.claims.claim import Measurement
from esbounds.claims.cube import cube_claims
from esbounds.claims.deterministic import DeterministicClaim, SingleDraw
from esbounds.core.gaussian import log_density_ratio
from esbounds.loss_names import ZERO_ONE
from esbounds.measure.margins import margins_of
from esbounds.networks.gaussian_margin import gaussian_claim
from esbounds.networks.measurement import Measurer
from esbounds.runs import networks
from esbounds.runs.run import Run


def deterministic_claims(run: Run, measurer: Measurer) -> list[DeterministicClaim]:
    """A claim for each of the config's deterministic methods that applies."""
    methods, claims = measurer.config.certify.methods, []
    has_margins = measurer.model.has_envelope and run.kind == "classifier"
    if has_margins and {"margin-cube", "margin-gaussian"} & set(methods):
        claims += _margin_claims(run, measurer)
    if "single-draw" in methods:
        claims += _single_draw_claims(measurer)
    return claims


def _margin_claims(run: Run, measurer: Measurer) -> list[DeterministicClaim]:
    model, settings, params = measurer.model, measurer.config.certify, networks.margin_network(run)
    measured, head = margins_of(model, params, measurer.examples), params["head"]
    identity = networks.weights_hash(params)
    network = Measurement(
        "margin-head", identity, ZERO_ONE, len(measurer.examples), measured.error_rate
    )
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


def _single_draw_claims(measurer: Measurer) -> list[DeterministicClaim]:
    exact, prior = networks.single_draw(measurer.posterior), measurer.chosen_prior
    rounded = networks.in_float32(exact)
    # The theorem is about the exact draw, of which the float32 network is a function. Someone who
    # checks the exported weights gets the other ratio, so the claim covers both.
    ratio = max(log_density_ratio(measurer.posterior, prior.weights, w) for w in (exact, rounded))
    shared = measurer.prior_inputs | prior.inputs
    shared |= {
        "log_density_ratio": ratio,
        "posteriors_tried": measurer.config.train.posteriors_tried,
    }
    identity, n = networks.weights_hash(rounded), len(measurer.examples)
    return [
        DeterministicClaim(
            Measurement("single-draw", identity, loss.name, n, float(values.mean())),
            SingleDraw(**shared, **loss.inputs),
        )
        for loss, values in measurer.fixed_losses(rounded)
    ]
