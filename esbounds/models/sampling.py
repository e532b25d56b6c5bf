"""One example through one layer with Gaussian weights."""

import jax
import jax.numpy as jnp

from esbounds.models.network import pool_and_rectify
from esbounds.posterior import Gaussian


def sample_dense(layer: Gaussian, h: jax.Array, key: jax.Array) -> jax.Array:
    """Samples the output. Each weight is used once, so the units are independent Gaussians."""
    mean = h @ layer.mean["kernel"] + layer.mean["bias"]
    variance = h**2 @ layer.scale["kernel"] ** 2 + layer.scale["bias"] ** 2
    return mean + jnp.sqrt(variance) * jax.random.normal(key, mean.shape, mean.dtype)


def sample_convolution(layer: Gaussian, image: jax.Array, key: jax.Array) -> jax.Array:
    """Samples the weights. Every position shares the kernel, so the outputs are correlated."""
    drawn = layer.sample(key)
    convolved = jax.lax.conv_general_dilated(
        image[None], drawn["kernel"], (1, 1), "SAME", dimension_numbers=("NHWC", "HWIO", "NHWC")
    )
    return pool_and_rectify(convolved[0] + drawn["bias"])
