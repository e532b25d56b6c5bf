"""Learning a policy, certifying it and acting on it, on a bandit whose values are known."""

import json
import shutil

import numpy as np
import pytest
from logs import LOGGER, RATES, bounds_of, chosen_only, policy_config, rounds, write_csv
from scipy.special import softmax
from support import FIXTURES, same_trees, small_config

import esbounds
from esbounds import InputError
from esbounds.offpolicy import Log, action_probabilities, learn
from esbounds.offpolicy.learning.setup import prepare

ROUNDS = {name: values for name, values in rounds(4000).items() if name != "target"}
LOG = Log(**ROUNDS)
DATA_FREE = {"prior.fraction": 0, "train.epochs": 10, "train.learning_rate": 0.1}


def plain_policies(run, x, draws, which="posterior"):
    """draws × n × K, by plain weight sampling in NumPy."""
    mean, scale = getattr(run, which).part("head").in_float64()
    rng, x = np.random.default_rng(0), (x - run.scaling.shift) / run.scaling.divisor
    kernel, bias = (
        rng.normal(mean[k], scale[k], (draws, *mean[k].shape)) for k in ("kernel", "bias")
    )
    return softmax(x @ kernel + bias[:, None], axis=2)


def true_value(run, which="posterior"):
    return np.mean(np.sum(plain_policies(run, np.eye(3), 20_000, which) * RATES, axis=2))


@pytest.fixture(scope="module")
def learnt(tmp_path_factory):
    return learn(LOG, policy_config(), out=tmp_path_factory.mktemp("policy") / "run")


@pytest.fixture
def policy(learnt, tmp_path):
    return esbounds.load_run(shutil.copytree(learnt.path, tmp_path / "policy"))


@pytest.fixture(scope="module")
def data_free(tmp_path_factory):
    config = policy_config(DATA_FREE | {"train.objective": "log-smoothing"})
    return learn(LOG, config, out=tmp_path_factory.mktemp("policy") / "run")


def test_a_learnt_policy_is_certified_under_its_true_value_and_over_the_loggers(policy):
    found, loggers = esbounds.certify(policy, LOG, draws=200), np.mean(np.sum(LOGGER * RATES, 1))
    assert [(c.predictor, c.method, c.n) for c in found] == [
        ("policy", "log-smoothing", 2000),
        *[("policy", "efron-stein", 2000)] * 2,
        ("prior", "betting", 2000),
    ]
    for c in found:
        assert loggers < c.bound < true_value(policy, "posterior" if c.draws else "prior")
        assert sum(c.delta_spent.values()) <= c.delta
    assert found.selection.beats_logger and found.selection.logger.bound > loggers
    assert len(esbounds.verify(policy.path / "certifications" / "0001.json")) == 4
    assert found.headline == ["prior/reward/betting"]
    assert found[1].form == "sharp" and found[1].bound > found[2].bound


def test_the_measurements_are_those_of_real_weight_draws(data_free):
    """The posterior is wide here, so a wrong law of the draws would show."""
    smoothing, _, clipped = esbounds.certify(data_free, LOG, draws=400)
    n, behaviour, reward = 4000, ROUNDS["behaviour"], ROUNDS["reward"]
    policies = plain_policies(data_free, np.eye(3), 400)[:, ROUNDS["context"].argmax(axis=1)]
    ratios = policies / behaviour
    weights = ratios[:, np.arange(n), ROUNDS["action"]]
    estimates = weights @ reward / np.maximum(n, weights.sum(axis=1))
    unclipped = np.sum(behaviour * np.maximum(ratios, weights[..., None]) ** 2) / 400 / n**2
    assert (clipped.draws, smoothing.draws) == (400, 40 * n)
    assert clipped.empirical == pytest.approx(estimates.mean(), abs=0.3 * estimates.std())
    spread = clipped.inputs["estimate_square"] - clipped.empirical**2
    assert 0.3 < spread / estimates.var() < 3  # n times less, if each row had its own draw
    for proxy in ("proxy_by_log", "proxy_by_row"):
        assert clipped.inputs[proxy]["mean"] == pytest.approx(unclipped, rel=0.03)
    assert clipped.inputs["proxy_by_row"]["draws"] == 40 * n
    assert smoothing.empirical == pytest.approx(np.mean(weights * reward), abs=0.01)
    mean, scale = data_free.posterior.part("head").in_float64()
    kl = sum(np.sum((mean[k] ** 2 + scale[k] ** 2 - 1) / 2 - np.log(scale[k])) for k in mean)
    assert clipped.kl == smoothing.kl == pytest.approx(kl) and kl > 5
    assert 0.6 < smoothing.bound < true_value(data_free)


