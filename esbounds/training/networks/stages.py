"""A network's two main stages of training: its prior's mean, then its posterior."""

import functools
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import optax

from esbounds.common.config.values import SMOOTH_TOLERANCE
from esbounds.core.algorithm import PacBayes
from esbounds.core.gaussian import Gaussian, Params, Shift
from esbounds.core.objective import Estimate
from esbounds.models.built_in import BuiltIn
from esbounds.training.networks.augmentation import mix_pairs, move_images
from esbounds.training.networks.objectives import TrainingLoss, training_loss_for
from esbounds.training.networks.overrides import NO_OVERRIDES, Overrides
from esbounds.training.stages import Batch, Metrics, PosteriorStage, PriorStage, Stage, drop_inputs


@dataclass(frozen=True, eq=False)
class ScaleGridPacBayes(PacBayes):
    """`PacBayes` that also learns which scale of a grid the prior has.

    The posterior's scales are relative to that one, so that a move along the grid costs no KL.
    """

    grid: tuple[float, ...]
    scale: float  # that of the stored prior
    gain: float  # how much faster than a weight the choice moves

    def _params(self, shift: Shift) -> Params:
        return {"shift": shift, "log_factor": jnp.float32(0)}

    def _posterior(self, params: Params) -> Gaussian:
        moved, factor = params["shift"].applied_to(self.prior), self._factor(params)
        return moved._replace(scale=jax.tree.map(lambda scale: scale * factor, moved.scale))

    def _kl(self, params: Params) -> jax.Array:
        shift, factor = params["shift"], self._factor(params)
        return shift._replace(offset=jax.tree.map(lambda o: o / factor, shift.offset)).kl()

    def _factor(self, params: Params) -> jax.Array:
        """The chosen scale over the stored one, with the gradient of the value before rounding."""
        grid = jnp.log(jnp.array(self.grid, jnp.float32) / jnp.float32(self.scale))
        free = self.gain * params["log_factor"]
        nearest = grid[jnp.argmin(jnp.abs(grid - free))]
        return jnp.exp(nearest + (free - jax.lax.stop_gradient(free)))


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
        # A plain step of 1 against the penalty's gradient takes each statistic to its new value.
        return optax.partition({False: own, True: optax.sgd(1.0)}, statistics)

    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        (x, y), settings, keys = batch, self.config.prior, jax.random.split(key, 4)
        penalty: jax.Array | float
        x = move_images(x, keys[0], settings)
        x, share = mix_pairs(x, keys[1], settings.mixup)
        x = drop_inputs(x, keys[2], settings.input_dropout)
        if isinstance(self.model, BuiltIn) and settings.dropout is not None:
            outputs, penalty = self.model.under_dropout(params, x, keys[3], settings.dropout), 0.0
        else:
            outputs, penalty = self.model.training_pass(self.weights(params, start), x, keys[3])
        losses = functools.partial(self.overrides.losses, self.model.task)
        fit = jnp.mean((1 - share) * losses(outputs, y) + share * losses(outputs, y[::-1]))
        if not (smoothing := settings.label_smoothing):
            return fit + penalty, {"fit": fit}
        against_uniform = -jnp.mean(jax.nn.log_softmax(outputs))
        return (1 - smoothing) * fit + smoothing * against_uniform + penalty, {"fit": fit}


@dataclass(frozen=True)
class NetworkPosteriorStage(_NetworkStage, PosteriorStage):
    # How many of its n examples the prior saw. No bound counts those.
    seen: int = field(default=0, kw_only=True)

    @property
    def training_loss(self) -> TrainingLoss:
        return training_loss_for(self.config, self.model, self.n - self.seen, self.overrides)

    @property
    def unit(self) -> float:
        return 1.0 if self.training_loss.loss == SMOOTH_TOLERANCE else super().unit

    def optimiser(self) -> optax.GradientTransformation:
        return self.overrides.optimisers.get("posterior", super().optimiser())

    def estimate(self, key: jax.Array, posterior: Gaussian, batch: Batch) -> Estimate:
        losses = functools.partial(self.training_loss.sampled_losses, self.model, posterior)
        if (draws := min(self.config.train.draws, len(batch[1]))) == 1:
            values = losses(*batch, key)
        else:
            size = len(batch[1]) // draws
            x, y = (a[: draws * size].reshape(draws, size, *a.shape[1:]) for a in batch)
            values = jax.vmap(losses)(x, y, jax.random.split(key, draws)).ravel()
        return self.training_loss.estimate(values, self.model.envelope(posterior))

    def algorithm(self, prior: Gaussian) -> PacBayes:
        settings = self.config.prior
        if not (settings.scale_grid and settings.scale):
            return super().algorithm(prior)
        grid = settings.scale_grid, settings.scale, self.scalar_gain
        return ScaleGridPacBayes(prior, self.estimate, self.optimiser(), *grid)
