"""One example through one layer with Gaussian weights."""

import jax
import jax.numpy as jnp

from esbounds.core.gaussian import Gaussian
from esbounds.core.normal import normal
from esbounds.models.convolution import Convolution


def sample_dense(layer: Gaussian, h: jax.Array, key: jax.Array) -> jax.Array:
    """Samples the output. Each weight is used once, so the units are independent Gaussians."""
    mean, deviation = dense_outputs(layer, h)
    return mean + deviation * normal(key, mean.shape, mean.dtype)


def dense_outputs(layer: Gaussian, h: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each unit's mean and standard deviation."""
    mean = h @ layer.mean["kernel"] + layer.mean["bias"]
    return mean, jnp.sqrt(h**2 @ layer.scale["kernel"] ** 2 + layer.scale["bias"] ** 2)


def sample_convolution(
    layer: Gaussian, layout: Convolution, image: jax.Array, key: jax.Array
) -> jax.Array:
    """Samples the weights. Every position shares the kernel, so the outputs are correlated."""
    drawn = layer.sample(key)
    kernel = drawn["kernel"].reshape(-1, len(drawn["bias"]))
    # With a kernel per example, a product with patches is much faster than a grouped convolution.
    return layout.activate(layout.patches(image) @ kernel, drawn["bias"])
