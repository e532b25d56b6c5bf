import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import ndimage

from esbounds.training.augmentation import mix_pairs, shift_images

KEY = jax.random.key(0)


@pytest.mark.parametrize("shape", [(4, 5), (4, 5, 2)])
def test_images_move_by_one_pixel_at_most(shape):
    image = np.random.default_rng(0).normal(size=shape).astype("f4")
    moves = [(i, j, 0)[: len(shape)] for i in (0, -1, 1) for j in (0, -1, 1)]
    shifted = np.asarray(shift_images(jnp.stack([image] * 900), KEY, 0.45))
    counts = [
        sum(np.array_equal(found, expected) for found in shifted)
        for expected in (ndimage.shift(image, move, order=0, mode="nearest") for move in moves)
    ]
    assert sum(counts) == 900
    assert counts == pytest.approx([540, *[45] * 8], rel=0.1, abs=25)


def test_a_mixed_example_is_its_labels_blend():
    x, share = mix_pairs(jnp.eye(6), KEY, 1.0)
    np.testing.assert_allclose(np.diag(x), 1 - share, rtol=1e-6)
    np.testing.assert_allclose(np.diag(x[:, ::-1]), share, rtol=1e-6)
    assert 0 < share.min() <= share.max() <= 0.5
