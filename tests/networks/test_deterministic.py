"""The margin head and the single draw of a run, against NumPy on the stored weights."""

import json
import shutil

import jax
import numpy as np
import pytest
from row_oracle import assert_agrees
from scipy import stats
from support import FIXTURES, blobs, plain_logits, same_trees, small_config

import esbounds
from esbounds import Dataset, InputError, VerificationFailed
from esbounds.report.terminal import format_result
from esbounds.runs import networks

GAUSSIAN = "margin-head/zero-one/margin-gaussian"
CUBE = "margin-head/zero-one/margin-cube/tight"
DRAW = "single-draw/zero-one/single-draw"
FITTED = {"head.objective": "margin-gaussian", "head.learning_rate": 0.05}


@pytest.fixture(scope="module")
def fitted(data, tmp_path_factory):
    return esbounds.train(data, small_config(FITTED), out=tmp_path_factory.mktemp("head") / "run")


@pytest.fixture(scope="module")
def rows(fitted, data):
    return esbounds.certify(fitted, data)


def leads(run, params, x, y):
    """z_y − z_j, with infinity at j = y."""
    z = plain_logits(params, (x - run.scaling.shift) / run.scaling.divisor, 3.0)
    return np.where(np.arange(3) == y[:, None], np.inf, z[np.arange(len(y)), y, None] - z)


def unseen(run, data):
    return data.x[run.split.certification], data.y[run.split.certification]


def as_matrix(head):
    return np.vstack([head["kernel"], head["bias"]]).astype(float)


def test_the_gaussian_row_measures_the_stored_head_on_the_priors_features(fitted, data, rows):
    params, given = networks.margin_network(fitted), rows[GAUSSIAN].inputs
    assert same_trees(params["hidden"], fitted.prior.mean["hidden"])
    found = leads(fitted, params, *unseen(fitted, data))
    deviation = np.sqrt(2) * given["sigma"] * np.sqrt(3.0**2 + 1)
    chances = stats.norm.cdf(given["shift"] - found / deviation).sum(axis=1)
    assert given["surrogate_risk"] == pytest.approx(np.minimum(chances, 1).mean(), rel=1e-3)
    moved = as_matrix(params["head"]) - as_matrix(fitted.prior.mean["head"])
    assert 0 < np.sum(moved**2) == pytest.approx(given["squared_distance"])
    assert rows[GAUSSIAN].empirical == np.mean(found.min(axis=1) <= 0)
    assert_agrees(rows[GAUSSIAN])


def test_the_cube_row_measures_the_scaled_weights(fitted, data, rows):
    params, given = networks.margin_network(fitted), rows[CUBE].inputs
    weights = as_matrix(params["head"])
    size = np.abs(weights).max()
    margins = leads(fitted, params, *unseen(fitted, data)).min(axis=1) / size
    assert 3 * 4 + 1 <= given["l1_bound"] < 13.001
    for gamma, loss, kl in zip(
        given["gamma_grid"], given["margin_losses"], given["kls"], strict=True
    ):
        r = gamma / (4 * given["l1_bound"])
        sides = np.minimum(1, weights / size + r) - np.maximum(-1, weights / size - r)
        assert (loss, kl) == pytest.approx((np.mean(margins <= gamma), np.log(2 / sides).sum()))
    assert_agrees(rows[CUBE])


def test_the_draws_ratio_is_of_the_evaluated_weights(fitted, data, rows):
    drawn = networks.NETWORKS["single-draw"](fitted)
    densities = [
        sum(leaf.sum() for leaf in jax.tree.leaves(jax.tree.map(stats.norm.logpdf, drawn, *law)))
        for law in (fitted.posterior.in_float64(), fitted.prior.in_float64())
    ]
    assert 0 <= rows[DRAW].inputs["log_density_ratio"] - (densities[0] - densities[1]) < 1e-4
    errors = leads(fitted, drawn, *unseen(fitted, data)).min(axis=1) <= 0
    assert rows[DRAW].empirical == errors.mean()
    noise = jax.tree.leaves(jax.tree.map(lambda w, m, s: (w - m) / s, drawn, *fitted.posterior))
    assert stats.kstest(np.concatenate([leaf.ravel() for leaf in noise]), "norm").pvalue > 1e-3


def test_bounds_lie_above_each_networks_true_risk(fitted, rows):
    fresh = blobs(20_000, seed=1)
    for name in (GAUSSIAN, CUBE, DRAW):
        params = networks.NETWORKS[rows[name].predictor](fitted)
        assert rows[name].bound > np.mean(leads(fitted, params, fresh.x, fresh.y).min(axis=1) <= 0)
    assert rows[GAUSSIAN].bound < 0.4


def test_asking_again_gives_no_new_draw_and_another_posterior_gets_other_noise(run, data):
    first, second = (esbounds.certify(run, data, seed=seed, draws=200 + seed) for seed in (0, 1))
    assert first[DRAW] == second[DRAW]
    posterior = run.posterior
    nudged = posterior._replace(mean=jax.tree.map(lambda m: np.nextafter(m, 9), posterior.mean))
    one, other = (networks.single_draw(q)["head"]["kernel"] for q in (posterior, nudged))
    assert np.abs(one - other).mean() > 0.01


