"""A network's two main stages of training: its prior's mean, then its posterior."""

import functools
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import optax

from esbounds.config import Config
from esbounds.core.gaussian import Gaussian, Params, Shift
from esbounds.models.model import Model
from esbounds.networks.learning.augmentation import mix_pairs, move_images
from esbounds.networks.learning.objectives import objective_for
from esbounds.networks.learning.overrides import NO_OVERRIDES, Overrides
from esbounds.training.stages import Batch, Metrics, PosteriorStage, PriorStage, Stage, drop_inputs


@dataclass(frozen=True)
class _NetworkStage(Stage):
    overrides: Overrides = field(default=NO_OVERRIDES, kw_only=True)

    @property
    def unit(self) -> float:
        return self.overrides.unit(self.model.task)


class NetworkPriorStage(_NetworkStage, PriorStage):
    """Fits the mean under the prior's own weight noise, so that it works as a random network."""

    def optimiser(self) -> optax.GradientTransformation:
        own = self.overrides.optimisers.get("prior", super().optimiser())
        statistics = self.model.statistics
        if statistics is None:
            return own
        # A plain step of 1 against the pull's gradient takes each statistic to its new value.
        return optax.partition({False: own, True: optax.sgd(1.0)}, statistics)

    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        (x, y), settings, keys = batch, self.config.prior, jax.random.split(key, 4)
        x = move_images(x, keys[0], settings)
        x, share = mix_pairs(x, keys[1], settings.mixup)
        x = drop_inputs(x, keys[2], settings.input_dropout)
        outputs, pull = self.model.training_pass(self.weights(params, start), x, keys[3])
        losses = functools.partial(self.overrides.losses, self.model.task)
        fit = jnp.mean((1 - share) * losses(outputs, y) + share * losses(outputs, y[::-1]))
        if not (smoothing := settings.label_smoothing):
            return fit + pull, {"fit": fit}
        against_uniform = -jnp.mean(jax.nn.log_softmax(outputs))
        return (1 - smoothing) * fit + smoothing * against_uniform + pull, {"fit": fit}


class NetworkPosteriorStage(_NetworkStage, PosteriorStage):
    def optimiser(self) -> optax.GradientTransformation:
        return self.overrides.optimisers.get("posterior", super().optimiser())

    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        config, posterior = self.config, self.weights(params, start)
        objective, (x, y) = objective_for(config, self.model, self.n, self.overrides), batch
        losses = objective.sampled_losses(self.model, posterior, x, y, key)
        kl, envelope = self._kl(params), self.model.envelope(posterior)
        bound = objective.bound(losses, kl, envelope)
        metrics = {"fit": jnp.mean(losses), "kl": kl, "bound": bound}
        if not config.train.kl_warmup:
            return bound, metrics
        return objective.bound(losses, self._kl_weight(step) * kl, envelope), metrics


class ScaleGridStage(NetworkPosteriorStage):
    """Also learns which scale of `prior.scale_grid` to stand on.

    The posterior's scales are relative to that one, so that a move along the grid costs no KL.
    """

    def at(self, shift: Shift) -> Params:
        return {"shift": shift, "log_factor": jnp.float32(0)}

    def weights(self, params: Params, start: Gaussian) -> Gaussian:
        moved, factor = params["shift"].applied_to(start), self._factor(params)
        return moved._replace(scale=jax.tree.map(lambda scale: scale * factor, moved.scale))

    def _kl(self, params: Params) -> jax.Array:
        shift, factor = params["shift"], self._factor(params)
        return shift._replace(offset=jax.tree.map(lambda o: o / factor, shift.offset)).kl()

    def _factor(self, params: Params) -> jax.Array:
        """Always on the grid, with the gradient of the free value that it was rounded from."""
        prior = self.config.prior
        grid = jnp.log(jnp.array(prior.scale_grid, jnp.float32) / jnp.float32(prior.scale))
        free = self.scalar_gain * params["log_factor"]
        nearest = grid[jnp.argmin(jnp.abs(grid - free))]
        return jnp.exp(nearest + (free - jax.lax.stop_gradient(free)))


def posterior_stage(
    model: Model, config: Config, n: int, overrides: Overrides
) -> NetworkPosteriorStage:
    kind = ScaleGridStage if config.prior.scale_grid else NetworkPosteriorStage
    return kind(model, config, n, overrides=overrides)
