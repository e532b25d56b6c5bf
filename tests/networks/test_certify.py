import json
import math
from fractions import Fraction

import numpy as np
import pytest
from row_oracle import assert_agrees
from scipy import stats
from support import blobs, small_config, true_risks

import esbounds
from esbounds import Dataset, InputError
from esbounds.core.gaussian import exact_kl

BOUNDED = ("zero-one", "bounded-cross-entropy")


def test_the_rows(certification):
    assert {c.id: c.status for c in certification} == {
        "stochastic/cross-entropy/efron-stein/tight": "certified",
        "stochastic/cross-entropy/efron-stein/printed": "certified",
        **{
            f"{who}/cross-entropy/efron-stein/sharp": "certified"
            for who in ("stochastic", "smoothed")
        },
        **{f"stochastic/{loss}/theorem-5/sharp": "certified" for loss in BOUNDED},
        **{f"stochastic/{loss}/betting": "certified" for loss in (*BOUNDED, "cross-entropy")},
        **{
            f"smoothed/cross-entropy/{method}": "certified"
            for method in ("pac-bayes-kl", "catoni", "unexpected-bernstein", "betting")
        },
        "stochastic/cross-entropy/efron-stein-plug-in/tight": "estimate",
        "prior-mean/zero-one/hold-out": "certified",
        "majority-vote/zero-one/majority-vote": "certified",
        "margin-head/zero-one/margin-gaussian": "certified",
        "margin-head/zero-one/margin-cube/tight": "certified",
        "single-draw/zero-one/single-draw": "certified",
        **{f"stochastic/{loss}/theorem-5/tight": "certified" for loss in BOUNDED},
        **{f"stochastic/{loss}/theorem-5/printed": "certified" for loss in BOUNDED},
        **{
            f"stochastic/{loss}/{method}": "certified"
            for loss in (*BOUNDED, "cross-entropy")
            for method in ("pac-bayes-kl", "catoni", "unexpected-bernstein")
        },
        **{f"prior/{loss}/hold-out": "certified" for loss in (*BOUNDED, "cross-entropy")},
    }
    assert len({(c.predictor, c.weights_hash) for c in certification}) == 7
    assert len({c.weights_hash for c in certification}) == 5  # the vote is the posterior's


def test_every_row_agrees_with_mpmath(run, data, certification):
    for c in [*certification, *esbounds.certify(run, data, delta=1e-6, priors_tried=7)]:
        assert_agrees(c)


def test_a_clip_under_the_envelope_pays_for_the_tail(data, tmp_path):
    low_clip = {"certify.clip_grid_start": 1.0, "certify.clip_grid_size": 2}
    rows = esbounds.certify(esbounds.train(data, small_config(low_clip), out=tmp_path / "r"), data)
    for c in rows:
        if "clip" in c.inputs and c.status == "certified":
            assert_agrees(c)
            assert c.bound > c.inputs["clip"]["mean_gap"]
            assert c.vacuous


def test_every_delta_is_booked_and_every_bound_adds_up(certification):
    for c in certification:
        assert 0.05 * (1 - 1e-9) < sum(map(Fraction, c.delta_spent.values())) <= Fraction(0.05)
        assert c.empirical + c.monte_carlo_slack + c.complexity == pytest.approx(c.bound)


def test_n_counts_unseen_examples_and_draws_are_whole_per_example(run, data):
    rows = esbounds.certify(run, data, draws=1001)
    assert {c.n for c in rows} == {200}
    assert {c.predictor: c.draws for c in rows} == {
        "stochastic": 1200,
        "smoothed": 1200,
        "prior": 800,
        "majority-vote": 1200,
        **dict.fromkeys(("prior-mean", "margin-head", "single-draw")),
    }


def test_measurements_are_of_the_saved_posterior_on_the_unseen_examples(run, data):
    rows = esbounds.certify(run, data, draws=100_000)
    unseen = json.loads((run.path / "split.json").read_text())["certification"]
    risks = true_risks(run, data.x[unseen], data.y[unseen], 300)
    for loss in (*BOUNDED, "cross-entropy"):
        measured = rows[f"stochastic/{loss}/pac-bayes-kl"].empirical
        assert measured == pytest.approx(risks[loss], rel=0.02)
    test = true_risks(run, data.x_test, data.y_test, 300)["zero-one"]
    assert rows.test_errors["stochastic"] == pytest.approx(test, abs=0.006)
    assert rows[0].kl == exact_kl(run.posterior, run.prior) > 0


def test_bounds_lie_above_the_true_risk(trained, certification):
    fresh = blobs(40_000, seed=1)
    for predictor in ("stochastic", "prior", "prior-mean"):
        risks = true_risks(trained, fresh.x, fresh.y, 1, predictor)
        for c in certification:
            if c.predictor == predictor and c.status == "certified":
                assert c.bound > risks[c.loss], c.id


