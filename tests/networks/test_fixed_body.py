"""Networks whose last layer alone is stochastic, and the ways to train a stronger prior."""

import dataclasses

import jax
import numpy as np
import oracle
import pytest
from scipy import integrate, stats
from support import (
    losses_of,
    own_draws,
    plain_logits,
    random_gaussian,
    same_trees,
    small_config,
    unscaled,
)

import esbounds
from esbounds import Dataset, InputError
from esbounds.core.losses import chance_of_error, cross_entropy
from esbounds.models.built_in import BuiltIn
from esbounds.models.last_layer import past_fixed_layers
from esbounds.models.tasks import Classification

STRONG = {
    "model.name": "cnn",
    "model.channels": [4],
    "model.stochastic": "head",
    "model.views": ["mirror", "shifts"],
    "prior.optimiser": "muon",
    "prior.mirror": True,
    "prior.warp": 0.1,
    "prior.label_smoothing": 0.1,
    "prior.scale": 0.2,
    "train.objective": "catoni",
    "train.loss": "zero-one",
    "train.checkpoint_seconds": 0,
    "certify.draws": 40_000,
}


def bands(n, seed):
    """The class is which two rows are a little brighter."""
    rng = np.random.default_rng(seed)
    y = rng.integers(3, size=n)
    return rng.normal(size=(n, 6, 4)) + (np.arange(6) // 2 == y[:, None])[..., None], y


DATA = Dataset(*bands(600, 0), *bands(100, 1))


@pytest.fixture(scope="module")
def strong(tmp_path_factory):
    run = esbounds.train(DATA, small_config(STRONG), out=tmp_path_factory.mktemp("strong") / "run")
    return run, esbounds.certify(run, DATA)


def mean_features(run, x):
    """Of the six views, in NumPy. An identity as the head makes the logits the features."""
    x = (x - run.scaling.shift) / run.scaling.divisor
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1)], mode="edge")
    moved = [x, padded[:, :-2, :-2], padded[:, 2:, 2:]]
    body = run.prior.mean | {"head": {"kernel": np.eye(16), "bias": np.zeros(16)}}
    views = [*moved, *(view[..., ::-1] for view in moved)]
    return np.mean([plain_logits(body, view[..., None], 3.0) for view in views], axis=0)


def sampled_error(run, x, y, repeats):
    h, head = mean_features(run, x).repeat(repeats, 0), run.posterior.in_float64().part("head")
    drawn = oracle.draw_weights(head, len(h), np.random.default_rng(0))
    logits = np.einsum("ni,nij->nj", h, drawn["kernel"]) + drawn["bias"]
    return np.mean(logits.argmax(axis=1) != y.repeat(repeats))


def test_only_the_head_moves_and_its_certificate_holds(strong):
    run, found = strong
    for part in ("convolutions", "hidden"):
        assert same_trees(run.posterior.mean[part], run.prior.mean[part])
    row, rows = found["stochastic/zero-one/catoni"], run.split.certification
    assert row.kl > 0 and row.status == "certified"
    measured = sampled_error(run, DATA.x[rows], DATA.y[rows], 200)
    assert row.empirical == pytest.approx(measured, abs=0.008)
    assert sampled_error(run, *bands(4000, 2), 5) < row.bound < 0.55
    tested = sampled_error(run, DATA.x_test, DATA.y_test, 200)
    assert found.test_errors["stochastic"] == pytest.approx(tested, abs=0.015)


def test_an_export_averages_over_the_views_too(strong, tmp_path):
    run, _ = strong
    esbounds.export(run, tmp_path / "net", predictor="prior-mean")
    head = run.prior.mean["head"]
    expected = mean_features(run, DATA.x_test) @ head["kernel"] + head["bias"]
    found = esbounds.load_network(tmp_path / "net")(DATA.x_test)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_muon_resumes_to_the_same_weights(strong, tmp_path):
    def stop(progress):
        if progress.epoch == 5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        esbounds.train(DATA, small_config(STRONG), out=tmp_path / "run", on_progress=stop)
    resumed = esbounds.train(DATA, out=tmp_path / "run", resume=True)
    assert same_trees(resumed.posterior, strong[0].posterior)


def test_stored_features_give_the_whole_networks_losses_draw_for_draw():
    model = BuiltIn((), (5, 4), Classification(3), 2.0, fixed_body=True)
    weights, rng = random_gaussian(model, 0, 0.3), np.random.default_rng(0)
    everything = unscaled(rng.normal(size=(30, 5)), rng.integers(3, size=30))
    examples = dataclasses.replace(everything, rows=np.arange(3, 30, 2))
    head, features = past_fixed_layers(model, weights.mean, examples)
    assert features.x.shape[1] == 4
    whole, short = (
        losses_of(own_draws(m, weights, e, 3), (cross_entropy,))
        for m, e in ((model, examples), (head, features))
    )
    np.testing.assert_allclose(short, whole, atol=1e-5)


def test_the_chance_of_error_averages_to_the_error_rate():
    mean, deviation = np.float32([0.3, 1.0, -0.5, 0.6]), np.float32([1.0, 0.4, 2.0, 0.1])

    def wins_at(z):
        rivals = stats.norm.cdf(z, np.delete(mean, 1), np.delete(deviation, 1))
        return stats.norm.pdf(z, mean[1], deviation[1]) * rivals.prod()

    keys = jax.random.split(jax.random.key(0), 100_000)
    chances = jax.jit(jax.vmap(lambda key: chance_of_error(mean, deviation, 1, key)))(keys)
    assert chances.mean() == pytest.approx(1 - integrate.quad(wins_at, -4, 6)[0], abs=0.003)


@pytest.mark.parametrize(
    ("images", "settings", "message"),
    [
        (True, {"model.views": ["mirror"]}, "would share"),
        (False, {"model.views": ["mirror"], "model.stochastic": "head"}, "needs images"),
        (False, {"prior.warp": 1}, "for images"),
        (False, {"prior.mirror": True}, "for images"),
        (True, {"model.upright": True}, "needs model.features"),
        (False, {"model.stochastic": "head", "prior.resamples": 2}, "every layer"),
        (False, {"data.target_range": [0, 2], "prior.label_smoothing": 0.1}, "a regression"),
        (False, {"train.loss": "zero-one"}, "not zero-one"),
    ],
)
def test_settings_that_do_not_go_together_write_nothing(data, tmp_path, images, settings, message):
    with pytest.raises(InputError, match=message):
        esbounds.train(DATA if images else data, small_config(settings), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
