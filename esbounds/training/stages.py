"""What every stage of training shares, and the two main ones: a prior's mean, then a posterior."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from statistics import NormalDist
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np
import optax

from esbounds.common.config import Config
from esbounds.common.config.tables import PriorConfig
from esbounds.common.devices.compiling import mostly_zeros, small_job
from esbounds.common.devices.programs import convolutions_in
from esbounds.common.noise import Purpose, key_for
from esbounds.core.algorithm import Info, PacBayes, State, gradient_step
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.normal import normal
from esbounds.core.objective import Estimate
from esbounds.models.architecture import Architecture
from esbounds.models.wavelets import wavelet_kernel

Batch = tuple[Any, Any]
Metrics = dict[str, jax.Array]

_FIRST_KL_WEIGHT = 0.05
_SCALAR_STEP = 0.02
_ADAMS_STEP = 0.2  # its usual root mean square, so that one learning rate suits both
_NARROWEST = 16  # the first convolution and the head are too narrow to gain


@dataclass(frozen=True)
class Stage(ABC):
    """One part of a run's training, on n examples. `start` is the weights that it sets out from.

    It holds no arrays, so that it can key the compiled step.
    """

    name: ClassVar[str]
    table: ClassVar[str]
    learning_rate_key: ClassVar[str]
    purpose: ClassVar[Purpose]

    model: Architecture
    config: Config
    n: int
    counted: int = field(default=0, kw_only=True)  # the examples that a bound counts, if not all n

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
        """The factor that lets a lone parameter, such as a log scale, move at any learning rate."""
        return _SCALAR_STEP / self.settings.learning_rate

    @property
    def unit(self) -> float:
        """The factor that turns the stage's losses into the user's units."""
        return self.model.task.loss.scale

    @property
    def settings(self) -> Any:
        """The config's table with this stage's epochs, batch size and learning rate."""
        return getattr(self.config, self.table)

    def with_settings(self, values: dict[str, Any]) -> Self:
        """The stage with these settings, unchecked, so that they may be traced or blank."""
        config = self.config
        for key, value in values.items():
            table, name = key.split(".")
            changed = getattr(config, table).model_copy(update={name: value})
            config = config.model_copy(update={table: changed})
        return replace(self, config=config)

    def convolves(self, start: Gaussian, one_input: jax.ShapeDtypeStruct) -> bool:
        batch = jax.ShapeDtypeStruct((1, *one_input.shape), one_input.dtype)
        return any(convolutions_in(jax.make_jaxpr(self.model.apply)(start.mean, batch)))

    def batches_to_refit(self, epoch: int) -> int:
        """How many batches' inputs `refit` takes before this epoch. With 0 it is not called."""
        return 0

    def refit(self, key: jax.Array, state: State, start: Gaussian, inputs: jax.Array) -> State:
        """The state, with all that no gradient moves fitted again."""
        return state

    @abstractmethod
    def init(self, start: Gaussian) -> State: ...

    @abstractmethod
    def step(
        self, key: jax.Array, state: State, start: Gaussian, batch: Batch, index: jax.Array
    ) -> tuple[State, Metrics]:
        """The stage's step of this index, and the metrics of the state that it set out from."""

    @abstractmethod
    def result(self, state: State, start: Gaussian) -> Gaussian:
        """The weights that the run stores."""


class DescentStage(Stage):
    """A stage that fits something other than a posterior, by minimising its `objective`."""

    @abstractmethod
    def optimiser(self) -> optax.GradientTransformation: ...

    @abstractmethod
    def objective(
        self, params: Params, start: Gaussian, batch: Batch, key: jax.Array, step: jax.Array
    ) -> tuple[jax.Array, Metrics]: ...

    def first_params(self, start: Gaussian) -> Params:
        return start.mean

    def weights(self, params: Params, start: Gaussian) -> Gaussian:
        return Gaussian(params, start.scale)

    def init(self, start: Gaussian) -> State:
        params = self.first_params(start)
        return State(params, mostly_zeros(self.optimiser().init, params))

    def step(
        self, key: jax.Array, state: State, start: Gaussian, batch: Batch, index: jax.Array
    ) -> tuple[State, Metrics]:
        return gradient_step(
            lambda params: self.objective(params, start, batch, key, index), self.optimiser(), state
        )

    def result(self, state: State, start: Gaussian) -> Gaussian:
        return self.weights(state.params, start)


