"""What every stage of training shares, and the two main ones: a prior's mean, then a posterior."""

import functools
from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax

from esbounds.config import Config
from esbounds.core.gaussian import Gaussian, Params, Shift
from esbounds.models.model import Model
from esbounds.noise import Purpose, key_for
from esbounds.training.augmentation import drop_inputs, mix_pairs, move_images
from esbounds.training.objectives import objective_for
from esbounds.training.optimisers import prior_optimiser
from esbounds.training.recipe import USUAL, Recipe

Batch = tuple[Any, Any]
Metrics = dict[str, jax.Array]

_FIRST_KL_WEIGHT = 0.05
_SCALAR_STEP = 0.02


@dataclass(frozen=True)
class Stage(ABC):
    """Holds no arrays, so that it can key the compiled step. `start` is where it sets out from."""

    name: ClassVar[str]
    table: ClassVar[str]
    learning_rate_key: ClassVar[str]
    purpose: ClassVar[Purpose]

    model: Model
    config: Config
    n: int
    recipe: Recipe = field(default=USUAL, kw_only=True)

    @property
    def batch_size(self) -> int:
        return min(self.n, self.settings.batch_size)

    @property
    def steps_per_epoch(self) -> int:
        return self.n // self.batch_size

    @property
    def steps(self) -> int:
        return self.settings.epochs * self.steps_per_epoch

    @property
    def learning_rate(self) -> optax.Schedule:
        return optax.cosine_decay_schedule(self.settings.learning_rate, max(1, self.steps))

    @property
    def scalar_gain(self) -> float:
        """Lets a lone parameter, such as a log scale, move at any learning rate."""
        return _SCALAR_STEP / self.settings.learning_rate

    @property
    def settings(self) -> Any:
        """The config's table with this stage's epochs, batch size and learning rate."""
        return getattr(self.config, self.table)

    @abstractmethod
    def optimiser(self) -> optax.GradientTransformation: ...

    @abstractmethod
    def init(self, start: Gaussian) -> Params: ...

    @abstractmethod
    def weights(self, params: Params, start: Gaussian) -> Gaussian: ...

    @abstractmethod
    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]: ...


class PriorStage(Stage):
    """Fits the mean under the prior's own weight noise, so that it works as a random network."""

    name = "prior"
    table = "prior"
    learning_rate_key = "prior.learning_rate"
    purpose = Purpose.TRAIN_PRIOR

    def optimiser(self) -> optax.GradientTransformation:
        usual = prior_optimiser(self.config.prior, self.learning_rate)
        own = self.recipe.optimisers.get("prior", usual)
        statistics = self.model.statistics
        if statistics is None:
            return own
        # A plain step of 1 against the pull's gradient takes each statistic to its new value.
        return optax.partition({False: own, True: optax.sgd(1.0)}, statistics)

    def init(self, start: Gaussian) -> Params:
        return start.mean

    def weights(self, params: Params, start: Gaussian) -> Gaussian:
        return Gaussian(params, start.scale)

    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        (x, y), settings, keys = batch, self.config.prior, jax.random.split(key, 4)
        x = move_images(x, keys[0], settings)
        x, share = mix_pairs(x, keys[1], settings.mixup)
        x = drop_inputs(x, keys[2], settings.input_dropout)
        outputs, pull = self.model.training_pass(self.weights(params, start), x, keys[3])
        losses = functools.partial(self.recipe.losses, self.model.task)
        fit = jnp.mean((1 - share) * losses(outputs, y) + share * losses(outputs, y[::-1]))
        if not (smoothing := settings.label_smoothing):
            return fit + pull, {"fit": fit}
        against_uniform = -jnp.mean(jax.nn.log_softmax(outputs))
        return (1 - smoothing) * fit + smoothing * against_uniform + pull, {"fit": fit}


class PosteriorStage(Stage):
    """Minimises a bound, starting from the prior."""

    name = "posterior"
    table = "train"
    learning_rate_key = "train.learning_rate"
    purpose = Purpose.TRAIN_POSTERIOR

    def optimiser(self) -> optax.GradientTransformation:
        return self.recipe.optimisers.get("posterior", optax.adam(self.learning_rate))

    def init(self, start: Gaussian) -> Params:
        return self.at(Shift.zero(start))

    def at(self, shift: Shift) -> Params:
        return shift

    def weights(self, params: Params, start: Gaussian) -> Gaussian:
        return params.applied_to(start)

    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]:
        config, posterior = self.config, self.weights(params, start)
        objective, (x, y) = objective_for(config, self.model, self.n, self.recipe), batch
        losses = objective.sampled_losses(self.model, posterior, x, y, key)
        kl, envelope = self._kl(params), self.model.envelope(posterior)
        bound = objective.bound(losses, kl, envelope)
        metrics = {"fit": jnp.mean(losses), "kl": kl, "bound": bound}
        if not config.train.kl_warmup:
            return bound, metrics
        return objective.bound(losses, self._kl_weight(step) * kl, envelope), metrics

    def _kl_weight(self, step: jax.Array) -> jax.Array | float:
        """At full price, the first steps away from chance cost more KL than they gain."""
        if not (share := self.config.train.kl_warmup):
            return 1.0
        warmed = jnp.minimum(1.0, step / (share * self.steps))
        return _FIRST_KL_WEIGHT + (1 - _FIRST_KL_WEIGHT) * warmed

    def _kl(self, params: Params) -> jax.Array:
        return params.kl()


class ScaleGridStage(PosteriorStage):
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


def posterior_stage(model: Model, config: Config, n: int, recipe: Recipe) -> PosteriorStage:
    kind = ScaleGridStage if config.prior.scale_grid else PosteriorStage
    return kind(model, config, n, recipe=recipe)


def initial_prior(model: Model, config: Config) -> Gaussian:
    """Reads no data. It is the data-free prior, and where a learnt one starts."""
    drawn = model.init(key_for(Purpose.INITIALISE, config.train.seed))
    return Gaussian(
        jax.tree.map(lambda leaf: config.prior.initial_gain * leaf, drawn),
        model.scales(drawn, config.prior.scale or 0.0),
    )