def test_fewer_draws_and_more_priors_each_cost(policy):
    many, few = (esbounds.certify(policy, LOG, draws=draws) for draws in (200, 1))
    assert few[1].monte_carlo_slack < many[1].monte_carlo_slack < 0
    assert few[0].bound < many[0].bound and few[1].vacuous
    paid = esbounds.certify(policy, LOG, draws=200, priors_tried=50)
    assert all(a.bound < b.bound for a, b in zip(paid, many, strict=True))
    assert bounds_of(esbounds.certify(policy, LOG, draws=200)) == bounds_of(paid)


def test_a_search_makes_a_policys_rows_conditional(learnt, tmp_path):
    run = esbounds.load_run(shutil.copytree(learnt.path, tmp_path / "run"))
    found = esbounds.certify(run, LOG, draws=200, priors_tried=9, adaptive_search=True)
    assert {c.status for c in (*found, found.selection.policy)} == {"conditional"}
    assert all("at most 9 priors" in c.assumptions[1] and len(c.assumptions) == 3 for c in found)
    assert esbounds.verify(run.path / "certifications" / f"{found.number:04}.json") == found


def test_the_prior_reads_no_row_that_certifies(learnt, tmp_path):
    changed, rows = {name: values.copy() for name, values in ROUNDS.items()}, learnt.unseen_rows()
    changed["reward"][rows], changed["context"][rows] = 0.5, 7
    same_split = policy_config({"data.split_seed": learnt.config.data.split_seed})
    other = learn(Log(**changed), same_split, out=tmp_path / "run")
    assert same_trees((other.prior, other.scaling), (learnt.prior, learnt.scaling))
    assert not same_trees(other.posterior, learnt.posterior)


def test_each_log_has_a_split_of_its_own():
    arrays = rounds(400, 1)

    def seed(**changes):
        return prepare(
            Log(**arrays | changes), policy_config(), stored=False
        ).config.data.split_seed

    sorted_clicks = [seed(reward=np.arange(400) >= 400 - clicks) for clicks in (3, 4, 200)]
    assert len({0, seed(), seed(context=arrays["context"][::-1]), *sorted_clicks}) == 6
    assert seed(context=arrays["context"].copy()) == seed()


def test_an_interrupted_run_resumes_to_the_same_weights(learnt, tmp_path):
    def stop(progress):
        if progress.stage == "posterior" and progress.epoch == 2:
            raise KeyboardInterrupt

    config = policy_config({"train.checkpoint_seconds": 0, "prior.epochs": 2})
    with pytest.raises(KeyboardInterrupt):
        learn(LOG, config, out=tmp_path / "broken", on_progress=stop)
    with pytest.raises(InputError, match="not finished"):
        esbounds.certify(esbounds.load_run(tmp_path / "broken"), LOG)
    resumed = learn(LOG, out=tmp_path / "broken", resume=True)
    assert same_trees(resumed.posterior, learn(LOG, config, out=tmp_path / "whole").posterior)


def test_acting_gives_the_posteriors_mean_policy(data_free):
    wanted = plain_policies(data_free, np.eye(3), 20_000).mean(axis=0)
    found = action_probabilities(data_free, np.eye(3), draws=4000, seed=0)
    assert found == pytest.approx(wanted, abs=0.01)
    uniform = action_probabilities(data_free, np.eye(3), draws=4000, seed=0, predictor="prior")
    assert uniform == pytest.approx(1 / 3, abs=0.03)
    once, again = (action_probabilities(data_free, np.eye(3), draws=1) for _ in range(2))
    assert not np.array_equal(once, again)
    with pytest.raises(InputError, match=r"shape n × \(3,\)"):
        action_probabilities(data_free, np.eye(4))


