"""The deterministic rows of a classifier's run."""

from typing import Any

from esbounds.bounds import derandomized
from esbounds.claims.certificate import Certificate
from esbounds.claims.cube import cube_claims
from esbounds.claims.margins import Claim, DrawClaim, Network
from esbounds.core.gaussian import log_density_ratio
from esbounds.measure.margins import margins_of
from esbounds.networks.gaussian_margin import gaussian_claim
from esbounds.networks.measurement import Subject
from esbounds.runs import networks
from esbounds.runs.run import Run


def deterministic_rows(run: Run, subject: Subject) -> list[Certificate]:
    settings = subject.config.certify
    found: list[tuple[Network, Claim]] = []
    if subject.model.has_envelope and {"margin-cube", "margin-gaussian"} & set(settings.methods):
        found += _margin_claims(run, subject)
    if "single-draw" in settings.methods:
        found.append(_draw_claim(subject))
    return [claim.certificate(network, settings.delta) for network, claim in found]


def _margin_claims(run: Run, subject: Subject) -> list[tuple[Network, Claim]]:
    model, settings, params = subject.model, subject.config.certify, networks.margin_network(run)
    measured = margins_of(model, params, subject.examples)
    identity, head = networks.weights_hash(params), params["head"]
    network = Network("margin-head", identity, len(subject.examples), measured.error_rate)
    shared: dict[str, Any] = {"delta": settings.delta, **subject.common_inputs}
    claims: list[Claim] = []
    if "margin-gaussian" in settings.methods:
        grids: dict[str, Any] = {"sigmas": settings.sigma_grid, "shifts": settings.shift_grid}
        prior_head = networks.prior_head(subject.prior, run.has_learnt_prior)
        claims.append(gaussian_claim(network, head, prior_head, measured, **grids, **shared))
    if "margin-cube" in settings.methods:
        claims += cube_claims(
            network,
            derandomized.cube_weights(head["kernel"].astype(float), head["bias"].astype(float)),
            measured.margins,
            gammas=settings.gammas(model.l1_bound),
            l1_bound=model.l1_bound,
            inputs_in_cube=subject.config.model.name == "linear",
            **shared,
        )
    return [(network, claim) for claim in claims]


def _draw_claim(subject: Subject) -> tuple[Network, Claim]:
    exact = networks.single_draw(subject.posterior)
    rounded = networks.in_float32(exact)
    errors = subject.errors_of(rounded).mean
    prior = subject.chosen_prior
    # The theorem is about the exact draw, of which the float32 network is a function. Someone who
    # checks the exported weights gets the other ratio, so the claim covers both.
    ratio = max(log_density_ratio(subject.posterior, prior.weights, at) for at in (exact, rounded))
    claim = DrawClaim(
        log_density_ratio=ratio,
        posteriors_tried=subject.config.train.posteriors_tried,
        **subject.common_inputs,
        **prior.inputs,
    )
    identity = networks.weights_hash(rounded)
    return Network("single-draw", identity, len(subject.examples), errors), claim
