import jax
import numpy as np
import pytest
from flax import linen

from esbounds import Gaussian
from esbounds.common.devices.programs import convolutions_in
from esbounds.core.convolution import convolve_by_patches
from esbounds.core.measure.own_loss import LossModel


@pytest.mark.parametrize(
    ("images", "kernel", "axes", "more"),
    [
        ((2, 7, 6, 3), (3, 2, 3, 4), ("NHWC", "HWIO", "NHWC"), {}),
        ((2, 4, 9, 8), (6, 2, 3, 3), ("NCHW", "OIHW", "HNCW"), {"feature_group_count": 2}),
        ((1, 9, 2), (3, 2, 5), ("NWC", "WIO", "NWC"), {"rhs_dilation": (2,)}),
        ((1, 5, 5, 2), (3, 3, 2, 2), ("NHWC", "HWIO", "NHWC"), {"lhs_dilation": (2, 3)}),
        ((1, 300, 1), (200, 1, 2), ("NWC", "WIO", "NWC"), {}),
    ],
)
@pytest.mark.parametrize(("stride", "edges"), [(1, (1, 1)), (2, (0, 2))])
def test_it_is_jaxs_own_convolution(images, kernel, axes, more, stride, edges):
    rng, rank = np.random.default_rng(0), len(images) - 2
    x, w = (jax.numpy.asarray(rng.normal(size=shape)) for shape in (images, kernel))

    def theirs(x, w):
        sizes = [stride] * rank, [edges] * rank
        return jax.lax.conv_general_dilated(x, w, *sizes, dimension_numbers=axes, **more)

    (step,) = jax.make_jaxpr(theirs)(x, w).eqns
    ours = jax.jit(lambda x, w: convolve_by_patches(x, w, **step.params))(x, w)
    np.testing.assert_allclose(ours, theirs(x, w), atol=1e-4)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_a_users_cnn_has_no_group_for_each_example(dtype):
    layers = [linen.Conv(4, (3, 3), dtype=dtype), linen.relu, linen.Conv(2, (3, 3), dtype=dtype)]
    network, x = linen.Sequential(layers), np.ones((5, 6, 6, 1), "f4")
    prior = Gaussian(network.init(jax.random.key(0), x), 0.1).per_array()
    model = LossModel.of(lambda params, x: network.apply(params, x).mean(axis=(1, 2, 3)), prior)
    keys = jax.random.split(jax.random.key(0), (5, 3))
    program = jax.make_jaxpr(model.sample_draws)(model.weights(prior), x, keys, keys)
    assert not list(convolutions_in(program))
