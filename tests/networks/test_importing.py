from collections import OrderedDict
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen, nnx
from flax.core import FrozenDict
from scipy.special import ndtr

import esbounds
from esbounds import BoundedHead, Dataset, Gaussian, InputError

ROW = "stochastic/zero-one/pac-bayes-kl"
Y = np.random.default_rng(0).integers(2, size=2000)
# Each input is ±5, and its sign is its label, but for one example in ten.
SIGNS = Dataset(5.0 * (2 * Y - 1), Y ^ (np.random.default_rng(1).random(2000) < 0.1))


class Params(NamedTuple):
    w: np.ndarray
    rest: list


def threshold(params, x):
    return jnp.concatenate([0 * x, params.w[0] * x * params.rest[0]["gain"]], axis=1)


def gaussian(w=(0.0, 3.0), scale=(1.0, 0.0), gain=2):
    return Gaussian(Params(np.array(w), [{"gain": np.array(gain)}]), Params(np.array(scale), 0))


PRIOR, POSTERIOR = gaussian(), gaussian((0.6, 3.0), (0.5, 0.0))


def imported(out, apply=threshold, posterior=POSTERIOR, prior=PRIOR, data=SIGNS, **options):
    options = {"declare": "unseen"} | options
    return esbounds.import_posterior(apply, posterior, prior, data, out=out, **options)


def test_an_imported_posterior_is_certified_just_above_its_true_risk(tmp_path):
    imported(tmp_path / "run", priors_tried=3)
    run = esbounds.load_run(tmp_path / "run", model=threshold)
    rows = esbounds.certify(run, SIGNS, draws=20_000)
    truth, row = 0.1 + 0.8 * ndtr(-0.6 / 0.5), rows[ROW]
    assert truth < row.bound < truth + 0.07
    mean = float(np.float32(0.6))
    assert row.kl == pytest.approx(np.log(2) + (0.25 + mean**2 - 1) / 2, rel=1e-10)
    assert (row.n, row.inputs["priors_tried"]) == (2000, 3)
    assert {c.status for c in rows} == {"conditional"}
    assert any("means and scales" in sentence for sentence in row.assumptions)
    assert "imported" in rows.omitted["hold-out"]
    assert esbounds.verify(run.path / "certifications" / "0001.json") == rows
    esbounds.write_report([run.path], tmp_path / "report.md")
    esbounds.export(run, tmp_path / "net", SIGNS, predictor="single-draw")
    logits = esbounds.load_network(tmp_path / "net", model=threshold)(SIGNS.x)
    errors = np.mean(logits.argmax(axis=1) != SIGNS.y)
    assert errors == pytest.approx(rows["single-draw/zero-one/single-draw"].empirical)


@pytest.mark.parametrize("target_range", [None, (-10, 30)])
def test_a_bounded_head_gets_corollary_1_on_its_own_loss(tmp_path, target_range):
    apply = BoundedHead(lambda _, x: x, 2, target_range=target_range)
    kernel = np.array([[0.2]] if target_range else [[-0.5, 0.5]])
    mean = {"body": None, "head": {"kernel": kernel, "bias": 0 * kernel[0]}}
    data = Dataset(SIGNS.x, 20.0 * SIGNS.y, target_range=target_range) if target_range else SIGNS
    imported(tmp_path / "run", apply, Gaussian(mean, 1e-3), Gaussian(mean, 2e-3), data)
    run = esbounds.load_run(tmp_path / "run", model=apply)
    (row,) = (c for c in esbounds.certify(run, data, methods="efron-stein") if c.form == "tight")
    # The features are ±2, so the logits differ by 2, and a prediction is 10 ± 8.
    right, wrong = (2**2, 18**2) if target_range else np.log1p(np.exp([-2, 2]))
    flipped = np.mean(SIGNS.y != Y)
    assert row.empirical == pytest.approx(right + flipped * (wrong - right), rel=0.01)
    assert 0.9 * right + 0.1 * wrong < row.bound < 3 * row.empirical
    wider = BoundedHead(apply.features, 3, target_range=target_range)
    with pytest.raises(InputError, match="has radius 2"):
        esbounds.certify(run.with_model(wider), data)


