import jax
import numpy as np
import pytest

from esbounds.core.normal import normal


@pytest.mark.parametrize("shape", [(), (0,), (7,), (3, 5, 2), (301, 701)])
@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_the_numbers_are_jaxs_own(shape, generator):
    keys = jax.random.split(jax.random.key(5, impl=generator), 2)
    np.testing.assert_array_equal(normal(keys[0], shape), jax.random.normal(keys[0], shape))
    ours, theirs = (jax.vmap(f, (0, None))(keys, shape) for f in (normal, jax.random.normal))
    np.testing.assert_array_equal(ours, theirs)
