"""The bounds as things to maximise, on a batch's means. Their n is the certification part's."""

from collections.abc import Callable
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds import efron_stein, grids, off_policy
from esbounds.bounds.numerics import Real
from esbounds.common.config import Config
from esbounds.core.algorithm import Info
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.objective import Estimate
from esbounds.offpolicy.learning.feedback import Feedback, chosen_probability, proxy_terms
from esbounds.training.stages import Batch, Metrics, PosteriorStage, PriorStage, drop_inputs

# A batch's estimate of the value, and the lower bound as a function of the KL.
Value = tuple[Real, Callable[[Real], Real]]
_LowerBound = Callable[[jax.Array, Feedback, int, Config], Value]


def _efron_stein(logits: jax.Array, rows: Feedback, n: int, config: Config) -> Value:
    weights, terms = proxy_terms(logits, rows, n)
    estimate = off_policy.clipped_estimate(weights, rows.reward)
    share = efron_stein.SHARP if config.train.form == "sharp" else 1
    proxy = share * n * jnp.mean(terms) + off_policy.context_proxy(n)
    ys, delta = grids.y_grid(n, config.certify.y_grid_ratio), config.delta_of_each_prior
    return estimate, lambda kl: estimate - efron_stein.grid_radius(proxy, kl, delta, ys, "tight")


def _log_smoothing(logits: jax.Array, rows: Feedback, n: int, config: Config) -> Value:
    lambdas = np.array(off_policy.smoothing_grid(n, fine=True), np.float32)
    chosen, scaled = (
        jax.vmap(chosen_probability)(logits, rows.action),
        rows.reward / rows.propensity,
    )
    smoothed = jnp.mean(chosen[:, None] * jnp.log1p(scaled[:, None] * lambdas), axis=0)
    value, delta = jnp.mean(chosen * scaled), config.delta_of_each_prior / len(lambdas)
    return value, lambda kl: jnp.max(off_policy.log_smoothing(smoothed, lambdas, kl, n, delta))


OBJECTIVES: dict[str, _LowerBound] = {"efron-stein": _efron_stein, "log-smoothing": _log_smoothing}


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
        fit, bound = objective(logits, y, self.certification_rows, config)
        return -bound(0.0), {"fit": fit}


class PolicyStage(PosteriorStage):
    """Minimises an upper bound on the loss −reward, and reports the reward's lower bound."""

    def estimate(self, key: jax.Array, posterior: Gaussian, batch: Batch) -> Estimate:
        (x, y), objective = batch, OBJECTIVES[self.config.train.objective]
        logits = self.model.sample_batch(posterior, x, key)
        value, lower_bound = objective(logits, y, self.n, self.config)
        return Estimate(-value, lambda kl: -lower_bound(kl))

    def metrics(self, info: Info) -> Metrics:
        return {"fit": -info.loss, "kl": info.kl, "bound": -info.bound}