class Normalised(linen.Module):
    @linen.compact
    def __call__(self, x, train):
        return linen.Dense(2)(linen.BatchNorm(not train)(x))


def flax_models():
    module = nnx.Sequential(nnx.Linear(1, 2, rngs=nnx.Rngs(0)))
    graph, state = nnx.split(module)
    dense = linen.Dense(2)
    variables = dense.init(jax.random.key(0), SIGNS.x[:1])
    return [
        (module, state, module(SIGNS.x[:4])),
        (lambda state, x: nnx.merge(graph, state)(x), state, module(SIGNS.x[:4])),
        (dense, variables["params"], dense.apply(variables, SIGNS.x[:4])),
    ]


@pytest.mark.parametrize("index", range(3))
def test_a_flax_model_is_imported_and_opened_again(tmp_path, index):
    apply, mean, logits = flax_models()[index]
    prior = Gaussian(jax.tree.map(jnp.zeros_like, mean), 1.0)
    imported(tmp_path / "run", apply, Gaussian(mean, 0.1), prior)
    run = esbounds.load_run(tmp_path / "run", model=apply)
    np.testing.assert_allclose(run.model.apply(run.posterior.mean, SIGNS.x[:4]), logits, rtol=1e-5)


def test_a_batch_statistic_stays_as_the_prior_has_it(tmp_path):
    variables = Normalised().init(jax.random.key(0), SIGNS.x[:1], train=False)
    moved = variables | {"batch_stats": jax.tree.map(lambda v: v + 1, variables["batch_stats"])}
    for mean, scale, message in [
        (moved, {"params": 1, "batch_stats": 0}, "mean has a scale of 0 in the prior"),
        (moved, 1, "mean is a batch statistic, so no KL"),
        (variables, 1, "mean is a batch statistic, so give it a scale of 0"),
    ]:
        with pytest.raises(InputError, match=message):
            imported(tmp_path, Normalised(), Gaussian(mean, scale), Gaussian(variables, scale))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"declare": None}, "give declare='unseen'"),
        ({"priors_tried": 0}, "priors_tried"),
        ({"posterior": POSTERIOR.mean}, "must be an esbounds.Gaussian"),
        ({"posterior": Gaussian(Params(np.zeros(2), []), 1)}, "posterior lacks rest.0.gain"),
        ({"prior": Gaussian(Params(np.zeros(2), []), 1)}, "posterior has rest.0.gain"),
        ({"posterior": gaussian([1.0], [1.0])}, r"w has shape \(1,\) in the posterior"),
        ({"posterior": gaussian(scale=[1.0] * 3)}, r"w has shape \(2,\), but its scale"),
        ({"posterior": gaussian((np.nan, 3))}, "infinity in the mean of w"),
        ({"posterior": gaussian((1e60, 3))}, "in float32, has a NaN or an infinity"),
        ({"prior": gaussian(scale=(-1.0, 0))}, "prior has a negative scale for w"),
        ({"posterior": gaussian(scale=(1e-60, 0))}, "gives w a scale of 0"),
        ({"posterior": gaussian((0, 3.1))}, "w has a scale of 0 in the prior"),
        ({"posterior": gaussian(scale=1.0)}, "w has a scale of 0 in the prior"),
        ({"posterior": gaussian(gain=3)}, "rest.0.gain is not of floats"),
        ({"apply": nnx.Linear(1, 2, rngs=nnx.Rngs(0))}, "prior lacks bias, which the model has"),
        ({"posterior": gaussian(gain=2.0)}, "rest.0.gain holds floats in only one"),
        ({"apply": lambda p, x: threshold(p, x - x.mean(axis=0))}, "other outputs on a batch"),
        ({"apply": lambda p, x, train=True: threshold(p, x + train)}, "other outputs on a batch"),
        ({"data": (SIGNS.x, SIGNS.y)}, "must be an esbounds.Dataset"),
    ],
)
def test_what_no_kl_covers_is_refused_by_name_and_nothing_is_written(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        imported(tmp_path / "run", **changes)
    assert not any(tmp_path.iterdir())


def test_a_prior_with_the_posteriors_mean_gets_a_warning(tmp_path, caplog):
    imported(tmp_path / "moved")
    assert not caplog.text
    imported(tmp_path / "same", prior=gaussian((0.6, 3.0)))
    assert "exactly the prior's mean" in caplog.text


def test_bytes_reach_apply_as_bytes(tmp_path):
    def apply(w, x):  # bytes wrap around under 128, so every input is positive
        return (x - 128) / 128 @ w

    data = Dataset(np.uint8(64 + 128 * Y[:, None]), Y)
    posterior, prior = Gaussian(np.array([[-5.0, 5.0]]), 0.1), Gaussian(np.zeros((1, 2)), 5.0)
    imported(tmp_path / "run", apply, posterior, prior, data)
    run = esbounds.load_run(tmp_path / "run", model=apply)
    found = esbounds.certify(run, data, methods="pac-bayes-kl", draws=2000)
    assert found[ROW].empirical == pytest.approx(np.mean(Y == 0))


def test_a_head_whose_noise_would_underflow_is_refused(tmp_path):
    mean = {"body": None, "head": {"kernel": np.zeros((1, 2)), "bias": np.zeros(2)}}
    with pytest.raises(InputError, match="bias has a scale of 1e-20"):
        imported(tmp_path, BoundedHead(lambda _, x: x), Gaussian(mean, 1e-20), Gaussian(mean, 1))


class WithMethod(NamedTuple):
    w: np.ndarray

    def unfreeze(self):
        return {"w": self.w}


@pytest.mark.parametrize("kind", [OrderedDict, FrozenDict, WithMethod])
def test_a_run_opens_with_the_class_of_its_tree_or_asks_for_it(tmp_path, kind):
    def apply(params, x):
        assert isinstance(params, kind)
        return x @ jax.tree.leaves(params)[0]

    params = kind(w=np.ones((1, 2)))
    imported(tmp_path, apply, Gaussian(params, 1), Gaussian(params, 2))
    run = esbounds.load_run(tmp_path, model=apply)
    if kind is WithMethod:
        with pytest.raises(InputError, match=r"OwnModel\(apply, params\)"):
            _ = run.posterior
        run = run.with_model(esbounds.OwnModel(apply, params))
    np.testing.assert_array_equal(run.model.apply(run.posterior.mean, SIGNS.x[:1]), [[5, 5]])


def test_a_model_that_takes_a_root_of_its_weights_is_still_told_from_another(tmp_path):
    def apply(params, x):
        return x @ params["w"] / jnp.sqrt(params["variances"]).sum()

    mean, scale = {"w": np.ones((1, 2)), "variances": np.ones((1, 8))}, {"w": 1, "variances": 0}
    imported(tmp_path, apply, Gaussian(mean, scale), Gaussian(mean, scale))
    with pytest.raises(InputError, match="this is not the model"):
        _ = esbounds.load_run(tmp_path, model=lambda params, x: -apply(params, x)).model


def test_a_class_that_is_masked_out_never_wins(tmp_path):
    def masked(w, x):
        return x @ w + jnp.array([0, 0, -jnp.inf])

    x = np.random.default_rng(0).normal(size=(400, 1))
    data, weights = esbounds.Dataset(x, x > 0, classes=3), Gaussian(np.float32([[-1, 1, 9]]), 1.5)
    run = esbounds.import_posterior(masked, weights, weights, data, declare="unseen", out=tmp_path)
    found = esbounds.certify(run, data)["stochastic/zero-one/pac-bayes-kl"]
    assert found.empirical == pytest.approx(0.1729, abs=0.01)


def test_ids_that_float32_would_round_are_refused(tmp_path):
    data = esbounds.Dataset(2**24 + 1 + 2 * np.arange(50), np.zeros(50, int), classes=2)
    weights = Gaussian(np.eye(2, dtype="f4"), 0.1)
    with pytest.raises(InputError, match="float32 rounds them"):
        esbounds.import_posterior(
            lambda e, x: e[x[:, 0] % 2], weights, weights, data, declare="unseen", out=tmp_path
        )
