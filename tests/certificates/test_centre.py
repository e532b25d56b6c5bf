"""The centre of the sharp Efron-Stein bounds."""

import itertools
import json
import math

import numpy as np
import pytest
from row_oracle import assert_agrees
from support import blobs, small_config

import esbounds
from esbounds import Gaussian, VerificationFailed, certify_losses, certify_posterior
from esbounds.bounds.efron_stein import SHARP
from esbounds.certificates.loss import declared_loss
from esbounds.certificates.measured import Predictor
from esbounds.certificates.tally import SUMMED_POWERS, Tally
from esbounds.core.measure.losses import SUM_ERROR

X = np.random.default_rng(0).normal(size=4000).astype("f4")
PRIOR, POSTERIOR = Gaussian(np.zeros(1), 1.0), Gaussian(np.array([10.0]), 1.0)
ROW = "stochastic/custom-clipped/efron-stein/sharp"


def clustered(w, x):
    return 3 + 0.2 * x + 0.01 * (w[0] - 10)


def certified(**more):
    return certify_posterior(clustered, POSTERIOR, PRIOR, X, loss_bound=7.0, draws=40_000, **more)


def largest_moment(share):
    """The largest E exp(λΔ − λ²V/2) for one loss of two values, about any of several centres."""
    found, losses = 0.0, np.array([0.0, 1.0])
    for p, centre, lam in itertools.product(
        [0.01, 0.1, 0.3, 0.5, 0.9], [0, 0.1, 0.5, 0.9, 2], np.linspace(-6, 6, 49)
    ):
        chances, squares = np.array([1 - p, p]), (losses - centre) ** 2
        proxy = share * (squares + chances @ squares)
        found = max(found, chances @ np.exp(lam * (p - losses) - lam**2 * proxy / 2))
    return found


def test_the_moment_condition_holds_about_any_centre_and_not_with_nine_sixteenths_twice():
    assert largest_moment(SHARP) <= 1 + 1e-12 < 1.1 < largest_moment(SHARP**2)


def test_losses_far_from_zero_get_nearly_the_bound_of_betting():
    found, about_zero = certified(), certified(centre=0)[ROW]
    kl, betting = (found[f"stochastic/custom-clipped/{m}"] for m in ("pac-bayes-kl", "betting"))
    assert 3 < found[ROW].bound < 1.02 * betting.bound < min(kl.bound, about_zero.bound) - 0.25
    assert_agrees(found[ROW])


def test_a_given_centre_is_free_and_stated():
    given, paid = certified(centre=7 * 7 / 16)[ROW], certified()[ROW]
    assert given.inputs["centre_grid"] == [7 * 7 / 16]
    assert given.bound < paid.bound
    assert [s for s in given.assumptions if s not in paid.assumptions] == [
        "The centre of the second moments is part of the prior."
    ]
    assert_agrees(given)


def test_a_centre_is_in_the_users_units():
    found = certify_posterior(clustered, POSTERIOR, PRIOR, X, loss_range=(1, 5), centre=3.0)
    assert found[0].inputs["centre_grid"] == [0.5]


@pytest.mark.parametrize("seed", range(4))
def test_rounded_raw_powers_never_understate_a_centred_moment_or_its_variance(seed):
    rng = np.random.default_rng(seed)
    v = (0.6 + 10.0**-seed * rng.normal(size=500)).clip(0, 1)
    for centre, signs in itertools.product([0.3, 0.6], itertools.product([-1, 1], repeat=4)):
        tally = Tally(declared_loss("custom"), (), None)
        sums = np.array([np.sum(v**p) for p in SUMMED_POWERS]) * (1 + SUM_ERROR * np.array(signs))
        tally.add_sums(len(v), sums, SUM_ERROR)
        square = tally.measured(Predictor("stochastic", "", 500)).moments_about(centre)["square"]
        direct = ((v - centre) / max(centre, 1 - centre)) ** 2
        assert direct.mean() <= square.mean <= direct.mean() + 1e-3
        assert direct.var() <= square.mean_square - square.mean**2


def test_verify_refuses_a_cut_grid_of_centres_or_a_cube_that_cannot_be(tmp_path):
    losses = np.random.default_rng(0).uniform(0.5, 0.6, size=(500, 40))
    found = certify_losses(
        losses, draw=np.arange(40), kl=20, loss_range=(0, 1), methods="theorem-5"
    )
    row, path = found["stochastic/custom/theorem-5/sharp"], tmp_path / "result.json"
    for change in ({}, {"centre_grid": [9 / 16, 0.0]}, {"mean_cube": 0.2}):
        document = json.loads(found.to_json())
        document["certificates"] = [row.model_dump() | {"inputs": row.inputs | change}]
        path.write_text(json.dumps(document))
        if change:
            with pytest.raises(VerificationFailed):
                esbounds.verify(path)
        else:
            assert_agrees(esbounds.verify(path)[0])


def test_a_learnt_prior_places_the_centre_on_its_own_part(tmp_path):
    data = blobs()
    run = esbounds.train(data, small_config(), out=tmp_path / "run")
    row = esbounds.certify(run, data)["stochastic/cross-entropy/efron-stein/sharp"]
    (centre,) = row.inputs["centre_grid"]
    assert 0 < centre < math.log(data.y.max() + 1)
    assert_agrees(row)
