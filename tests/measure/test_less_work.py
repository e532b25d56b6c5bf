"""Certificates from blocks that share a draw, and from quadrature, against known risks."""

import json

import jax
import numpy as np
import pytest
from row_oracle import assert_agrees
from scipy.special import ndtr
from support import blobs, small_config, true_risks, unscaled

import esbounds
from esbounds.bounds import means
from esbounds.core.gaussian import Gaussian
from esbounds.core.losses import zero_one
from esbounds.core.measure.draws import certifying_pass, default_block_size
from esbounds.core.measure.measure import mean_loss
from esbounds.models.built_in import BuiltIn
from esbounds.models.own.binding import bind
from esbounds.models.tasks import Classification

EVERY_ROW = {"methods": "all", "two_sided": True}
SAMPLED = ("stochastic", "prior", "majority-vote")


@pytest.fixture(scope="module")
def head(tmp_path_factory, data):
    config = small_config({"model.stochastic": "head", "prior.scale": 0.3})
    return esbounds.train(data, config, out=tmp_path_factory.mktemp("head") / "run")


def assert_sound(found, tmp_path):
    (tmp_path / "found.json").write_text(found.to_json())
    assert len(esbounds.verify(tmp_path / "found.json")) == len(found)
    for certificate in found:
        assert_agrees(certificate)


def test_blocks_count_their_draws_and_agree_with_the_oracle(run, data, tmp_path):
    found = esbounds.certify(run, data, draws=40_000, block_size=20, **EVERY_ROW)
    assert_sound(found, tmp_path)
    rows = run.unseen_rows()
    truths = true_risks(run, data.x[rows], data.y[rows], 200)
    for c in (c for c in found if c.predictor in SAMPLED):
        assert (c.draws, c.inputs["block_size"], c.inputs["monte_carlo"]) == (2000, 20, "betting")
        if c.predictor == "stochastic":
            assert c.empirical == pytest.approx(truths[c.loss], rel=0.06)


def test_the_margin_of_blocks_covers_errors_that_one_weight_decides():
    """A whole block errs together. Taking its examples for independent trials must fail."""
    model = BuiltIn((), (1,), Classification(2), None)
    mean = {"head": {"kernel": np.zeros((1, 2), "f4"), "bias": np.float32([1, 0])}}
    weights = Gaussian(mean, jax.tree.map(np.ones_like, mean))
    examples, truth = unscaled(np.zeros((50, 1)), np.zeros(50, int)), ndtr(-1 / np.sqrt(2))
    misses = np.zeros(2)
    for seed in range(200):
        drawn = certifying_pass(model, weights, examples, jax.random.key(seed), 3200, 32)
        found = mean_loss(drawn, zero_one)
        ours = means.betting(found.mean, found.summary.block_mean_square, found.draws, 0.1)
        misses += ours < truth, means.hoeffding_kl(found.mean, 3200, 0.1) < truth
    assert misses[0] <= 20 < misses[1]


def test_only_a_costly_draw_is_shared_by_default():
    def twice(params, x):
        return (x @ params @ params)[:, :3]

    def size(apply, draws):
        own = esbounds.OwnModel(apply, lambda key: jax.random.normal(key, (400, 400)))
        model = bind(own, (400,), Classification(3), radius=1, seed=0).model
        return default_block_size(
            model, model.shapes(), unscaled(np.ones((5, 400)), np.zeros(5, int)), draws
        )

    assert size(twice, 300_000) == 128
    assert size(twice, 10_000) == size(lambda params, x: (x @ params)[:, :3], 300_000) == 1


def test_a_gaussian_last_layers_error_takes_no_draws_and_is_tighter(head, data, tmp_path):
    found = esbounds.certify(head, data, **EVERY_ROW)
    sampled = esbounds.certify(head, data, draws=400_000, quadrature=False, **EVERY_ROW)
    assert_sound(found, tmp_path)
    assert [c.id for c in found] == [c.id for c in sampled]
    rows = [pair for pair in zip(found, sampled, strict=True) if pair[0].predictor in SAMPLED]
    for ours, theirs in rows:
        assert (ours.draws is None) == (ours.loss == "zero-one" and ours.predictor != "prior")
        if ours.draws is None:
            assert ours.empirical == pytest.approx(theirs.empirical, abs=2e-3)
            assert not any("monte-carlo" in event for event in ours.delta_spent)
            if ours.status == "certified" and ours.side == "upper":
                assert ours.bound <= theirs.bound


def test_an_integrated_row_that_claims_draws_or_a_sampled_one_that_drops_them_fails(
    head, data, tmp_path
):
    for quadrature, change in [(True, {"draws": 10}), (False, {"draws": None})]:
        found = esbounds.certify(head, data, methods="pac-bayes-kl", quadrature=quadrature)
        document = json.loads(found.to_json())
        next(row for row in document["certificates"] if row["loss"] == "zero-one").update(change)
        (tmp_path / "changed.json").write_text(json.dumps(document))
        with pytest.raises(esbounds.VerificationFailed):
            esbounds.verify(tmp_path / "changed.json")


def test_a_stochastic_hidden_layer_is_never_integrated(certification):
    assert all(c.draws for c in certification if c.predictor in SAMPLED)


def test_a_thousand_classes_get_every_loss(tmp_path):
    many = blobs(120)
    data = esbounds.Dataset(np.tanh(np.tile(many.x, 40)), many.y * 499, classes=1000)
    settings = {"model.name": "linear", "model.hidden": None, "prior.fraction": 0}
    run = esbounds.train(data, small_config(settings | {"train.epochs": 1}), out=tmp_path / "run")
    found = esbounds.certify(run, data, draws=240, methods="pac-bayes-kl")
    assert {c.loss for c in found} == {"cross-entropy", "zero-one", "bounded-cross-entropy"}
