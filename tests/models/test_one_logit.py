"""A binary model whose one output is the log-odds of class 1."""

import jax
import numpy as np
import pytest
from scipy.special import expit, ndtr

import esbounds
from esbounds import Dataset, Gaussian, InputError, OwnModel

RNG = np.random.default_rng(0)
X = np.float32(RNG.normal(size=(400, 2)))
DATA = Dataset(X, RNG.random(400) < expit(4 * X[:, 0]))
POSTERIOR, PRIOR = Gaussian(np.float32([2, 0]), 1.0), Gaussian(np.zeros(2), 2.0)


def logit(w, x):
    return x @ w


def imported(out, apply=logit, data=DATA):
    return esbounds.import_posterior(apply, POSTERIOR, PRIOR, data, declare="unseen", out=out)


def test_it_trains_and_gives_two_logits(tmp_path):
    config = esbounds.Config(prior={"epochs": 5, "learning_rate": 0.1}, train={"epochs": 0})
    model = OwnModel(logit, lambda key: jax.random.normal(key, (2,)))
    run = esbounds.train(DATA, config, model=model, out=tmp_path)
    (w,) = run.posterior.mean["body"].values()
    assert w[0] > 3 * abs(w[1])
    chances = jax.nn.softmax(run.model.apply(run.posterior.mean, X))
    np.testing.assert_allclose(chances[:, 1], expit(X @ w), atol=1e-6)


def test_its_error_rate_is_right_whether_integrated_or_sampled(tmp_path):
    run = imported(tmp_path)
    due = ndtr(-2 * X[:, 0] * (2 * DATA.y - 1) / np.linalg.norm(X, axis=1)).mean()
    for options, tolerance in [
        ({}, 1e-5),
        ({"quadrature": False}, 0.01),
        ({"quadrature": False, "block_size": 4}, 0.015),
    ]:
        found = esbounds.certify(run, DATA, methods="pac-bayes-kl", draws=20_000, **options)
        row = found["stochastic/zero-one/pac-bayes-kl"]
        assert row.empirical == pytest.approx(due, abs=tolerance)
        assert (row.draws is None) == (not options)


def test_a_logit_of_0_is_an_error_for_either_class(tmp_path):
    data = Dataset(0 * X, DATA.y)
    found = esbounds.certify(
        imported(tmp_path, data=data), data, methods="pac-bayes-kl,single-draw"
    )
    assert [c.empirical for c in found if c.loss == "zero-one"] == [1, 1]


def test_an_output_that_is_no_logit_and_a_third_class_are_refused(tmp_path):
    for last in (jax.nn.sigmoid, jax.nn.log_sigmoid, jax.nn.softplus):
        with pytest.raises(InputError, match="leave out the last softmax or sigmoid"):
            imported(tmp_path / "a", lambda w, x, last=last: last(x @ w))
    with pytest.raises(InputError, match="1 outputs for an example, but the data has 3 classes"):
        imported(tmp_path / "b", data=Dataset(X, np.arange(400) % 3))
