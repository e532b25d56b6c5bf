"""What every stage of training shares, and the two main ones: a prior's mean, then a posterior."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import jax
import jax.numpy as jnp
import optax

from esbounds.config import Config
from esbounds.core.gaussian import Gaussian, Params, Shift
from esbounds.models.model import Model
from esbounds.noise import Purpose, key_for
from esbounds.training.optimisers import prior_optimiser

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
    def unit(self) -> float:
        """What its losses are multiplied by, to be in the user's units."""
        return self.model.task.loss.unit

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
    """Fits the prior's mean, and leaves its scales."""

    name = "prior"
    table = "prior"
    learning_rate_key = "prior.learning_rate"
    purpose = Purpose.TRAIN_PRIOR

    def optimiser(self) -> optax.GradientTransformation:
        return prior_optimiser(self.config.prior, self.learning_rate)

    def init(self, start: Gaussian) -> Params:
        return start.mean

    def weights(self, params: Params, start: Gaussian) -> Gaussian:
        return Gaussian(params, start.scale)


class PosteriorStage(Stage):
    """Minimises a bound, starting from the prior."""

    name = "posterior"
    table = "train"
    learning_rate_key = "train.learning_rate"
    purpose = Purpose.TRAIN_POSTERIOR

    def optimiser(self) -> optax.GradientTransformation:
        return optax.adam(self.learning_rate)

    def init(self, start: Gaussian) -> Params:
        return self.at(Shift.zero(start))

    def at(self, shift: Shift) -> Params:
        return shift

    def weights(self, params: Params, start: Gaussian) -> Gaussian:
        return params.applied_to(start)

    def _kl_weight(self, step: jax.Array) -> jax.Array | float:
        """At full price, the first steps away from chance cost more KL than they gain."""
        if not (share := self.config.train.kl_warmup):
            return 1.0
        warmed = jnp.minimum(1.0, step / (share * self.steps))
        return _FIRST_KL_WEIGHT + (1 - _FIRST_KL_WEIGHT) * warmed

    def _kl(self, params: Params) -> jax.Array:
        return params.kl()


def initial_prior(model: Model, config: Config) -> Gaussian:
    """Reads no data. It is the data-free prior, and where a learnt one starts."""
    drawn = model.init(key_for(Purpose.INITIALISE, config.train.seed))
    return Gaussian(
        jax.tree.map(lambda leaf: config.prior.initial_gain * leaf, drawn),
        model.scales(drawn, config.prior.scale or 0.0),
    )


def drop_inputs(x: jax.Array, key: jax.Array, rate: float) -> jax.Array:
    return x * jax.random.bernoulli(key, 1 - rate, x.shape) / (1 - rate)