def test_posteriors_tried_are_paid_for_remembered_and_lent(run, data, tmp_path):
    once, paid = (esbounds.certify(run, data, posteriors_tried=j) for j in (1, 9))
    assert paid[DRAW].bound > once[DRAW].bound
    assert paid[GAUSSIAN] == once[GAUSSIAN]
    assert_agrees(paid[DRAW])
    assert esbounds.certify(run, data)[DRAW] == paid[DRAW]
    with pytest.raises(InputError, match=r"posteriors_tried = 9 .* not lowered"):
        esbounds.certify(run, data, posteriors_tried=1)
    config = esbounds.Config(train={"epochs": 0}, head={"objective": "none"})
    borrower = esbounds.train(data, config, out=tmp_path / "b", prior_from=run.path)
    assert borrower.config.train.posteriors_tried == 10


def test_tries_survive_a_certification_without_the_row_and_an_overwrite(run, data):
    esbounds.certify(run, data, methods="margin-cube", posteriors_tried=50)
    assert esbounds.certify(run, data)[DRAW].inputs["posteriors_tried"] == 50
    again = esbounds.train(data, small_config({"train.epochs": 0}), out=run.path, overwrite=True)
    assert again.config.train.posteriors_tried == 51


def test_the_features_never_read_the_certification_examples(fitted, data, rows, tmp_path):
    y = data.y.copy()
    y[fitted.split.certification] = (y[fitted.split.certification] + 1) % 3
    other = esbounds.train(Dataset(data.x, y), small_config(FITTED), out=tmp_path / "run")
    mine, theirs = networks.margin_network(fitted), networks.margin_network(other)
    assert same_trees(mine["hidden"], theirs["hidden"])
    assert not same_trees(mine["head"], theirs["head"])
    assert not same_trees(mine["hidden"], fitted.posterior.mean["hidden"])


def test_a_data_free_head_learns_and_pays_from_zero(tmp_path):
    plenty = blobs(4000)
    standard = Dataset((plenty.x - 3) / [1, 10, 0.1, 5, 1], plenty.y, classes=3)
    settings = FITTED | {"prior.fraction": 0, "train.epochs": 0, "head.epochs": 8}
    run = esbounds.train(standard, small_config(settings), out=tmp_path / "run")
    (row,) = esbounds.certify(run, standard, methods="margin-gaussian")
    head = as_matrix(networks.margin_network(run)["head"])
    assert row.inputs["squared_distance"] == pytest.approx(np.sum(head**2))
    assert row.bound == pytest.approx(run.history["head"][-1]["bound"], rel=0.05)
    assert row.bound < 0.4


def test_the_table_says_which_network_each_row_is_about_and_why_one_is_missing(rows):
    text = format_result(rows).replace("\n", " ")
    assert "margin-head: margin-gaussian" in text
    assert '"margin-head" is a deterministic network' in text
    assert "no bound for margin-cube/printed: it needs --model linear" in text


def test_a_run_from_before_heads_gets_the_rows_too(tmp_path):
    old = esbounds.load_run(shutil.copytree(FIXTURES / "run-format-1", tmp_path / "run"))
    assert not esbounds.certify(old, draws=1)[GAUSSIAN].vacuous
    assert same_trees(networks.margin_network(old)["head"], old.posterior.mean["head"])


@pytest.mark.parametrize(
    ("row", "edit", "message"),
    [
        (GAUSSIAN, lambda c: c["inputs"].update(sigma=0.123), "not in its grid"),
        (GAUSSIAN, lambda c: c["inputs"].update(surrogate_risk=0.0), "errors alone"),
        (GAUSSIAN, lambda c: c["inputs"].update(squared_distance=99.0), "is under"),
        (GAUSSIAN, lambda c: c["inputs"]["shift_grid"].append(7.0), "is under"),
        (GAUSSIAN, lambda c: c.update(kl=0.0), "kl should be"),
        (GAUSSIAN, lambda c: c.update(predictor="single-draw"), "no known method"),
        (GAUSSIAN, lambda c: c.update(weights_hash="other"), "disagree on margin-head's"),
        (GAUSSIAN, lambda c: c.update(delta=0.01), "more than delta"),
        (CUBE, lambda c: c["inputs"].update(kls=[0.0] * 40), "what any weights give"),
        (CUBE, lambda c: c["inputs"].update(margin_losses=[0.0] * 40), "under the error rate"),
        (CUBE, lambda c: c["inputs"]["gamma_grid"].pop(), "does not match"),
        (CUBE, lambda c: c["inputs"].update(l1_bound=0.001), "l1_bound should be"),
        (CUBE, lambda c: c["inputs"]["margin_losses"].__setitem__(-1, 1.0), "must not fall"),
        (CUBE, lambda c: c.update(form="printed"), "the printed form needs"),
        (DRAW, lambda c: c["inputs"].update(posteriors_tried=2), "is under"),
        (DRAW, lambda c: c.update(empirical=c["empirical"] - 1e-4), "whole number"),
        (DRAW, lambda c: c["assumptions"].clear(), "assumptions"),
        ("majority-vote/zero-one/majority-vote", lambda c: c.update(kl=None), "kl is missing"),
    ],
)
def test_an_edited_row_fails(rows, tmp_path, row, edit, message):
    document = json.loads(rows.to_json())
    edit(next(c for c in document["certificates"] if c["id"] == row))
    (tmp_path / "c.json").write_text(json.dumps(document))
    with pytest.raises(VerificationFailed, match=message):
        esbounds.verify(tmp_path / "c.json")
