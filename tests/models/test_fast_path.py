import os
import re
import subprocess
import sys

import jax
import numpy as np
import oracle
import pytest
from scipy import stats
from support import ROOT, random_gaussian, unscaled

from esbounds import InputError
from esbounds.core.losses import cross_entropy, zero_one
from esbounds.measure import passes
from esbounds.measure.moments import moments
from esbounds.models.built_in import BuiltIn
from esbounds.models.model import Model
from esbounds.tasks import Classification

MLP = BuiltIn(channels=(), widths=(6, 5, 4), task=Classification(3), radius=2.0)
CNN = BuiltIn(channels=(2, 3, 2), widths=(4, 4), task=Classification(3), radius=2.0)
CASES = pytest.mark.parametrize(("model", "shape"), [(MLP, (6,)), (CNN, (9, 5, 2))])
DRAWS = 20_000
LOSSES = (zero_one, cross_entropy)
KEY = jax.random.key(0)


def losses_of(model, weights, examples, draws_each, chunk_size=passes.CHUNK_SIZE):
    stream = passes.sampled_losses(
        model, LOSSES, weights, examples, draws_each=draws_each, key=KEY, chunk_size=chunk_size
    )
    return np.concatenate([chunk[1].ravel() for chunk in stream])


def one_example(shape):
    # Nearly constant, so that a convolution's outputs are strongly correlated.
    return (1 + 0.2 * np.random.default_rng(0).normal(size=shape)).astype("f4")


def plain_logits(model, weights, x):
    drawn = oracle.draw_weights(weights, DRAWS, np.random.default_rng(1))
    return oracle.logits(drawn, np.broadcast_to(x, (DRAWS, *x.shape)), model.radius)


@CASES
def test_the_flax_network_is_the_documented_one(model, shape):
    weights = random_gaussian(model, 0, 0.3)
    x = np.random.default_rng(0).normal(size=(7, *shape)).astype("f4")
    tiled = jax.tree.map(lambda a: np.broadcast_to(a, (7, *a.shape)), weights.mean)
    with jax.default_matmul_precision("highest"):
        found = model.apply(weights.mean, x)
    np.testing.assert_allclose(found, oracle.logits(tiled, x, model.radius), atol=1e-4)


@CASES
@pytest.mark.parametrize("sampler", [BuiltIn.sample, Model.sample])
def test_logits_have_the_distribution_of_plain_weight_sampling(model, shape, sampler):
    weights, x = random_gaussian(model, 0, 0.3), one_example(shape)
    keys = jax.random.split(KEY, (2, DRAWS))
    fast = np.asarray(jax.jit(jax.vmap(lambda *k: sampler(model, weights, x, *k)))(*keys))
    plain = plain_logits(model, weights, x)
    # Mixed directions, so that the joint law is compared and not only each logit's.
    for direction in [*np.eye(3), [1, -1, 0], [0, 1, -1], [1, 1, 1]]:
        assert stats.ks_2samp(fast @ direction, plain @ direction).pvalue > 1e-3


