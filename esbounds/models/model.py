"""What training and certification need of a model."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.envelope import Envelope
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.head import head_of
from esbounds.tasks import Task

_LEAST_NOISE = 2.0**-20  # of a sum's size: 16 times float32's rounding
_LEAST_RATIO = 1e-12  # between an array's scales, so that none vanishes when they are squared


class Model(ABC):
    """A network, as functions of its parameters. It is hashable, to key compiled programs."""

    task: Task
    samples_outputs: bool = True  # else every weight is drawn

    def sampling(self, *distributions: Gaussian) -> "Model":
        """This model, drawing real weights if float32 could swallow the noise of sampled outputs.

        Sampling rounds a layer's mean and then adds noise. A real draw rounds with its noise in.
        The two agree only where that noise is far above the rounding.
        """
        arrays = (zip(*map(jax.tree.leaves, weights), strict=True) for weights in distributions)
        if all(_outweighs_rounding(*pair) for pairs in arrays for pair in pairs):
            return self
        return dataclasses.replace(self, samples_outputs=False)  # type: ignore[type-var]

    @property
    def has_envelope(self) -> bool:
        """Whether it ends in a Gaussian `head` on bounded features, as margin bounds need too."""
        return True

    @abstractmethod
    def init(self, key: jax.Array) -> Params: ...

    def scales(self, params: Params, scale: float) -> Params:
        """A prior's scales. An array that is not stochastic gets one 0, whatever its shape."""
        return jax.tree.map(lambda leaf: jnp.full_like(leaf, np.float32(scale)), params)

    def shapes(self) -> Gaussian:
        """Weights that have only shapes and types."""
        means = jax.eval_shape(self.init, jax.random.key(0))
        return Gaussian(means, jax.eval_shape(lambda like: self.scales(like, 1.0), means))

    @property
    def statistics(self) -> Params | None:
        """For each array, whether it is a batch statistic. None if there are none."""
        return None

    @property
    def head_alone(self) -> "Model | None":
        """The same model from `features` on, if they are fixed and worth computing only once."""
        return None

    @abstractmethod
    def apply(self, params: Params, x: jax.Array) -> jax.Array:
        """The outputs of a batch."""

    @abstractmethod
    def features(self, params: Params, x: jax.Array) -> jax.Array:
        """The inputs h of the last layer, which is `params["head"]`, for a batch."""

    @property
    @abstractmethod
    def l1_bound(self) -> float:
        """B ≥ ‖h‖₁ + 1, at every possible input."""

    @abstractmethod
    def envelope(self, weights: Gaussian) -> Envelope | None:
        """The tail of the task's unbounded loss, at every possible input."""

    def draw(self, weights: Gaussian, key: jax.Array) -> Params:
        """One draw of real weights."""
        return weights.sample(key)

    def normals_per_draw(self, input_shape: tuple[int, ...]) -> int:
        """How many normal numbers `sample_draws` takes for one example, where that can be many."""
        return 0

    def gaussian_outputs(self, weights: Gaussian, x: jax.Array) -> tuple[Any, Any] | None:
        """One example's means and standard deviations, if its outputs are independent normals."""
        return None

    def sample(
        self, weights: Gaussian, x: jax.Array, weight_key: jax.Array, output_key: jax.Array
    ) -> jax.Array:
        """The outputs of one example under one draw of the weights.

        An override may sample a layer's output, from `output_key`, where the distribution is
        the same. Training shares `weight_key` across a batch; certification shares neither key.
        """
        return self.apply(self.draw(weights, weight_key), x[None])[0]

    def sample_draws(
        self, weights: Gaussian, x: jax.Array, weight_keys: jax.Array, output_keys: jax.Array
    ) -> jax.Array:
        """`sample`, for keys of examples × draws."""
        # x is not mapped over draws, so an MLP's first products are computed once for all of them.
        over_draws = jax.vmap(self.sample, in_axes=(None, None, 0, 0))
        return jax.vmap(over_draws, in_axes=(None, 0, 0, 0))(weights, x, weight_keys, output_keys)

    def real_draws(self, weights: Gaussian, x: jax.Array, keys: jax.Array) -> jax.Array:
        """As `sample_draws`, but no layer has its output sampled."""

        def one(x: jax.Array, key: jax.Array) -> jax.Array:
            return self.apply(self.draw(weights, key), x[None])[0]

        return jax.vmap(jax.vmap(one, in_axes=(None, 0)))(x, keys)

    def sample_batch(self, weights: Gaussian, x: jax.Array, key: jax.Array) -> jax.Array:
        """A batch's sampled outputs, for training. Its examples may share a draw of a kernel."""
        return over_batch(self.sample, weights, x, key)

    def training_pass(
        self, weights: Gaussian, x: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array | float]:
        """A batch's outputs in training mode, and a pull. Only for the prior: it may mix examples.

        The pull's gradient is each batch statistic less its new value.
        """
        return self.sample_batch(weights, x, key), 0.0

    def _head_envelope(self, weights: Gaussian, radius: float) -> Envelope:
        return self.task.envelope(head_of(weights, radius))


def _outweighs_rounding(mean: Any, scale: Any) -> bool:
    """Whether, at any input x, the noise of a sum Σxw over this array is far above its rounding.

    With d terms, the sum is at most √d·‖xμ‖ and its noise is ‖xσ‖.
    """
    mean, scale = np.asarray(mean), np.asarray(scale)
    if not scale.any():  # it is never sampled
        return True
    terms = mean.size // min(mean.shape, default=1)
    is_wide = scale >= _LEAST_NOISE * math.sqrt(terms) * np.abs(mean)
    return bool(is_wide.all() and scale.min() >= _LEAST_RATIO * scale.max())


def over_batch(sample: Callable[..., Any], weights: Gaussian, x: jax.Array, key: jax.Array) -> Any:
    """Maps a function like `Model.sample` over a batch that shares one key for its weights."""
    weight_key, output_key = jax.random.split(key)
    each = jax.vmap(sample, in_axes=(None, 0, None, 0))
    return each(weights, x, weight_key, jax.random.split(output_key, len(x)))
