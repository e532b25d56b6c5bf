"""Random changes to a batch of the prior's examples, which keep the prior from overfitting."""

import jax
import jax.numpy as jnp


def shift_images(x: jax.Array, key: jax.Array, probability: float) -> jax.Array:
    """Moves each image, with this probability, by up to one pixel each way. Edges are repeated."""
    if x.ndim not in (3, 4) or not probability:
        return x
    choice_key, offset_key = jax.random.split(key)
    chosen = jax.random.bernoulli(choice_key, probability, (len(x), 1))
    corners = jnp.where(chosen, jax.random.randint(offset_key, (len(x), 2), 0, 3), 1)
    images = x.reshape(*x.shape[:3], -1)
    padded = jnp.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], mode="edge")

    def crop(image: jax.Array, corner: jax.Array) -> jax.Array:
        return jax.lax.dynamic_slice(image, (corner[0], corner[1], 0), images.shape[1:])

    return jax.vmap(crop)(padded, corners).reshape(x.shape)


def mix_pairs(x: jax.Array, key: jax.Array, strength: float) -> tuple[jax.Array, jax.Array]:
    """Blends each example with its opposite in the batch, and returns the opposite's share too.

    Zhang et al., "mixup: Beyond Empirical Risk Minimization". The share is u^(1/strength)/2
    for a uniform u: like their Beta law folded at ½, and far cheaper to draw.
    """
    if not strength:
        return x, jnp.zeros(len(x), x.dtype)
    share = jax.random.uniform(key, (len(x),), x.dtype) ** (1 / strength) / 2
    return x + share.reshape(-1, *[1] * (x.ndim - 1)) * (x[::-1] - x), share


def drop_inputs(x: jax.Array, key: jax.Array, rate: float) -> jax.Array:
    return x * jax.random.bernoulli(key, 1 - rate, x.shape) / (1 - rate)
