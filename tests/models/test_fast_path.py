import os
import subprocess
import sys

import jax
import numpy as np
import oracle
import pytest
from scipy import stats
from support import ROOT, losses_of, own_draws, random_gaussian, unscaled

from esbounds import InputError
from esbounds.core.losses import cross_entropy, zero_one
from esbounds.core.measure.measure import mean_loss
from esbounds.core.model import Model
from esbounds.models.built_in import BuiltIn
from esbounds.models.tasks import Classification

MLP = BuiltIn(channels=(), widths=(6, 5, 4), task=Classification(3), radius=2.0)
CNN = BuiltIn(channels=(2, 3, 2), widths=(4, 4), task=Classification(3), radius=2.0)
CASES = pytest.mark.parametrize(("model", "shape"), [(MLP, (6,)), (CNN, (9, 5, 2))])
DRAWS = 20_000
KEY = jax.random.key(0)


def nats_of(model, weights, examples, draws_each):
    return losses_of(own_draws(model, weights, examples, draws_each), (cross_entropy,)).ravel()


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
    fast = nats_of(model, weights, examples, draws_each)
    plain = oracle.cross_entropy(plain_logits(model, weights, x), 0)
    assert stats.ks_2samp(fast, plain).pvalue > 1e-3
    assert len(np.unique(fast)) > 0.99 * DRAWS


def test_examples_do_not_share_a_convolution_kernel():
    weights = random_gaussian(CNN, 0, 1e-9)
    weights.scale["convolutions"] = random_gaussian(CNN, 0, 0.3).scale["convolutions"]
    examples = unscaled(np.broadcast_to(one_example((9, 5, 2)), (64, 9, 5, 2)), np.zeros(64, int))
    by_example = nats_of(CNN, weights, examples, 2).reshape(64, 2)
    assert by_example[:, 0].std() > 0.01
    assert (by_example[:, 0] - by_example[:, 1]).std() > 0.01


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
    drawn = own_draws(model, random_gaussian(model, 0, 0.1), examples, draws_each)
    errors = np.argmax(drawn.table(), axis=2) != examples.y[:, None]
    for loss in (zero_one, unguarded):
        np.testing.assert_array_equal(losses_of(drawn, (loss, cross_entropy))[0], errors)
        assert mean_loss(drawn, loss).mean == errors.mean()


def test_a_label_that_compares_as_less_than_itself_hides_no_error():
    class RoundedTwice(np.ndarray):
        def __getitem__(self, label):
            return np.nextafter(np.asarray(self)[label], np.float32("inf"))

    assert zero_one(np.float32([1, 0, 2]).view(RoundedTwice), 0) == 1


@pytest.mark.parametrize("size", [3e19, 3e38])
def test_an_overflow_is_an_error_that_names_the_example(size):
    x = np.ones((9, 6))
    x[5] = size
    with pytest.raises(InputError, match="not finite on example 5"):
        nats_of(MLP, random_gaussian(MLP, 0, 0.3), unscaled(x, np.zeros(9, int)), 2)