@CASES
@pytest.mark.parametrize(("copies", "draws_each"), [(DRAWS, 1), (40, DRAWS // 40)])
def test_each_example_and_draw_has_its_own_weights(model, shape, copies, draws_each):
    weights, x = random_gaussian(model, 0, 0.3), one_example(shape)
    examples = unscaled(np.broadcast_to(x, (copies, *shape)), np.zeros(copies, int))
    fast = losses_of(model, weights, examples, draws_each)
    plain = oracle.cross_entropy(plain_logits(model, weights, x), 0)
    assert stats.ks_2samp(fast, plain).pvalue > 1e-3
    assert len(np.unique(fast)) > 0.99 * DRAWS


def test_examples_do_not_share_a_convolution_kernel():
    weights = random_gaussian(CNN, 0, 1e-9)
    weights.scale["convolutions"] = random_gaussian(CNN, 0, 0.3).scale["convolutions"]
    examples = unscaled(np.broadcast_to(one_example((9, 5, 2)), (64, 9, 5, 2)), np.zeros(64, int))
    by_example = losses_of(CNN, weights, examples, 2).reshape(64, 2)
    assert by_example[:, 0].std() > 0.01
    assert (by_example[:, 0] - by_example[:, 1]).std() > 0.01


@CASES
def test_the_chunk_size_changes_nothing(model, shape):
    rng = np.random.default_rng(0)
    examples = unscaled(rng.normal(size=(23, *shape)), rng.integers(3, size=23))
    weights = random_gaussian(model, 0, 0.3)
    whole, *ragged = (np.sort(losses_of(model, weights, examples, 19, s)) for s in (512, 50, 4))
    assert len(whole) == 23 * 19
    for other in ragged:
        np.testing.assert_allclose(other, whole, atol=1e-4)


@pytest.mark.parametrize(("size", "draws_each"), [(11, 1), (11, 17), (3, 5)])
def test_a_ragged_last_chunk_counts_each_example_equally(size, draws_each):
    weights = random_gaussian(MLP, 0, 1e-9)
    x = np.random.default_rng(0).normal(size=(size, 6)).astype("f4")
    y = np.array(MLP.apply(weights.mean, x).argmax(axis=1))
    y[-1] = (y[-1] + 1) % 3  # the only error is in the example that pads the chunk
    examples, errors = unscaled(x, y), {"errors": lambda chunk: chunk[0]}
    sampled = passes.sampled_losses(
        MLP, LOSSES, weights, examples, draws_each=draws_each, key=KEY, chunk_size=8
    )
    assert moments(sampled, errors)["errors"][:2] == (size * draws_each, pytest.approx(1 / size))
    fixed = passes.fixed_losses(MLP, LOSSES, weights.mean, examples, chunk_size=8)
    assert moments(fixed, errors)["errors"][:2] == (size, pytest.approx(1 / size))


def test_no_error_is_lost_to_a_logit_that_was_rounded_twice():
    """In a process of its own, since only the usual optimiser rounds twice."""
    code = "import test_fast_path as t\nfor case in (3, 16), (4, 1), (10, 1): t.count_errors(*case)"
    folders = ROOT, ROOT / "tests", ROOT / "tests" / "models"
    usual = os.environ | {"XLA_FLAGS": "", "PYTHONPATH": os.pathsep.join(map(str, folders))}
    subprocess.run([sys.executable, "-c", code], env=usual, check=True)


def count_errors(classes, draws_each):
    def unguarded(logits, label):
        return ((logits < logits[label]).sum() < classes - 1).astype("f4")

    model, rng = BuiltIn((), (5, 16), Classification(classes), 3.0), np.random.default_rng(0)
    examples = unscaled(rng.normal(size=(400, 5)), rng.integers(classes, size=400))
    weights, rows = random_gaussian(model, 0, 0.1), examples.rows
    logits = passes.sampled_outputs(model, weights, examples.x, rows, np.arange(draws_each), KEY)
    errors = np.argmax(np.asarray(logits), axis=2) != examples.y[:, None]
    for loss in (zero_one, unguarded):
        stream = passes.sampled_losses(
            model, (loss, cross_entropy), weights, examples, draws_each=draws_each, key=KEY
        )
        np.testing.assert_array_equal(np.concatenate([chunk[0] for chunk in stream]), errors)


def test_moments_are_those_of_all_values():
    values = np.random.default_rng(0).exponential(size=(10, 3))
    chunks = [np.stack([0 * part, part]) for part in np.split(values, [4, 8])]
    found = moments(chunks, {"loss": lambda chunk: chunk[1]})["loss"]
    assert found == pytest.approx((30, values.mean(), (values**2).mean(), (values**4).mean()))


def test_more_draws_mean_more_chunks_of_one_compiled_size():
    weights, examples = random_gaussian(MLP, 0, 0.3), unscaled(np.ones((70, 6)), np.zeros(70, int))
    losses_of(MLP, weights, examples, 32)
    compiled = passes.sampled_outputs._cache_size()
    stream = passes.sampled_losses(MLP, LOSSES, weights, examples, draws_each=3200, key=KEY)
    assert max(chunk[0].size for chunk in stream) == passes.CHUNK_SIZE
    assert passes.sampled_outputs._cache_size() == compiled


def test_every_product_asks_for_full_precision():
    weights, x = random_gaussian(CNN, 0, 0.3), np.ones((4, 9, 5, 2), "f4")
    for lowered in (
        passes.sampled_outputs.lower(CNN, weights, x, np.arange(4), np.arange(2), KEY),
        passes.fixed_outputs.lower(CNN, weights.mean, x),
    ):
        products = re.findall(r"stablehlo\.(?:dot_general|convolution).*", lowered.as_text())
        assert len(products) >= 4
        assert all(line.count("HIGHEST") == 2 for line in products)


@pytest.mark.parametrize("size", [3e19, 3e38])
def test_an_overflow_is_an_error_that_names_the_example(size):
    x = np.ones((9, 6))
    x[5] = size
    with pytest.raises(InputError, match="not finite on example 5"):
        losses_of(MLP, random_gaussian(MLP, 0, 0.3), unscaled(x, np.zeros(9, int)), 2)
