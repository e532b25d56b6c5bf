"""`Model`: what measuring needs of a function of random weights."""

import dataclasses
import math
from abc import ABC, abstractmethod
from typing import Any, Self

import jax
import numpy as np

from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.rotation import is_rotated

_LEAST_NOISE = 2.0**-20  # of a sum's size: 16 times float32's rounding
_LEAST_RATIO = 1e-12  # between an array's scales, so that none vanishes when they are squared


class Model(ABC):
    """A function from weights and inputs to outputs, with any exact and faster way to sample it.

    An input is any tree of arrays. A model is hashable, since it keys compiled programs.
    """

    samples_outputs: bool = True  # else every weight is drawn

    def sampling(self, *distributions: Gaussian) -> Self:
        """This model, drawing real weights if float32 could swallow the noise of sampled outputs.

        Sampling rounds a layer's mean and then adds noise. A real draw rounds with its noise in.
        The two agree only where that noise is far above the rounding.
        """
        arrays = (array for weights in distributions for array in weights.arrays())
        if all(_outweighs_rounding(mean, scale) for _, mean, scale in arrays):
            return self
        return dataclasses.replace(self, samples_outputs=False)  # type: ignore[type-var]

    @abstractmethod
    def apply(self, params: Params, x: Any) -> jax.Array:
        """The outputs of a batch."""

    def draw(self, weights: Gaussian, key: jax.Array) -> Params:
        """One draw of real weights."""
        return weights.sample(key)

    def normals_per_draw(self, weights: Gaussian, x: Any) -> int:
        """How many normal numbers `sample_draws` takes for one example, where that can be many."""
        return 0

    def gaussian_outputs(self, weights: Gaussian, x: Any) -> tuple[Any, Any] | None:
        """One example's means and standard deviations, if its outputs are independent normals."""
        return None

    def sample(
        self, weights: Gaussian, x: Any, weight_key: jax.Array, output_key: jax.Array
    ) -> jax.Array:
        """The outputs of one example under one draw of the weights.

        An override may sample a layer's output, from `output_key`, where the distribution is
        the same. Training shares `weight_key` across a batch; certification shares neither key.
        """
        return self.apply(self.draw(weights, weight_key), as_batch(x))[0]

    def sample_draws(
        self, weights: Gaussian, x: Any, weight_keys: jax.Array, output_keys: jax.Array
    ) -> jax.Array:
        """The outputs of examples × draws, each with its own pair of keys."""
        # x is not mapped over draws, so an MLP's first products are computed once for all of them.
        over_draws = jax.vmap(self.sample, in_axes=(None, None, 0, 0))
        return jax.vmap(over_draws, in_axes=(None, 0, 0, 0))(weights, x, weight_keys, output_keys)

    def real_draws(self, weights: Gaussian, x: Any, keys: jax.Array) -> jax.Array:
        """The outputs of examples × draws, with every weight drawn and no output sampled."""

        def one(x: Any, key: jax.Array) -> jax.Array:
            return self.apply(self.draw(weights, key), as_batch(x))[0]

        return jax.vmap(jax.vmap(one, in_axes=(None, 0)))(x, keys)


def as_batch(example: Any) -> Any:
    """A batch of this one example."""
    return jax.tree.map(lambda leaf: leaf[None], example)


def _outweighs_rounding(mean: Any, scale: Any) -> bool:
    """Whether, at any input x, the noise of a sum Σxw over this array is far above its rounding.

    With d terms, the sum is at most √d·‖xμ‖ and its noise is ‖xσ‖.
    """
    if is_rotated(scale):  # the input's own rotation rounds too, by a share of the widest noise
        least, most = scale.extremes()
        columns = np.linalg.norm(np.reshape(mean, scale.scale.shape), axis=0)
        is_squared_safely = all(1e-15 < np.abs(a).max() < 1e15 for a in (scale.basis, scale.scale))
        return is_squared_safely and least >= _LEAST_NOISE * max(columns.max(), most)
    mean, scale = np.asarray(mean), np.asarray(scale)
    if not scale.any():  # it is never sampled
        return True
    terms = mean.size // min(mean.shape, default=1)
    is_wide = scale >= _LEAST_NOISE * math.sqrt(terms) * np.abs(mean)
    return bool(is_wide.all() and scale.min() >= _LEAST_RATIO * scale.max())
