"""Measuring a run: the evidence about each of its predictors, and their test errors."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from esbounds.bounds import efron_stein, grids
from esbounds.bounds.envelope import Envelope
from esbounds.certification.evidence import (
    BOUNDED_CROSS_ENTROPY,
    CROSS_ENTROPY,
    ZERO_ONE,
    Clip,
    Evidence,
    Inputs,
    monte_carlo_rule,
)
from esbounds.config import Config
from esbounds.data.scaling import Examples
from esbounds.losses import bounded_cross_entropy
from esbounds.measure.moments import Moments, Quantity, error_rate, moments
from esbounds.measure.passes import fixed_losses, sampled_losses
from esbounds.models.model import Model
from esbounds.noise import Purpose, key_for
from esbounds.posterior import Gaussian, exact_kl
from esbounds.runs.arrays import flatten, hash_arrays

_TEST_DRAWS = 10_000


@dataclass(frozen=True)
class Subject:
    """A run's networks, and the examples that its prior has never seen."""

    model: Model
    prior: Gaussian
    posterior: Gaussian
    examples: Examples
    classes: int
    config: Config

    def posterior_evidence(self) -> list[Evidence]:
        draws_each = math.ceil(self.config.certify.draws / len(self.examples))
        kl = exact_kl(self.posterior, self.prior)
        return self._sampled("stochastic", self.posterior, kl, draws_each, Purpose.CERTIFY)

    def prior_evidence(self) -> list[Evidence]:
        stream = fixed_losses(self.model, self.prior.mean, self.examples)
        errors = moments(stream, {ZERO_ONE: lambda chunk: chunk.zero_one})[ZERO_ONE]
        identity = hash_arrays(flatten({"mean": self.prior.mean}))
        return [
            *self._sampled("prior", self.prior, None, 1, Purpose.HOLD_OUT),
            self._evidence("prior-mean", identity, ZERO_ONE, errors, kl=None, draws=None),
        ]

    def test_errors(self, test: Examples) -> dict[str, float]:
        key = key_for(Purpose.TEST, self.config.certify.seed)
        each = math.ceil(_TEST_DRAWS / len(test))
        drawn = sampled_losses(
            self.model, self.posterior, test, draws_each=each, key=key, errors_only=True
        )
        return {
            "stochastic": error_rate(drawn),
            "mean": error_rate(
                fixed_losses(self.model, self.posterior.mean, test, errors_only=True)
            ),
        }

    def _sampled(
        self, predictor: str, weights: Gaussian, kl: float | None, draws_each: int, purpose: Purpose
    ) -> list[Evidence]:
        settings = self.config.certify
        envelope = self.model.envelope(weights.in_float64())
        clip = Clip(
            value=choose_clip(envelope, settings.clip_grid, kl or 0.0, len(self.examples)),
            grid=list(settings.clip_grid),
            mean_gap=float(envelope.mean_gap),
            spread=float(envelope.spread),
        )
        quantities: dict[str, Quantity] = {
            CROSS_ENTROPY: lambda chunk: np.minimum(chunk.cross_entropy, clip.value),
            ZERO_ONE: lambda chunk: chunk.zero_one,
            BOUNDED_CROSS_ENTROPY: lambda chunk: bounded_cross_entropy(
                chunk.cross_entropy, settings.p_min
            ),
        }
        extras: dict[str, dict[str, Any]] = {
            CROSS_ENTROPY: {"clip": clip},
            ZERO_ONE: {},
            BOUNDED_CROSS_ENTROPY: {"p_min": settings.p_min},
        }
        key = key_for(purpose, settings.seed)
        stream = sampled_losses(self.model, weights, self.examples, draws_each=draws_each, key=key)
        identity = hash_arrays(flatten(weights))
        return [
            self._evidence(predictor, identity, loss, found, kl, found.draws, **extras[loss])
            for loss, found in moments(stream, quantities).items()
        ]

    def _evidence(
        self,
        predictor: str,
        weights_hash: str,
        loss: str,
        found: Moments,
        kl: float | None,
        draws: int | None,
        **extras: Any,
    ) -> Evidence:
        n = len(self.examples)
        inputs = Inputs(
            classes=self.classes,
            priors_tried=self.config.prior.priors_tried,
            mean_square=found.mean_square,
            mean_fourth=found.mean_fourth,
            monte_carlo=monte_carlo_rule(loss),
            y_grid=list(grids.y_grid(n, self.config.certify.y_grid_ratio)),
            **extras,
        )
        return Evidence(predictor, weights_hash, loss, n, kl, draws, found.mean, inputs)


def choose_clip(envelope: Envelope, grid: tuple[float, ...], kl: float, n: int) -> float:
    """The b at which Corollary 1 would be least for a typical second moment and δ.

    It is chosen from the weights alone, before any draw. Every b in the grid is valid.
    """

    def cost(clip: float) -> float:
        tail, tail_square = envelope.tails(clip)
        proxy = efron_stein.enveloped_variance_proxy(
            clipped_square=min(0.5, clip**2),
            tail_square=tail_square,
            clip=clip,
            kl=kl,
            n=n,
            delta=1e-4,
        )
        return tail + efron_stein.grid_radius(proxy, kl, 0.03, grids.y_grid(n, 4), "tight")

    return min(grid, key=cost)