def test_the_commands_learn_from_chosen_probabilities_and_read_the_log_again(cli, tmp_path):
    columns = {
        "loss": 2 - 2 * ROUNDS["reward"],
        "action": ROUNDS["action"],
        "propensity": chosen_only(rounds(4000))["propensity"],
        "colour": np.array(["red", "green", "blue"])[ROUNDS["context"].argmax(axis=1)],
    }
    log, run = write_csv(tmp_path / "log.csv", columns), tmp_path / "run"
    flags = ["--column", "cost=loss", "--column", "context=colour", "--cost-range", 0, 2]
    flags += ["--model", "mlp", "--set", "model.hidden=[8]", "--set", "prior.learning_rate=0.03"]
    flags += ["--prior-epochs", 10, "--epochs", 1, "--hashed-features", 16, "--out", run]
    refused = cli("offpolicy", "learn", log, *flags, "--objective", "efron-stein")
    assert refused.status == 2 and "--objective log-smoothing" in refused.err and not run.exists()
    assert cli("offpolicy", "learn", log, *flags).status == 0
    table = " ".join(cli("certify", run, "--draws", 20).out.split())
    assert "(a cost of at most 0." in table and "no bound for efron-stein" in table
    assert "The policy is certified to beat the logger" in table
    found = json.loads(
        cli("certify", run, "--data", log.rename(tmp_path / "moved.csv"), "--json").out
    )
    assert {c["status"] for c in found["certificates"]} == {"conditional"}
    assert -0.8 < found["certificates"][0]["bound"] < -0.2  # no policy's cost is under 0.2


def test_another_log_or_kind_of_run_is_refused(policy, run, data, tmp_path):
    for change in ({"reward": 1 - ROUNDS["reward"]}, {"reward_range": (0, 2)}):
        with pytest.raises(InputError, match="fingerprint"):
            esbounds.certify(policy, Log(**ROUNDS | change))
    for call, message in [
        (lambda: esbounds.certify(policy), "--data"),
        (lambda: esbounds.certify(policy, data), "must be a Log"),
        (lambda: esbounds.certify(policy, LOG, two_sided=True), "lower bounds"),
        (lambda: esbounds.certify(policy, LOG, methods="catoni"), "none of the methods"),
        (lambda: esbounds.certify(run, LOG), "needs a Dataset"),
        (lambda: esbounds.train(data, out=policy.path, resume=True), "holds a policy"),
        (lambda: learn(LOG, out=run.path, resume=True), "not a policy"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(InputError, match="offpolicy learn"):
        config = small_config({"train.objective": "log-smoothing"})
        esbounds.train(data, config, out=tmp_path / "new")


@pytest.mark.parametrize(
    ("arrays", "settings", "message"),
    [
        ({"context": None}, {}, "needs contexts"),
        ({"context": np.full((4000, 2), np.nan)}, {}, "row 0: context holds a NaN"),
        ({}, {"train.objective": "catoni"}, "efron-stein or log-smoothing"),
        ({}, {"prior.resamples": 2}, "not a setting of a policy"),
        ({}, {"data.classes": 4}, "behaviour has 3"),
        ({"behaviour": None, "propensity": np.full(4000, 0.6)}, {"prior.fraction": 0}, "--actions"),
        ({"behaviour": None, "propensity": np.full(4000, 0.6)}, {"data.classes": 2}, "0 to 1"),
    ],
)
def test_what_cannot_be_learnt_is_refused_before_writing(tmp_path, arrays, settings, message):
    with pytest.raises(InputError, match=message):
        learn(Log(**ROUNDS | arrays), policy_config(settings), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_stored_policy_opens_and_certifies_as_it_did(tmp_path):
    stored = esbounds.load_run(shutil.copytree(FIXTURES / "policy-format-1", tmp_path / "run"))
    then = esbounds.verify(stored.path / "certifications" / "0001.json")
    now = esbounds.certify(stored, LOG)
    assert [now[c.id].bound for c in then] == pytest.approx([c.bound for c in then], abs=1e-4)
