import re

import jax
import numpy as np
import pytest
from scipy import special

from esbounds.common.devices.programs import in_full_accuracy
from esbounds.core.normal import _erf_inv, normal


@pytest.mark.parametrize("shape", [(), (0,), (7,), (3, 5, 2), (301, 701)])
@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_the_numbers_are_jaxs_own(shape, generator):
    keys = jax.random.split(jax.random.key(5, impl=generator), 2)
    np.testing.assert_array_equal(normal(keys[0], shape), jax.random.normal(keys[0], shape))
    ours, theirs = (jax.vmap(f, (0, None))(keys, shape) for f in (normal, jax.random.normal))
    np.testing.assert_array_equal(ours, theirs)


def test_a_tpus_form_is_accurate_at_every_uniform_number():
    uniform = np.arange(2**23) * 2.0**-22 - 1 + 2.0**-24
    found = jax.jit(_erf_inv)(np.float32(uniform))
    assert np.sqrt(2) * np.abs(found - special.erfinv(uniform)).max() < 2e-6


@pytest.mark.parametrize("size", [7, 2**16])
@pytest.mark.parametrize("generator", ["threefry2x32", "rbg"])
def test_a_tpu_is_asked_for_an_accurate_logarithm(size, generator):
    program = jax.jit(lambda key: in_full_accuracy(lambda: normal(key, (size,))))
    traced = program.trace(jax.random.key(0, impl=generator))
    text = traced.lower(lowering_platforms=("tpu",)).as_text()
    assert "erf_inv" not in text
    assert re.search(r"stablehlo\.log .*HIGHEST", text)
