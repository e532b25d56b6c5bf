"""Random changes to a batch of the prior's examples, which keep the prior from overfitting."""

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.common.config.tables import PriorConfig
from esbounds.models.warping import read_at

# Knots on a side, and how far they move: the corners bend the whole, and the others its parts.
_WARP_GRIDS = ((2, 1.5), (5, 1.0))


def move_images(x: jax.Array, key: jax.Array, settings: PriorConfig) -> jax.Array:
    x = shift_images(x, key, settings.shift_probability, settings.shift_pixels)
    if settings.mirror:
        x = mirror_images(x, jax.random.fold_in(key, 2))
    return warp_images(x, jax.random.fold_in(key, 3), settings.warp) if settings.warp else x


def mirror_images(x: jax.Array, key: jax.Array) -> jax.Array:
    """Swaps left and right in half of them."""
    chosen = jax.random.bernoulli(key, 0.5, (len(x), *[1] * (x.ndim - 1)))
    return jnp.where(chosen, x[:, :, ::-1], x)


def warp_images(x: jax.Array, key: jax.Array, pixels: float) -> jax.Array:
    """Bends each image smoothly, by moving the knots of coarse grids about so many pixels.

    After Simard, Steinkraus and Platt, "Best Practices for Convolutional Neural Networks Applied to
    Visual Document Analysis".
    """
    sides = x.shape[1:3]
    places = jnp.indices(sides, jnp.float32)[:, None]
    for (knots, reach), own in zip(_WARP_GRIDS, jax.random.split(key), strict=True):
        moves = pixels * reach * jax.random.normal(own, (2, len(x), knots, knots))
        places += _between(sides[0], knots) @ moves @ _between(sides[1], knots).T
    return jax.vmap(read_at)(x.reshape(*x.shape[:3], -1), *places).reshape(x.shape)


def _between(side: int, knots: int) -> np.ndarray:
    """Pixels × knots: the weights of linear interpolation."""
    distances = np.linspace(0, knots - 1, side)[:, None] - np.arange(knots)
    return np.maximum(0, 1 - np.abs(distances)).astype("f4")


def shift_images(x: jax.Array, key: jax.Array, probability: float, pixels: int = 1) -> jax.Array:
    """Moves each image, with this probability, by up to so many pixels. Edges are repeated."""
    if x.ndim not in (3, 4) or not probability:
        return x
    choice_key, offset_key = jax.random.split(key)
    chosen = jax.random.bernoulli(choice_key, probability, (len(x), 1))
    corners = jnp.where(
        chosen, jax.random.randint(offset_key, (len(x), 2), 0, 2 * pixels + 1), pixels
    )
    images = x.reshape(*x.shape[:3], -1)
    padded = jnp.pad(images, [(0, 0), (pixels, pixels), (pixels, pixels), (0, 0)], mode="edge")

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
