import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from esbounds.training.networks.augmentation import (
    mirror_images,
    mix_pairs,
    shift_images,
    warp_images,
)

KEY = jax.random.key(0)


@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 2)])
def test_images_move_by_one_pixel_at_most(shape):
    image = np.random.default_rng(0).normal(size=shape).astype("f4")
    moves = [(i, j, 0)[: len(shape)] for i in (0, -1, 1) for j in (0, -1, 1)]
    shifted = np.asarray(
        jax.jit(shift_images, static_argnums=2)(np.stack([image] * 900), KEY, 0.45)
    )
    counts = [
        sum(np.array_equal(found, expected) for found in shifted)
        for expected in (ndimage.shift(image, move, order=0, mode="nearest") for move in moves)
    ]
    assert sum(counts) == 900
    assert counts == pytest.approx([540, *[45] * 8], rel=0.1, abs=25)


def test_half_of_the_images_are_mirrored():
    image = np.arange(6.0).reshape(2, 3)
    found = np.asarray(jax.jit(mirror_images)(np.stack([image] * 1000), KEY))
    same, mirrored = ((found == view).all(axis=(1, 2)).sum() for view in (image, image[:, ::-1]))
    assert same + mirrored == 1000 and same == pytest.approx(500, abs=60)


def test_a_warp_moves_pixels_smoothly_by_the_stated_amount():
    places = np.moveaxis(np.indices((21, 41), "f4"), 0, 2)  # so each pixel says where it was
    warp = jax.jit(warp_images)
    moves = np.asarray(warp(np.stack([places] * 1000), KEY, 0.5)) - places
    # The centre is a knot of the fine grid, and gets a quarter of each corner's move.
    assert moves[:, 10, 20].std(axis=0) == pytest.approx(0.5 * np.hypot(1, 1.5 / 2), rel=0.08)
    assert np.corrcoef(moves[:, 10, 20, 0], moves[:, 10, 21, 0])[0, 1] > 0.95


def test_a_mixed_example_is_its_labels_blend():
    x, share = mix_pairs(jnp.eye(6), KEY, 1.0)
    np.testing.assert_allclose(np.diag(x), 1 - share, rtol=1e-6)
    np.testing.assert_allclose(np.diag(x[:, ::-1]), share, rtol=1e-6)
    assert 0 < share.min() <= share.max() <= 0.5
