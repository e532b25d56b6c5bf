"""Where float32 would swallow a sampled layer's noise, the bound is still that of real draws."""

import jax
import numpy as np
import pytest

import esbounds
from esbounds import Gaussian

N, HUGE = 400, 2.0**27


def offset(w, x):
    """A huge input is added to a noisy bias, and taken away again."""
    return (w["b"] + x[:, :1]) - x[:, :1] + 4


def two_layers(w, x):
    """The same, with that input under a weight that has hardly any noise."""
    return (x[:, :1] @ w["k"] + w["b"]) - x[:, :1] + 4


# Near 2²⁷ float32 has steps of 8 below and 16 above, so a bias under −4 makes the logit negative.
CASES = {
    "a fixed sum": (offset, {"b": ([-3.9], 1.0)}),
    "a quiet weight": (two_layers, {"b": ([-3.9], 1.0), "k": ([[1.0]], 1e-20)}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_certificate_and_the_predictions_are_those_of_real_draws(name, tmp_path):
    apply, arrays = CASES[name]
    mean = {key: np.float32(values) for key, (values, _) in arrays.items()}
    weights = Gaussian(mean, {key: np.full_like(mean[key], s) for key, (_, s) in arrays.items()})
    x = np.column_stack([np.full(N, HUGE), np.random.default_rng(0).normal(size=N)]).astype("f4")
    keys = jax.random.split(jax.random.key(0), 2000)
    real = np.mean([apply(w, x[:1])[0, 0] <= 0 for w in map(jax.jit(weights.sample), keys)])
    assert real == pytest.approx(0.46, abs=0.03)

    data = esbounds.Dataset(x, np.ones(N, int), classes=2)
    run = esbounds.import_posterior(apply, weights, weights, data, declare="unseen", out=tmp_path)
    c = esbounds.certify(run, data, methods="pac-bayes-kl")["stochastic/zero-one/pac-bayes-kl"]
    assert c.empirical == pytest.approx(0.46, abs=0.02) and c.bound > 0.46
    assert np.mean(run.predict(x, seed=0) != 1) == pytest.approx(0.46, abs=0.1)


def test_ordinary_weights_keep_the_fast_sampler_and_tiny_scales_do_not(trained):
    model, posterior = trained.model, trained.posterior
    assert model.sampling(trained.prior, posterior) is model
    quiet = posterior._replace(scale=jax.tree.map(lambda scale: scale * 1e-7, posterior.scale))
    assert not model.sampling(trained.prior, quiet).samples_outputs
