"""Fitting a last layer against a margin bound, on the features of the prior's mean."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.scipy.special import ndtr

from esbounds.bounds import classical, derandomized
from esbounds.common.noise import Purpose
from esbounds.core.gaussian import Gaussian, Params
from esbounds.training.stages import Batch, DescentStage, Metrics

_WARMUP = 0.3  # of the steps
_FIRST_SHIFT = 1.0
_CUBE_SHARPNESS = 4.0


@dataclass(frozen=True)
class HeadStage(DescentStage):
    """Fits a head on features. `start` is the prior head W₀, with the σ to set out from."""

    name = "head"
    table = "head"
    learning_rate_key = "head.learning_rate"
    purpose = Purpose.TRAIN_HEAD

    learnt_prior: bool

    def optimiser(self) -> optax.GradientTransformation:
        return optax.adam(self.learning_rate)

    def convolves(self, start: Gaussian, one_input: jax.ShapeDtypeStruct) -> bool:
        return False

    def _delta(self, choices: int) -> float:
        return self.config.delta_of_each_prior / choices

    def _cold(self, step: jax.Array) -> jax.Array:
        """The weight, from 1 down to 0, of a term by which examples far from right still pull."""
        return jnp.maximum(0.0, 1 - step / (_WARMUP * self.steps))


class GaussianHeadStage(HeadStage):
    """Fits a head against the Gaussian margin bound.

    W = W₀ + σ·offset, so KL = ‖offset‖²/2. σ and g move freely; `certify` takes its grid's.
    """

    def first_params(self, start: Gaussian) -> Params:
        offset = jax.tree.map(lambda leaf: np.zeros(leaf.shape, leaf.dtype), start.mean)
        return {"offset": offset, "log_ratio": np.float32(0), "shift": np.float32(0)}

    def weights(self, params: Params, start: Gaussian) -> Gaussian:
        # From W₀ = 0, σ only scales W, so it stays where it started: on the grid.
        ratio = jnp.exp(self.scalar_gain * params["log_ratio"]) if self.learnt_prior else 1.0
        grid = self.config.certify.sigma_grid
        scale = jax.tree.map(lambda s: jnp.clip(s * ratio, min(grid), max(grid)), start.scale)
        mean = jax.tree.map(lambda m, s, u: m + s * u, start.mean, scale, params["offset"])
        return Gaussian(mean, scale)

    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        (h, y), head, settings = batch, self.weights(params, start), self.config.certify
        shift = _FIRST_SHIFT + self.scalar_gain * params["shift"]
        shift = jnp.clip(shift, min(settings.shift_grid), max(settings.shift_grid))
        deviation = head.scale["bias"][0] * jnp.sqrt(2 * (1 + jnp.sum(h**2, axis=1, keepdims=True)))
        chances = ndtr(shift - _leads(head.mean, h, y) / deviation).sum(axis=1)
        fit = jnp.mean(jnp.minimum(chances, 1))
        kl = sum(jnp.sum(leaf**2) for leaf in jax.tree.leaves(params["offset"])) / 2
        delta = self._delta(len(settings.sigma_grid) * len(settings.shift_grid))
        bound = derandomized.gaussian_head(fit, kl, ndtr(shift), self.counted or self.n, delta)
        cold = 0.0 if self.learnt_prior else self._cold(step)
        pull = jnp.mean(jnp.log(jnp.maximum(chances, 1))) + fit
        return (1 - cold) * bound + cold * pull, {"fit": fit, "kl": kl, "bound": bound}


class CubeHeadStage(HeadStage):
    """Fits a head against the cube's margin bound.

    The margin is held at 1 and the weights' size is free, so γ is 1 over their largest.
    """

    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        (h, y), l1_bound = batch, self.model.l1_bound
        cube = derandomized.cube_weights(params["kernel"], params["bias"])
        gamma = 1 / jnp.maximum(jnp.max(jnp.abs(cube)), 1.0)
        half_width = derandomized.cube_half_width(gamma, l1_bound, two_class=cube.ndim == 1)
        kl = -cube.size * jnp.log(half_width)  # away from the cube's faces
        shortfall = _CUBE_SHARPNESS * (1 - _leads(params, h, y).min(axis=1))
        fit = jnp.mean(jax.nn.sigmoid(shortfall))
        delta = self._delta(len(self.config.certify.gammas(l1_bound)))
        n = self.counted or self.n
        bound, cold = classical.pac_bayes_kl(fit, kl, n, delta), self._cold(step)
        pull = jnp.mean(jax.nn.softplus(shortfall)) / _CUBE_SHARPNESS + kl / n
        return (1 - cold) * bound + cold * pull, {"fit": fit, "kl": kl, "bound": bound}


HEAD_STAGES: dict[str, type[HeadStage]] = {
    "margin-gaussian": GaussianHeadStage,
    "margin-cube": CubeHeadStage,
}


def starting_head(stage: HeadStage, prior_head: Params) -> Gaussian:
    wanted = stage.config.prior.scale if stage.learnt_prior else 1.0
    grid = stage.config.certify.sigma_grid
    sigma = min(grid, key=lambda value: abs(math.log(value / (wanted or 1.0))))
    return Gaussian(prior_head, jax.tree.map(lambda leaf: np.full_like(leaf, sigma), prior_head))


def _leads(head: Params, h: jax.Array, y: jax.Array) -> jax.Array:
    return derandomized.leads(h @ head["kernel"] + head["bias"], y)
