import itertools
import tracemalloc

import jax
import jax.numpy as jnp
import numpy as np
import oracle
import pytest
from support import random_gaussian

from esbounds.bounds.envelope import CrossEntropyEnvelope, Head
from esbounds.models.built_in import BuiltIn
from esbounds.models.network import bound_norm
from esbounds.models.tasks import Classification

MODEL = BuiltIn(channels=(), widths=(4,), task=Classification(3), radius=2.0)


@pytest.mark.parametrize("clip", [0.5, 7.3, 7.4, 9, 14, 21])
def test_tails_agree_with_quadrature(clip):
    for power, value in enumerate(CrossEntropyEnvelope(10, 5.0, 0.5).tails(clip), start=1):
        truth = oracle.tail(power, clip, 10, 5.0, 0.5)
        assert truth <= value <= truth * (1 + 1e-7)


def test_tails_stay_positive_where_float64_underflows():
    assert all(0 < tail < 1e-190 for tail in CrossEntropyEnvelope(10, 5.0, 0.01).tails(500))


def test_the_envelope_is_its_definition():
    weights = random_gaussian(MODEL, 0, 0.5).in_float64()
    (mu, beta), (sigma, sigma_b) = ((p["head"]["kernel"].T, p["head"]["bias"]) for p in weights)
    pairs = list(itertools.permutations(range(3), 2))
    gap = max(2 * np.linalg.norm(mu[j] - mu[k]) + abs(beta[j] - beta[k]) for j, k in pairs)
    variance = max(
        4 * max(sigma[j] ** 2 + sigma[k] ** 2) + sigma_b[j] ** 2 + sigma_b[k] ** 2 for j, k in pairs
    )
    assert tuple(MODEL.envelope(weights)) == pytest.approx((3, gap, variance**0.5))


@pytest.mark.parametrize("scale", [0.3, 3.0])
def test_tails_cover_sampled_losses_at_the_worst_inputs(scale):
    weights = random_gaussian(MODEL, 1, scale).in_float64()
    envelope = MODEL.envelope(weights)
    drawn = oracle.draw_weights(weights, 50_000, np.random.default_rng(0))
    columns = weights.mean["head"]["kernel"].T
    for label, rival in itertools.permutations(range(3), 2):
        for x in (columns[rival] - columns[label], *np.eye(4)):
            z = oracle.logits(drawn, np.tile(x, (50_000, 1)), MODEL.radius)
            losses = oracle.cross_entropy(z, label)
            for clip in envelope.loss_at(0) + envelope.spread * np.array([-0.2, 0, 1, 2]):
                first, second = envelope.tails(clip)
                assert np.maximum(losses - clip, 0).mean() <= first
                assert np.maximum(losses**2 - clip**2, 0).mean() <= second


@pytest.mark.parametrize("size", [0, 1e-30, 1e-3, 1, 1e15])
def test_features_stay_within_the_radius(size):
    h = size * np.random.default_rng(0).normal(size=(100, 600)).astype("f4")
    assert np.linalg.norm(bound_norm(jnp.asarray(h), 6.0), axis=1).max() <= 6 * (1 + 1e-6)


def head_with(classes, features, offset=0.0):
    rng = np.random.default_rng(0)
    kernel, bias = rng.normal(size=(features, classes)), rng.normal(size=classes)
    scales = rng.uniform(0.1, 1, kernel.shape), rng.uniform(0.1, 1, classes)
    return Head(kernel + offset, scales[0], bias, scales[1], 2.0)


@pytest.mark.parametrize(("classes", "offset"), [(2, 0), (7, 1e7), (1100, 0)])
def test_the_envelope_is_never_under_that_of_every_pair(classes, offset):
    mu, sigma, beta, sigma_b, _ = head = head_with(classes, 3, offset)
    j, k = np.triu_indices(classes, 1)
    gap = np.max(2 * np.linalg.norm(mu[:, j] - mu[:, k], axis=0) + abs(beta[j] - beta[k]))
    widest = np.max(sigma[:, j] ** 2 + sigma[:, k] ** 2, axis=0)
    spread = np.sqrt(np.max(4 * widest + sigma_b[j] ** 2 + sigma_b[k] ** 2))
    envelope = CrossEntropyEnvelope.of(head)
    assert gap <= envelope.mean_gap <= gap * (1 + 1e-10)
    assert envelope.spread == pytest.approx(spread, rel=1e-14)


def test_an_imagenet_head_needs_little_memory_to_certify_or_to_train():
    head = head_with(1000, 2048)
    tracemalloc.start()
    exact = CrossEntropyEnvelope.of(head)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * head.kernel_mean.nbytes
    clip = jax.jit(jax.value_and_grad(lambda h: CrossEntropyEnvelope.of(h).loss_at(3)))
    compiled = clip.lower(head).compile()
    assert compiled.memory_analysis().temp_size_in_bytes < 8 * head.kernel_mean.nbytes
    assert compiled(head)[0] == pytest.approx(exact.loss_at(3), rel=1e-4)
