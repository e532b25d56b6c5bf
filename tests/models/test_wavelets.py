"""Wavelet features and filters, and the spectrum that both use."""

import jax
import numpy as np
import pytest
import scipy.fft

from esbounds.common.config.tables import ModelConfig
from esbounds.models.building import build_model
from esbounds.models.features import FeatureMap
from esbounds.models.spectrum import Spectrum
from esbounds.models.tasks import Classification
from esbounds.models.wavelets import morlet, wavelet_kernel

RNG = np.random.default_rng(0)


def test_a_wavelet_has_no_mean_and_answers_to_waves_of_its_own_direction():
    wavelets, wave = morlet(9, 1.6, 1.1, np.arange(4) * np.pi / 4), np.exp(-1.1j * np.arange(9))
    assert np.abs(wavelets.sum(axis=(1, 2))).max() < 1e-12
    for image, direction in (wave[None], 0), (wave[:, None], 2):
        assert np.abs((wavelets * image).sum(axis=(1, 2))).argmax() == direction


def test_the_spectrum_is_scipys_cosine_transform_within_its_reach():
    maps = RNG.normal(size=(2, 5, 7))
    frequencies = np.broadcast_to(np.hypot(*np.indices((5, 7))), maps.shape)
    waves = scipy.fft.dctn(maps, axes=(1, 2), norm="ortho") / np.sqrt(35 * (1 + frequencies / 2))
    spectrum = Spectrum(maps.shape, 3.2)
    np.testing.assert_allclose(spectrum(maps), waves[frequencies <= 3.2], atol=1e-6)
    assert spectrum.bands.tolist() == (frequencies[frequencies <= 3.2] > 2.1).tolist()


@pytest.mark.parametrize(("orientations", "count"), [("even", 8), ("odd", 8), ("pairs", 16)])
def test_the_transform_over_orientations_loses_nothing(orientations, count):
    maps = RNG.normal(size=(count, 1, 1))
    found = Spectrum(maps.shape, 9, orientations)(maps)
    assert np.linalg.norm(found) == pytest.approx(np.linalg.norm(maps), rel=1e-5)


def test_symmetric_features_are_the_same_for_a_mirror_image_and_read_no_other_image():
    x, symmetric = (
        np.float32(RNG.uniform(-1, 1, (3, 19, 45, 3))),
        FeatureMap("symmetric-wavelets", 4),
    )
    features = jax.jit(jax.vmap(symmetric))
    found = np.asarray(features(np.stack([x[0], x[0, :, ::-1], x[0, ::-1]])))
    assert found.shape[1:] == symmetric.output_shape(x.shape[1:])
    np.testing.assert_allclose(found[0], found[1], atol=1e-5)
    assert np.abs(found[0] - found[2]).max() > 0.01
    np.testing.assert_allclose(features(x)[0], found[0], atol=1e-6)
    assert np.isfinite(features(0 * x)).all()


def test_a_cnn_on_wavelets_samples_the_network_that_it_applies():
    kernel = wavelet_kernel((5, 5, 3, 20)).reshape(-1, 20)
    assert len(np.unique(kernel.round(4), axis=1).T) == 20
    config = ModelConfig(name="cnn", channels=[20], kernels=[5], hidden=[], frequencies=2.5)
    model = build_model(config, (9, 8, 3), Classification(3))
    shapes, x, key = model.shapes(), np.float32(RNG.random((2, 9, 8, 3))), jax.random.key(0)
    mean = jax.tree.map(lambda like: np.float32(RNG.normal(size=like.shape)), shapes.mean)
    still = shapes._replace(mean=mean, scale=jax.tree.map(np.zeros_like, mean))
    sampled = jax.jit(model.sample_batch)(still, x, key)
    np.testing.assert_allclose(sampled, jax.jit(model.apply)(mean, x), atol=1e-4)
    assert len(model.bands["head.kernel"]) == len(mean["head"]["kernel"]) == 20 * 8
