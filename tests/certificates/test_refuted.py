"""Data that refutes an assumption, or the bound itself, gets no guarantee. Honest data does."""

import json

import numpy as np
import pytest
from logs import policy_config, rounds
from scipy import stats
from support import blobs, small_config

import esbounds
from esbounds import InputError, VerificationFailed
from esbounds.bounds import refutation
from esbounds.certificates.tested import without_refuted
from esbounds.offpolicy import Log, certify_mixture, evaluate, learn


def verified(found, tmp_path, **changes):
    path = tmp_path / "found.json"
    path.write_text(json.dumps(json.loads(found.to_json()) | changes))
    return esbounds.verify(path)


def as_an_older_release(make):
    """What `make` gives with every test switched off."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(refutation, "FALSE_ALARM", 1e-305)
        patch.setattr(refutation, "_STAKES", [0.0])
        return make()


@pytest.mark.parametrize("n", [10, 300, 10_000])
@pytest.mark.parametrize("p", [0.5, 0.02, 1e-4])
def test_the_exact_chance_of_a_false_alarm_is_under_the_stated_one(n, p):
    """Values of 1/p with probability p, whose mean is just what is assumed."""
    for is_refuted in (
        lambda k: refutation.refutes_mean((np.arange(n) < k) / p, 1.0, n),
        lambda k: refutation.moments_refute_mean(k / n / p, k / n / p**2, 1.0, n),
        lambda k: refutation.least_risk(k / n, n, None) > p,
    ):
        first = next(filter(is_refuted, range(int(n * p), n + 1)), n + 1)
        assert stats.binom.sf(first - 1, n, p) < 1e-9
        assert n == 10 or stats.binom.sf(first - 2, n, p) > 1e-18  # and it is not needlessly weak
    few = [k for k in range(n) if refutation.refutes_sum(k / p, n, n / p)]
    assert stats.binom.cdf(max(few, default=-1), n, p) < 1e-9


def test_moments_refute_only_what_the_values_do():
    rng, found = np.random.default_rng(0), set()
    for _ in range(300):
        v, draws = rng.lognormal(rng.uniform(-1, 2), rng.uniform(0, 2), 300), rng.choice([0, 100])
        by_moments = refutation.moments_refute_mean(v.mean(), (v**2).mean(), 1.0, 300, 3.0, draws)
        found.add((by_moments, refutation.refutes_mean(v, 1.0, 300, kl=3.0, draws=draws)))
    assert found == {(False, False), (False, True), (True, True)}


def wrong_propensities(n=1000):
    """The logger took action 0 half of the time, and says a fifth."""
    rng = np.random.default_rng(0)
    action = rng.integers(2, size=n)
    return {"action": action, "reward": rng.random(n) < 0.3, "context": rng.normal(size=(n, 2))}


def test_a_mean_weight_far_above_one_is_refused_everywhere(tmp_path):
    log = Log(**wrong_propensities(), behaviour=[0.2, 0.8], target=[1, 0])
    for bounds in (evaluate, certify_mixture, lambda log: evaluate(log, adaptive=True)):
        with pytest.raises(InputError, match=r"refutes its propensities.* average 2\.\d"):
            bounds(log)
    with pytest.raises(InputError, match="refutes its propensities"):
        learn(log, policy_config({"prior.fraction": 0}), out=tmp_path / "run")
    with pytest.raises(VerificationFailed, match="mean weight of 'target' refutes"):
        verified(as_an_older_release(lambda: evaluate(log)), tmp_path)


def test_a_mean_weight_far_under_that_of_the_tables_is_refused(tmp_path):
    action = np.arange(1000) % 9  # The logger never takes the last, which the target does.
    log = Log(reward=action % 2, action=action, behaviour=[0.1] * 10, target=np.eye(10)[9])
    with pytest.raises(InputError, match=r"average 0, where they must average 1\."):
        evaluate(log)
    with pytest.raises(VerificationFailed, match="mean weight"):
        verified(as_an_older_release(lambda: evaluate(log)), tmp_path)


def test_the_actions_refute_propensities_that_the_targets_weights_do_not():
    rng = np.random.default_rng(0)
    action, target = (rng.random((2, 5000)) < [[0.9], [0.5]]).astype(int)
    with pytest.raises(InputError, match="always taking the action"):
        evaluate(Log(reward=action, action=action, propensity=[0.5] * 5000, target_action=target))


def test_honest_logs_pass():
    assert all(evaluate(Log(**rounds(300, seed)), methods="betting") for seed in range(200))


@pytest.mark.parametrize("sampled", [{}, {"kl": 2.0, "draw": np.arange(600)}])
def test_outside_losses_refute_a_second_moment(sampled, tmp_path):
    losses = np.random.default_rng(0).exponential(3, (600, 1))  # whose second moment is 18
    losses, given = losses.ravel(), sampled | ({"example": np.arange(600)} if sampled else {})
    honest = esbounds.certify_losses(losses, second_moment=18, **given)
    assert honest[0].bound > 3 and verified(honest, tmp_path) == honest
    with pytest.raises(InputError, match="refutes the declared second moment of 1: its own is 1"):
        esbounds.certify_losses(losses, second_moment=1, **given)
    old = as_an_older_release(lambda: esbounds.certify_losses(losses, second_moment=1, **given))
    with pytest.raises(VerificationFailed, match="refutes the declared second moment"):
        verified(old, tmp_path)


def test_a_runs_losses_refute_a_second_moment(run, data, tmp_path):
    def certify():
        return esbounds.certify(run, data, loss=lambda z, y: 2 + 0 * z[0], second_moment=1)

    with pytest.raises(InputError, match="second moment of 1: its own is 4"):
        certify()
    assert not list(run.path.glob("certifications/*"))
    with pytest.raises(VerificationFailed, match="refutes the declared second moment"):
        verified(as_an_older_release(certify), tmp_path)


def test_a_test_set_refutes_a_classifiers_bound(run, data, certification, tmp_path):
    shifted = esbounds.Dataset(data.x, data.y, data.x_test, (data.y_test + 1) % 3)
    with pytest.raises(InputError, match=r"test set refutes.*not independent"):
        esbounds.certify(run, shifted)
    for predictor in (None, "prior", "single-draw", "margin-head", "majority-vote"):
        with pytest.raises(InputError, match="test set refutes"):
            esbounds.export(run, tmp_path / "net", shifted, predictor=predictor)
    assert not list(run.path.glob("certifications/*"))
    for draws in (None, certification.test_draws):  # older files do not have them
        with pytest.raises(VerificationFailed, match="test set refutes"):
            verified(certification, tmp_path, test_errors={"stochastic": 0.9}, test_draws=draws)


@pytest.mark.parametrize("task", [{"target_range": (-10, 10)}, {"regression": True}])
def test_a_test_set_refutes_a_regressions_bound(task, tmp_path):
    both = blobs(400, 400)
    arrays = both.x, both.x[:, 0] / 10 + 6, both.x_test
    honest = esbounds.Dataset(*arrays, both.x_test[:, 0] / 10 + 6, **task)
    run = esbounds.train(honest, small_config(), out=tmp_path / "run")
    assert esbounds.certify(run, honest, methods="pac-bayes-kl").test_losses
    shifted = esbounds.Dataset(*arrays, honest.y_test - 15, **task)
    for method in ("pac-bayes-kl", "hold-out", "single-draw"):
        with pytest.raises(InputError, match="test set refutes"):
            esbounds.certify(run, shifted, methods=method)


def test_a_bound_that_was_merely_unlucky_is_withheld_alone(certification, tmp_path):
    errors = [c for c in certification if c.id.startswith("stochastic/zero-one")]
    tightest = min(errors, key=lambda c: c.bound)
    test = {"test_examples": 10**9, "test_draws": 10**9}
    unlucky = certification.model_copy(
        update=test | {"test_errors": {"stochastic": tightest.bound + 1e-3}}
    )
    kept = verified(without_refuted(unlucky), tmp_path)
    assert "test set refutes" in kept.omitted[tightest.id]
    assert tightest not in kept.certificates and kept.headline == certification.headline
