"""`Network` as a model, with its envelope and its fast sampler."""

import functools
import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from flax import nnx

from esbounds.bounds.envelope import Envelope, Head
from esbounds.config import ModelConfig
from esbounds.errors import InputError
from esbounds.models.model import Model
from esbounds.models.network import Network, bound_norm
from esbounds.models.sampling import sample_convolution, sample_dense
from esbounds.posterior import Gaussian, Params
from esbounds.tasks import Task

# The envelope compares every pair of classes on every feature, at each training step.
_MOST_ENVELOPE_TERMS = 50_000_000


@dataclass(frozen=True)
class BuiltIn(Model):
    channels: tuple[int, ...]
    widths: tuple[int, ...]
    task: Task
    radius: float

    def init(self, key: jax.Array) -> Params:
        return nnx.to_pure_dict(nnx.state(self._network(key), nnx.Param))

    def apply(self, params: Params, x: jax.Array) -> jax.Array:
        return nnx.merge(self._graph, params)(x)

    def envelope(self, weights: Gaussian) -> Envelope:
        mean, scale = weights.part("head")
        return self.task.envelope(
            Head(mean["kernel"], scale["kernel"], mean["bias"], scale["bias"], self.radius)
        )

    def sample(
        self, weights: Gaussian, x: jax.Array, weight_key: jax.Array, output_key: jax.Array
    ) -> jax.Array:
        for depth in range(len(self.channels) - 1):
            layer = weights.part("convolutions").part(depth)
            x = sample_convolution(layer, jnp.atleast_3d(x), jax.random.fold_in(weight_key, depth))
        h = x.reshape(-1)
        *hidden_keys, head_key = jax.random.split(output_key, len(self.widths))
        for depth, key in enumerate(hidden_keys):
            h = jax.nn.relu(sample_dense(weights.part("hidden").part(depth), h, key))
        return sample_dense(weights.part("head"), bound_norm(h, self.radius), head_key)

    def _network(self, key: jax.Array) -> Network:
        return Network(
            self.channels, self.widths, self.task.outputs, radius=self.radius, rngs=nnx.Rngs(key)
        )

    @functools.cached_property
    def _graph(self) -> nnx.GraphDef[Network]:
        return nnx.graphdef(nnx.eval_shape(lambda: self._network(jax.random.key(0))))


def build_model(config: ModelConfig, input_shape: tuple[int, ...], task: Task) -> Model:
    channels, features = _FRONT_ENDS[config.name](config, input_shape)
    widths = (features, *(config.hidden or ()))
    if math.comb(task.outputs, 2) * widths[-1] > _MOST_ENVELOPE_TERMS:
        raise InputError(
            f"{task.outputs} classes on {widths[-1]} features is too many for the envelope "
            f"(pairs of classes × features ≤ {_MOST_ENVELOPE_TERMS:,}); "
            "narrow the last of model.hidden"
        )
    return BuiltIn(channels, widths, task, config.radius)


def _flat(config: ModelConfig, shape: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    return (), math.prod(shape)


def _convolutional(config: ModelConfig, shape: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    shrink = 2 ** len(config.channels)
    if len(shape) not in (2, 3) or min(shape[:2]) < shrink:
        raise InputError(
            f"this cnn needs images of height × width (× channels), at least {shrink} × {shrink}, "
            f"but an example has shape {shape}; reshape x, or use --model mlp"
        )
    height, width, depth = (*shape, 1)[:3]
    return (depth, *config.channels), (height // shrink) * (width // shrink) * config.channels[-1]


# Each gives the convolutions' channels and the number of features that the dense layers get.
_FRONT_ENDS = {"mlp": _flat, "cnn": _convolutional}