class PriorStage(DescentStage):
    """Fits the prior's mean, and leaves its scales."""

    name = "prior"
    table = "prior"
    learning_rate_key = "prior.learning_rate"
    purpose = Purpose.TRAIN_PRIOR

    def optimiser(self) -> optax.GradientTransformation:
        return prior_optimiser(self.config.prior, self.learning_rate)


class PosteriorStage(Stage):
    """Runs `PacBayes` from the prior, which is its `start`."""

    name = "posterior"
    table = "train"
    learning_rate_key = "train.learning_rate"
    purpose = Purpose.TRAIN_POSTERIOR

    @abstractmethod
    def estimate(self, key: jax.Array, posterior: Gaussian, batch: Batch) -> Estimate: ...

    def optimiser(self) -> optax.GradientTransformation:
        return optax.adam(self.learning_rate)

    def algorithm(self, prior: Gaussian) -> PacBayes:
        return PacBayes(prior, self.estimate, self.optimiser())

    def init(self, start: Gaussian) -> State:
        return self.algorithm(start).init()

    def step(
        self, key: jax.Array, state: State, start: Gaussian, batch: Batch, index: jax.Array
    ) -> tuple[State, Metrics]:
        state, info = self.algorithm(start).step(key, state, batch, self._kl_weight(index))
        return state, self.metrics(info)

    def result(self, state: State, start: Gaussian) -> Gaussian:
        return self.algorithm(start).posterior(state)

    def metrics(self, info: Info) -> Metrics:
        return {"fit": info.loss, "kl": info.kl, "bound": info.bound}

    def _kl_weight(self, index: jax.Array) -> jax.Array | None:
        """The warm-up. At full price, the first steps from chance cost more KL than they gain."""
        if not (share := self.config.train.kl_warmup):
            return None
        warmed = jnp.minimum(1.0, index / (share * self.steps))
        return _FIRST_KL_WEIGHT + (1 - _FIRST_KL_WEIGHT) * warmed


def initial_prior(model: Architecture, config: Config) -> Gaussian:
    """The data-free prior, which is also where a learnt one starts."""
    with small_job(model.is_small(examples=1000)):
        drawn = model.init(key_for(Purpose.INITIALISE, config.train.seed))
    scales = model.scales(drawn, config.prior.scale or 0.0)
    if config.prior.scale_by_fan_in:
        scales = _over_root_fan_in(scales, drawn)
    gain = config.prior.initial_gain
    means = drawn if gain == 1 else jax.tree.map(lambda leaf: gain * np.asarray(leaf), drawn)
    if config.model.filters == "wavelets":
        first = means["convolutions"][0]
        first["kernel"] = wavelet_kernel(first["kernel"].shape)
    return Gaussian(means, scales)


def _over_root_fan_in(scales: Params, means: Params) -> Params:
    """Each layer's scales, divided by the root of the number of inputs to one of its units."""
    if "kernel" not in means:
        return {name: _over_root_fan_in(scales[name], part) for name, part in means.items()}
    root = math.sqrt(math.prod(means["kernel"].shape[:-1]))
    return {name: scale / root for name, scale in scales.items()}


def drop_inputs(x: jax.Array, key: jax.Array, rate: float) -> jax.Array:
    # On a CPU our normals are twice as quick as JAX's coin flips.
    return x * (normal(key, x.shape) > NormalDist().inv_cdf(rate)) / (1 - rate) if rate else x


def prior_optimiser(settings: PriorConfig, rate: optax.Schedule) -> optax.GradientTransformation:
    decay = settings.weight_decay
    if settings.optimiser == "adamw":
        return optax.adamw(rate, weight_decay=decay)
    if settings.optimiser == "sgd":
        return optax.chain(optax.add_decayed_weights(decay), optax.sgd(rate, settings.momentum))
    return optax.contrib.muon(
        rate,
        weight_decay=decay,
        muon_weight_dimension_numbers=_kernels,
        consistent_rms=_ADAMS_STEP,
    )


def _kernels(params: Params) -> Any:
    """Marks the kernels, which Muon takes as matrices of inputs × outputs. Adam takes the rest."""

    def axes(leaf: jax.Array) -> Any:
        if leaf.ndim < 2 or min(leaf.size // leaf.shape[-1], leaf.shape[-1]) < _NARROWEST:
            return None
        return optax.contrib.MuonDimensionNumbers(tuple(range(leaf.ndim - 1)), leaf.ndim - 1)

    return jax.tree.map(axes, params)
