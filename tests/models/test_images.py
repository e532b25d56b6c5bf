"""The fixed operations on images: pooling, the spectrum, and setting a figure upright."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import fft

from esbounds.models.features import FeatureMap
from esbounds.models.layers import pool_and_rectify
from esbounds.models.warping import upright

RNG = np.random.default_rng(0)


def test_pooling_has_the_gradient_of_a_maximum_and_counts_a_tie_once():
    images, weights = RNG.normal(size=(3, 5, 6, 2)), RNG.normal(size=(3, 2, 3, 2))

    def plain(x):
        return jax.nn.relu(x[:, :4].reshape(3, 2, 2, 3, 2, 2).max(axis=(2, 4)))

    ours, theirs = (
        jax.jit(jax.grad(lambda x, pool=pool: jnp.sum(weights * pool(x))))
        for pool in (pool_and_rectify, plain)
    )
    np.testing.assert_allclose(ours(images), theirs(images))
    assert ours(np.ones_like(images)).sum() == pytest.approx(weights.sum(), abs=1e-5)


def test_the_spectrum_is_a_cosine_and_hartley_transform_of_the_gradients():
    image = RNG.uniform(size=(12, 9, 2)).astype("f4")
    cells = np.float64(jax.jit(FeatureMap("oriented-gradients", 3))(image)).reshape(4, 3, 12, 2)
    waves = fft.fft(fft.dctn(cells, axes=(0, 1), norm="ortho"), axis=2, norm="ortho")
    expected = 3 * (waves.real - waves.imag).reshape(4, 3, 24) / np.linalg.norm(cells)
    found = jax.jit(FeatureMap("gradient-spectrum", 3))(image)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_slanted_figure_off_the_centre_is_set_upright():
    def blob(row, column, slant):
        y, x = np.indices((28, 28)) - np.reshape([row, column], (2, 1, 1))
        return np.exp(-(y**2) / 18 - (x - slant * y) ** 2 / 10)[..., None].astype("f4")

    images = np.stack([blob(13.5, 13.5, 0), 2 * blob(12, 15, 0.5) - 1, np.zeros((28, 28, 1))])
    straight, slanted, blank = jax.jit(jax.vmap(upright))(images)
    np.testing.assert_allclose((slanted + 1) / 2, straight, atol=0.04)
    assert straight.max() > 0.9 and not blank.any()
