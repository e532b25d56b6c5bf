"""The bounds as things to maximise, on a batch's means. Their n is the certification part's."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds import efron_stein, grids, off_policy
from esbounds.bounds.numerics import Real
from esbounds.config import Config
from esbounds.core.gaussian import Gaussian, Params
from esbounds.offpolicy.learning.feedback import Feedback, chosen_probability, proxy_terms
from esbounds.training.stages import Batch, Metrics, PosteriorStage, PriorStage, drop_inputs

# From a batch's logits and feedback, KL, n and the config, to the estimate and its lower bound.
Objective = Callable[[jax.Array, Feedback, Real, int, Config], tuple[Real, Real]]


def _efron_stein(
    logits: jax.Array, rows: Feedback, kl: Real, n: int, config: Config
) -> tuple[Real, Real]:
    weights, terms = proxy_terms(logits, rows, n)
    estimate = off_policy.clipped_estimate(weights, rows.reward)
    proxy = n * jnp.mean(terms) + off_policy.context_proxy(n)
    ys = grids.y_grid(n, config.certify.y_grid_ratio)
    return estimate, estimate - efron_stein.grid_radius(proxy, kl, _delta(config), ys, "tight")


def _log_smoothing(
    logits: jax.Array, rows: Feedback, kl: Real, n: int, config: Config
) -> tuple[Real, Real]:
    lambdas = np.array(off_policy.smoothing_grid(n, fine=True), np.float32)
    chosen, scaled = (
        jax.vmap(chosen_probability)(logits, rows.action),
        rows.reward / rows.propensity,
    )
    smoothed = jnp.mean(chosen[:, None] * jnp.log1p(scaled[:, None] * lambdas), axis=0)
    bounds = off_policy.log_smoothing(smoothed, lambdas, kl, n, _delta(config) / len(lambdas))
    return jnp.mean(chosen * scaled), jnp.max(bounds)


def _delta(config: Config) -> float:
    return config.certify.delta / config.prior.priors_tried


OBJECTIVES: dict[str, Objective] = {"efron-stein": _efron_stein, "log-smoothing": _log_smoothing}


@dataclass(frozen=True)
class PolicyPriorStage(PriorStage):
    """Maximises the bound that the prior itself would get, which has no KL."""

    certification_rows: int

    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        (x, y), config, keys = batch, self.config, jax.random.split(key)
        x = drop_inputs(x, keys[0], config.prior.input_dropout)
        logits = self.model.sample_batch(self.weights(params, start), x, keys[1])
        objective = OBJECTIVES[config.train.objective]
        fit, bound = objective(logits, Feedback.unpacked(y), 0.0, self.certification_rows, config)
        return -bound, {"fit": fit}


class PolicyStage(PosteriorStage):
    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        (x, y), config, kl = batch, self.config, params.kl()
        logits, rows = (
            self.model.sample_batch(self.weights(params, start), x, key),
            Feedback.unpacked(y),
        )
        objective = OBJECTIVES[config.train.objective]
        fit, bound = objective(logits, rows, kl, self.n, config)
        _, warmed = objective(logits, rows, self._kl_weight(step) * kl, self.n, config)
        return -warmed, {"fit": fit, "kl": kl, "bound": bound}