@pytest.mark.parametrize("fraction", [0, 0.5])
def test_memorising_random_labels_earns_no_certificate(tmp_path, fraction):
    rng = np.random.default_rng(0)
    noise = Dataset(rng.normal(size=(200, 50)), rng.integers(10, size=200), classes=10)
    settings = {
        "prior.fraction": fraction,
        "prior.epochs": 60,
        "prior.scale": 0.3,
        "model.hidden": [],
        "model.radius": 10,
        "train.epochs": 30,
        "train.learning_rate": 0.3,
        "head.objective": "margin-gaussian",
    }
    # No objective of ours would pay the KL to memorise, so this one ignores it.
    shares = {"monte-carlo-mean": 0.5, "none": 0.5}
    careless = esbounds.Method("fit", {"mean": lambda u: u}, shares, lambda mean: mean)
    config = small_config(settings | {"train.loss": "cross-entropy"})
    run = esbounds.train(noise, config, out=tmp_path / "run", objective=careless)
    rows = esbounds.certify(run, noise, delta=0.035)
    assert rows["stochastic/zero-one/pac-bayes-kl"].empirical < 0.3
    floor = {"zero-one": 0.9, "cross-entropy": math.log(10), "bounded-cross-entropy": 0.2}
    for c in rows:
        assert c.status == "estimate" or (c.bound >= floor[c.loss] and c.vacuous), c.id
    assert any(c.method == "hold-out" for c in rows) == bool(fraction)


def test_certifications_are_appended_and_repeatable(run, data):
    first, second, third = (esbounds.certify(run, data, seed=seed) for seed in (0, 0, 1))
    assert first.certificates == second.certificates != third.certificates
    saved = sorted((run.path / "certifications").iterdir())
    assert [esbounds.verify(path) for path in saved] == [first, second, third]
    assert third.number == 3


def test_a_declared_number_of_priors_is_not_forgotten(run, data, tmp_path):
    esbounds.certify(run, data, priors_tried=50)
    assert esbounds.certify(run, data, seed=1)[0].inputs["priors_tried"] == 50
    with pytest.raises(InputError, match="not lowered"):
        esbounds.certify(run, data, priors_tried=2)
    config = esbounds.Config(train={"epochs": 0})
    borrower = esbounds.train(data, config, out=tmp_path / "borrower", prior_from=run.path)
    assert borrower.config.prior.priors_tried == 50


def test_a_run_that_was_replaced_is_not_certified_into_the_new_one(run, data):
    esbounds.train(data, small_config({"train.epochs": 0}), out=run.path, overwrite=True)
    with pytest.raises(InputError, match="changed since it was loaded"):
        esbounds.certify(run, data)


def test_an_overflow_in_the_test_set_counts_as_an_error(run, data, certification):
    huge = Dataset(data.x, data.y, np.full_like(data.x_test[:3], 1e30), data.y_test[:3])
    rows = esbounds.certify(run, huge)
    assert rows.test_errors == dict.fromkeys(
        ("stochastic", "mean", "margin-head", "prior-mean", "single-draw"), 1
    )
    assert rows.certificates == certification.certificates


def test_a_folder_that_cannot_be_written_is_still_certified(run, data, certification):
    (run.path / "certifications").write_text("")
    assert esbounds.certify(run, data).certificates == certification.certificates


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *[({"delta": delta}, "certify.delta") for delta in (0, 1, -0.1, 1.5, math.nan)],
        ({"delta": 1e-320}, "at least 1e-200"),
        ({"draws": 0}, "certify.draws"),
        ({"seed": -1}, "certify.seed"),
        ({"priors_tried": 0}, "priors_tried"),
    ],
)
def test_bad_options_give_no_number(run, data, options, message):
    with pytest.raises(InputError, match=message):
        esbounds.certify(run, data, **options)
    assert not (run.path / "certifications").exists()


def test_other_data_gives_no_number(run, data):
    nudged = data.x.copy()
    nudged[-1, -1] += 1e-3
    for other, message in [
        (Dataset(nudged, data.y), "not the data"),
        (Dataset(data.x[:-1], data.y[:-1]), "not the data"),
        (Dataset(data.x, data.y, data.x_test, data.y_test + 1), "y_test.* out of range"),
        (None, "give them with --data"),
    ]:
        with pytest.raises(InputError, match=message):
            esbounds.certify(run, other)


def test_no_constant_does_better_than_the_one_that_is_shown(certification, trained, data):
    y = data.y[trained.split.certification]
    assert certification.constant_loss["zero-one"] == min(np.mean(y != k) for k in range(3))
    entropy = stats.entropy(np.bincount(y))
    assert certification.constant_loss["cross-entropy"] == pytest.approx(entropy)
