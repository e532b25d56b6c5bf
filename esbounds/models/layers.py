"""The built-in layers, and one example's way through them under Gaussian weights."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.core.convolution import patches
from esbounds.core.gaussian import Gaussian
from esbounds.core.normal import normal
from esbounds.core.rotation import is_rotated


class Convolution(NamedTuple):
    side: int = 3  # of its square kernel
    stride: int = 1
    margin: int = 1  # of zeros around its input
    pooled: bool = True

    def places(self, length: int) -> int:
        """How often the kernel fits along a side of this length."""
        return max(0, (length + 2 * self.margin - self.side) // self.stride + 1)

    def output_length(self, length: int) -> int:
        return self.places(length) // 2 if self.pooled else self.places(length)

    def activate(self, images: jax.Array, bias: jax.Array | float = 0.0) -> jax.Array:
        return pool_and_rectify(images, bias) if self.pooled else jax.nn.relu(images + bias)

    def patches(self, image: jax.Array) -> jax.Array:
        """What the kernel covers at each place, flattened in the kernel's order."""
        padded = jnp.pad(image, [(self.margin, self.margin), (self.margin, self.margin), (0, 0)])
        return patches(padded[None], (self.side,) * 2, (self.stride,) * 2, (1, 1))[0]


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


def sample_dense(layer: Gaussian, h: jax.Array, key: jax.Array) -> jax.Array:
    """Samples the output. Each weight is used once, so the units are independent Gaussians."""
    mean, deviation = dense_outputs(layer, h)
    return mean + deviation * normal(key, mean.shape, mean.dtype)


def dense_outputs(layer: Gaussian, h: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each unit's mean and standard deviation."""
    mean = h @ layer.mean["kernel"] + layer.mean["bias"]
    scale = layer.scale["kernel"]
    if is_rotated(scale):
        variances = scale.output_variances(h)
    elif jnp.ndim(scale):
        variances = h**2 @ scale**2
    else:  # one scale for the whole kernel needs no product
        variances = jnp.broadcast_to(scale**2 * jnp.sum(h**2, axis=-1, keepdims=True), mean.shape)
    return mean, jnp.sqrt(variances + layer.scale["bias"] ** 2)


def sample_convolution(
    layer: Gaussian, layout: Convolution, image: jax.Array, key: jax.Array
) -> jax.Array:
    """Samples the weights. Every position shares the kernel, so the outputs are correlated."""
    drawn = layer.sample(key)
    kernel = drawn["kernel"].reshape(-1, len(drawn["bias"]))
    # With a kernel per example, a product with patches is much faster than a grouped convolution.
    return layout.activate(layout.patches(image) @ kernel, drawn["bias"])
