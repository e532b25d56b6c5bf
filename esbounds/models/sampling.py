"""One example through one layer with Gaussian weights."""

import itertools

import jax
import jax.numpy as jnp

from esbounds.core.gaussian import Gaussian
from esbounds.core.normal import normal
from esbounds.models.network import KERNEL_SIDE, pool_and_rectify


def sample_dense(layer: Gaussian, h: jax.Array, key: jax.Array) -> jax.Array:
    """Samples the output. Each weight is used once, so the units are independent Gaussians."""
    mean, deviation = dense_outputs(layer, h)
    return mean + deviation * normal(key, mean.shape, mean.dtype)


def dense_outputs(layer: Gaussian, h: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each unit's mean and standard deviation."""
    mean = h @ layer.mean["kernel"] + layer.mean["bias"]
    return mean, jnp.sqrt(h**2 @ layer.scale["kernel"] ** 2 + layer.scale["bias"] ** 2)


def sample_convolution(layer: Gaussian, image: jax.Array, key: jax.Array) -> jax.Array:
    """Samples the weights. Every position shares the kernel, so the outputs are correlated."""
    drawn = layer.sample(key)
    kernel = drawn["kernel"].reshape(-1, len(drawn["bias"]))
    # With a kernel per example, a product with patches is much faster than a grouped convolution.
    return pool_and_rectify(_patches(image) @ kernel, drawn["bias"])


def _patches(image: jax.Array) -> jax.Array:
    """Each position's zero-padded neighbourhood, flattened in the kernel's order."""
    (height, width, _), margin = image.shape, KERNEL_SIDE // 2
    padded = jnp.pad(image, [(margin, margin), (margin, margin), (0, 0)])
    offsets = itertools.product(range(KERNEL_SIDE), repeat=2)
    return jnp.concatenate([padded[i : i + height, j : j + width] for i, j in offsets], axis=-1)
