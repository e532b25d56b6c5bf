"""The linear model, the MLP and the CNN as one ordinary Flax NNX module."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from esbounds.core.head import bound_norm
from esbounds.models.features import FeatureMap
from esbounds.models.warping import views_of

KERNEL_SIDE = 3
_FLOAT32_ROOM = 1 + 1e-5  # by which a rounded norm may pass the radius


class Network(nnx.Module):
    """A fixed feature map, convolutions, dense ReLU layers (each optional), a bound and a head."""

    def __init__(
        self,
        channels: Sequence[int],
        widths: Sequence[int],
        outputs: int,
        *,
        radius: float | None,
        feature_map: FeatureMap | None = None,
        views: tuple[str, ...] = (),
        rngs: nnx.Rngs,
    ) -> None:
        """Builds the layers. `channels` and `widths` each start with their first input's size."""
        self.convolutions = nnx.List(
            [
                nnx.Conv(fan_in, fan_out, (KERNEL_SIDE, KERNEL_SIDE), padding="SAME", rngs=rngs)
                for fan_in, fan_out in itertools.pairwise(channels)
            ]
        )
        self.hidden = nnx.List(
            [nnx.Linear(*sizes, rngs=rngs) for sizes in itertools.pairwise(widths)]
        )
        self.head = nnx.Linear(widths[-1], outputs, rngs=rngs)
        self.radius = radius
        self.feature_map = feature_map
        self.views = views

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.head(self.features(x))

    def features(self, x: jax.Array) -> jax.Array:
        """The head's inputs. A mean over views stays within the bound, which is convex."""
        each = [self._features_of_view(view) for view in views_of(x, self.views)]
        return sum(each[1:], each[0]) / len(each) if self.views else each[0]

    def _features_of_view(self, x: jax.Array) -> jax.Array:
        if self.feature_map:
            x = jax.vmap(self.feature_map)(x)
        for convolution in self.convolutions:
            x = pool_and_rectify(convolution(x if x.ndim == 4 else x[..., None]))
        h = x.reshape(len(x), -1)
        for layer in self.hidden:
            h = jax.nn.relu(layer(h))
        return bounded(h, self.radius)


def pool_and_rectify(images: jax.Array, bias: jax.Array | float = 0.0) -> jax.Array:
    """2×2 max pooling, which drops an odd last row or column, then a bias and ReLU."""
    *batch, height, width, channels = images.shape
    even = images[..., : height // 2 * 2, : width // 2 * 2, :]
    blocks = even.reshape(*batch, height // 2, 2, width // 2, 2, channels)
    return jax.nn.relu(_largest(blocks) + bias)


@jax.custom_jvp
def _largest(blocks: jax.Array) -> jax.Array:
    return blocks.max(axis=(-4, -2))


@_largest.defjvp
def _follow_largest(primals: Any, tangents: Any) -> tuple[jax.Array, jax.Array]:
    """Max pooling's derivative, from a byte for each block. The usual rule is slow on a CPU."""
    corners = _corners(*primals)
    largest = functools.reduce(jnp.maximum, corners)
    which = jnp.full(largest.shape, 3, jnp.int8)
    for corner in (2, 1, 0):
        which = jnp.where(corners[corner] == largest, corner, which)
    chosen = which[..., None, :, None, :] == np.arange(4, dtype=np.int8).reshape(2, 1, 2, 1)
    return largest, jnp.where(chosen, tangents[0], 0).sum(axis=(-4, -2))


def _corners(blocks: jax.Array) -> list[jax.Array]:
    return [blocks[..., row, :, column, :] for row in (0, 1) for column in (0, 1)]


def bounded(h: jax.Array, radius: float | None) -> jax.Array:
    """h, scaled into a ball; or with no radius, clipped to the cube [−1, 1]^d."""
    if radius == math.inf:
        return h
    return jnp.clip(h, -1, 1) if radius is None else bound_norm(h, radius)


def ball_l1_bound(radius: float, width: int) -> float:
    """At least ‖h‖₁ + 1, for any h that `bound_norm` gives."""
    return radius * math.sqrt(width) * _FLOAT32_ROOM + 1
