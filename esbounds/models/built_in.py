"""`Network` as a model, with its envelope and its fast sampler."""

import dataclasses
import functools
import itertools
import math
import os
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from esbounds.bounds.envelope import Envelope
from esbounds.common.devices.compiling import program
from esbounds.common.devices.layout import job_layout
from esbounds.core.gaussian import FIXED, Gaussian, Params
from esbounds.models.architecture import Architecture, over_batch
from esbounds.models.features import FeatureMap
from esbounds.models.layers import Convolution, dense_outputs, sample_convolution, sample_dense
from esbounds.models.network import Network, ball_l1_bound, bounded, flattened
from esbounds.models.spectrum import Spectrum
from esbounds.models.tasks import Task

_SMALL_JOB = 1e8  # updates of a weight: a few seconds, even in unoptimised code
_PIXELS_IN_CACHE = 8000 * (os.cpu_count() or 1)


@dataclass(frozen=True)
class BuiltIn(Architecture):
    channels: tuple[int, ...]
    widths: tuple[int, ...]
    task: Task
    radius: float | None  # None for the linear model, and infinite with no bounded head
    feature_map: FeatureMap | None = None
    fixed_body: bool = False  # only the head is stochastic
    views: tuple[str, ...] = ()  # need a fixed body, since each one uses its weights again
    layouts: tuple[Convolution, ...] | None = None  # by default 3×3, padded and pooled
    spectrum: Spectrum | None = None  # of the last convolution's maps
    input_bands: tuple[int, ...] = ()  # of the first dense layer's rows, if they are frequencies
    samples_outputs: bool = True

    @property
    def has_envelope(self) -> bool:
        return self.radius != math.inf

    def is_small(self, examples: float) -> bool:
        sizes = (*self.widths, self.task.outputs)
        weights = sum(inputs * units for inputs, units in itertools.pairwise(sizes))
        # A unit's noise costs as much as five weights' updates, which a batch of 16 shares.
        work = examples * (weights / 16 + 5 * sum(sizes[1:]) + 50)
        return not (self.channels or self.feature_map) and work <= _SMALL_JOB

    @program(static_argnums=[0])
    def init(self, key: jax.Array) -> Params:
        return nnx.to_pure_dict(nnx.state(self.network(key), nnx.Param))

    def scales(self, params: Params, scale: float) -> Params:
        scales = super().scales(params, scale)
        if not self.fixed_body:
            return scales
        return jax.tree.map(lambda _: FIXED, scales) | {"head": scales["head"]}

    @property
    def head_alone(self) -> Architecture | None:
        worth_it = self.fixed_body if self._has_body else self.feature_map or self.views
        if not worth_it:
            return None
        sizes = self.channels, self.widths, self.task, self.radius
        return HeadAlone(*sizes, fixed_body=True, input_bands=self.input_bands)

    @property
    def bands(self) -> dict[str, np.ndarray]:
        if self.fixed_body and self.widths[1:]:  # the kernel that reads them is not stochastic
            return {}
        first = "hidden.0.kernel" if self.widths[1:] else "head.kernel"
        return {first: np.array(self.input_bands)} if self.input_bands else {}

    def kernel_inputs(self, params: Params, x: jax.Array) -> dict[str, jax.Array]:
        found = {}

        def noted(name: str, inputs: jax.Array) -> None:
            found[f"{name}.kernel"] = inputs.reshape(-1, inputs.shape[-1])

        if self.fixed_body:
            noted("head", self.features(params, x))
        else:
            noted("head", nnx.merge(self._graph, params).features_of_view(x, before_layer=noted))
        return found

    def apply(self, params: Params, x: jax.Array) -> jax.Array:
        return nnx.merge(self._graph, params)(x)

    def features(self, params: Params, x: jax.Array) -> jax.Array:
        return nnx.merge(self._graph, params).features(x)

    @property
    def l1_bound(self) -> float:
        if self.radius is None:
            return self.widths[-1] + 1.0
        return ball_l1_bound(self.radius, self.widths[-1])

    def envelope(self, weights: Gaussian) -> Envelope | None:
        if not self.has_envelope:
            return None
        return self._head_envelope(weights, self.radius or math.sqrt(self.widths[-1]))

    def gaussian_outputs(self, weights: Gaussian, x: jax.Array) -> tuple[Any, Any] | None:
        if self._has_body and not self.fixed_body:
            return None
        return dense_outputs(weights.part("head"), self.features(weights.mean, x[None])[0])

    def sample(
        self, weights: Gaussian, x: jax.Array, weight_key: jax.Array, output_key: jax.Array
    ) -> jax.Array:
        return self._through_head(weights, self._front(weights, x, weight_key), output_key)

    def sample_draws(
        self, weights: Gaussian, x: jax.Array, weight_keys: jax.Array, output_keys: jax.Array
    ) -> jax.Array:
        """The outputs of examples × draws.

        A CPU convolves a few draws at a time, so that their patches stay in its cache.
        """
        layout = job_layout()
        if self.fixed_body or not self.channels or layout.size > 1 or layout.platform != "cpu":
            return super().sample_draws(weights, x, weight_keys, output_keys)
        pairs = jnp.repeat(x, weight_keys.shape[1], axis=0), weight_keys.ravel()
        tile = max(1, _PIXELS_IN_CACHE // math.prod(x.shape[1:3]))
        h = jax.lax.map(lambda pair: self._front(weights, *pair), pairs, batch_size=tile)
        outputs = jax.vmap(self._through_head, (None, 0, 0))(weights, h, output_keys.ravel())
        return outputs.reshape(*output_keys.shape, -1)

    def sample_features(self, weights: Gaussian, x: jax.Array, key: jax.Array) -> jax.Array:
        """A batch's sampled features, which are the inputs of the last layer."""

        def one(weights: Gaussian, x: jax.Array, *keys: jax.Array) -> jax.Array:
            return self._through_hidden(weights, self._front(weights, x, keys[0]), keys[1])[0]

        return over_batch(one, weights, x, key)

    def training_pass(
        self, weights: Gaussian, x: jax.Array, key: jax.Array
    ) -> tuple[jax.Array, jax.Array | float]:
        return dataclasses.replace(self, views=()).sample_batch(weights, x, key), 0.0

    def under_dropout(self, params: Params, x: jax.Array, key: jax.Array, rate: float) -> jax.Array:
        """A batch's outputs, with a share of each hidden layer's units or channels dropped."""
        network, rngs = nnx.merge(self._graph, params), nnx.Rngs(dropout=key)

        def drop(h: jax.Array) -> jax.Array:
            places = range(1, h.ndim - 1)
            return nnx.Dropout(rate, broadcast_dims=places, deterministic=False)(h, rngs=rngs)

        return network.head(network.features_of_view(x, drop))

    def _front(self, weights: Gaussian, x: jax.Array, weight_key: jax.Array) -> jax.Array:
        """One example through all that comes before the first layer whose output is sampled."""
        if self.fixed_body:
            return self.features(weights.mean, x[None])[0]
        if self.feature_map:
            x = self.feature_map(x)
        for depth, layout in enumerate(self._layouts):
            layer, key = (
                weights.part("convolutions").part(depth),
                jax.random.fold_in(weight_key, depth),
            )
            x = sample_convolution(layer, layout, jnp.atleast_3d(x), key)
        return flattened(x, self.spectrum)

    def _through_hidden(
        self, weights: Gaussian, h: jax.Array, output_key: jax.Array
    ) -> tuple[jax.Array, jax.Array]:
        """The head's input, and the key that is left for it."""
        *hidden_keys, head_key = jax.random.split(output_key, len(self.widths))
        if self.fixed_body:
            return h, head_key
        for depth, key in enumerate(hidden_keys):
            h = jax.nn.relu(sample_dense(weights.part("hidden").part(depth), h, key))
        return bounded(h, self.radius), head_key

    def _through_head(self, weights: Gaussian, h: jax.Array, output_key: jax.Array) -> jax.Array:
        return sample_dense(weights.part("head"), *self._through_hidden(weights, h, output_key))

    def network(self, key: jax.Array) -> Network:
        return Network(
            self.channels,
            self.widths,
            self.task.outputs,
            layouts=self._layouts,
            radius=self.radius,
            feature_map=self.feature_map,
            spectrum=self.spectrum,
            views=self.views,
            rngs=nnx.Rngs(key),
        )

    @property
    def _layouts(self) -> tuple[Convolution, ...]:
        return self.layouts or (Convolution(),) * len(self.channels[1:])

    @property
    def _has_body(self) -> bool:
        """Whether any layer before the head has weights."""
        return bool(self.channels or self.widths[1:])

    @functools.cached_property
    def _graph(self) -> nnx.GraphDef[Network]:
        return nnx.graphdef(nnx.eval_shape(lambda: self.network(jax.random.key(0))))


class HeadAlone(BuiltIn):
    """A model's last layer, as a model of its features. It takes the whole model's weights."""

    @property
    def head_alone(self) -> None:
        return None

    def apply(self, params: Params, x: jax.Array) -> jax.Array:
        return x @ params["head"]["kernel"] + params["head"]["bias"]

    def features(self, params: Params, x: jax.Array) -> jax.Array:
        return x
