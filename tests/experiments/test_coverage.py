"""The coverage experiment, at a few hundred repetitions or fewer."""

import importlib.util
import json
import math
from typing import NamedTuple

import numpy as np
import pytest
from scipy import integrate, stats
from support import ROOT

from esbounds import bounds
from esbounds.bounds import off_policy

EXPERIMENTS = ROOT / "experiments"
REPETITIONS = 300
OFF_POLICY_REPETITIONS = 80


@pytest.fixture(scope="module")
def experiment():
    """Loaded by path, since the coverage.py package has the same name."""
    spec = importlib.util.spec_from_file_location("bound_coverage", EXPERIMENTS / "coverage.py")
    module = importlib.util.module_from_spec(spec)
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EXPERIMENTS)
        spec.loader.exec_module(module)
    return module


class QuickRun(NamedTuple):
    status: int
    rows: list[dict]
    called: set[str]


@pytest.fixture(scope="module")
def quick(experiment, tmp_path_factory):
    called = set()

    def watched(name, function):
        def call(*arguments, **options):
            called.add(name)
            return function(*arguments, **options)

        return call

    out = tmp_path_factory.mktemp("coverage") / "quick.json"
    with pytest.MonkeyPatch.context() as patch:
        for name in bounds.__all__:
            patch.setattr(bounds, name, watched(name, getattr(bounds, name)))
        status = experiment.main(["--repetitions", str(REPETITIONS), "--out", str(out)])
    return QuickRun(status, json.loads(out.read_text(encoding="utf-8"))["rows"], called)


def names(rows):
    return [(row["problem"], row["bound"], row["status"]) for row in rows]


def assert_only_the_controls_fail(rows):
    judged = [row for row in rows if row["status"] != "estimate"]
    controls = [row for row in judged if row["status"] == "control"]
    assert controls
    assert names(row for row in judged if row["above_delta"]) == names(controls)


def run_one_problem(experiment, monkeypatch, name):
    monkeypatch.setattr(experiment, "PROBLEMS", {name: experiment.PROBLEMS[name]})
    return experiment.main(["--repetitions", str(REPETITIONS)])


def test_the_bounds_hold_and_the_controls_fail(quick):
    assert_only_the_controls_fail(quick.rows)
    assert quick.status == 0


def test_every_public_bound_is_exercised(quick):
    assert quick.called == set(bounds.__all__)


def test_the_committed_result_is_a_full_run_of_these_rows(experiment, quick):
    committed = json.loads(experiment.RESULT.read_text(encoding="utf-8"))
    assert committed["repetitions"] == 10_000
    assert committed["problems"] == {k: p.description for k, p in experiment.PROBLEMS.items()}
    assert names(committed["rows"]) == names(quick.rows)
    assert_only_the_controls_fail(committed["rows"])


@pytest.mark.parametrize("spoil", [lambda bound: 0.98 * bound, lambda bound: math.nan])
def test_an_unsound_bound_fails_the_run(experiment, monkeypatch, capsys, spoil):
    sound = bounds.clopper_pearson
    monkeypatch.setattr(bounds, "clopper_pearson", lambda **terms: spoil(sound(**terms)))
    assert run_one_problem(experiment, monkeypatch, "bernoulli-mid") == 1
    assert "Clopper-Pearson (certified)" in capsys.readouterr().err


def test_a_control_that_holds_fails_the_run(experiment, monkeypatch, capsys):
    monkeypatch.setattr(bounds, "efron_stein_grid_radius", lambda **terms: 1e6)
    assert run_one_problem(experiment, monkeypatch, "rare-large-loss") == 1
    assert "plug-in second moment (control)" in capsys.readouterr().err


def test_a_majority_vote_with_too_small_a_factor_fails_the_run(experiment, monkeypatch, capsys):
    monkeypatch.setattr(
        bounds, "majority_vote_bound", lambda stochastic_risk: 1.5 * stochastic_risk
    )
    assert run_one_problem(experiment, monkeypatch, "narrow-vote") == 1
    assert "majority vote (certified)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name", ["margin-two-class", "margin-three-class", "prior-scale-grid", "lemma-6", "one-draw"]
)
def test_the_exact_risk_is_the_limit_of_the_sample_risk(experiment, name):
    trial = experiment.PROBLEMS[name].draw(np.random.default_rng(0), n=10**10)
    assert trial.risk == pytest.approx(trial.truth, rel=1e-3)


@pytest.mark.parametrize("name", ["linear-regression", "logistic-regression"])
def test_the_closed_form_risk_is_the_mean_of_the_drawn_losses(experiment, name):
    """Four weights overfit thousands of examples by far less than the tolerance."""
    rng = np.random.default_rng(0)
    trials = [experiment.PROBLEMS[name].draw(rng) for _ in range(200)]
    observed, truth = np.mean([(trial.observed, trial.truth) for trial in trials], axis=0)
    assert observed == pytest.approx(truth, rel=0.01)


@pytest.mark.parametrize(
    ("name", "law"), [("log-normal", stats.lognorm(1)), ("pareto", stats.pareto(2.5))]
)
def test_the_declared_tails_and_moments_are_exact(experiment, name, law):
    trial = experiment.PROBLEMS[name].draw(np.random.default_rng(0))
    first, _ = integrate.quad(law.sf, trial.clip, np.inf)
    second, _ = integrate.quad(lambda t: 2 * t * law.sf(t), trial.clip, np.inf)
    assert trial.tails == pytest.approx((first, second))
    assert (trial.truth, trial.second_moment) == pytest.approx((law.mean(), law.moment(2)))


def run_off_policy(experiment, *arguments):
    return experiment.main(
        ["--off-policy", "--repetitions", str(OFF_POLICY_REPETITIONS), *arguments]
    )


@pytest.fixture(scope="module")
def off_policy_rows(experiment, tmp_path_factory):
    out = tmp_path_factory.mktemp("coverage") / "off-policy.json"
    run_off_policy(experiment, "--out", str(out))
    return json.loads(out.read_text(encoding="utf-8"))["rows"]


def test_the_off_policy_bounds_hold_and_the_controls_fail(off_policy_rows):
    assert_only_the_controls_fail(off_policy_rows)


def test_the_committed_off_policy_result_is_a_full_run_of_these_rows(experiment, off_policy_rows):
    committed = json.loads(experiment.OFF_POLICY_RESULT.read_text(encoding="utf-8"))
    described = {name: p.description for name, p in experiment.OFF_POLICY_PROBLEMS.items()}
    assert (committed["repetitions"], committed["problems"]) == (10_000, described)
    assert names(committed["rows"]) == names(off_policy_rows)
    assert_only_the_controls_fail(committed["rows"])


def test_an_unsound_off_policy_bound_fails_the_run(experiment, monkeypatch, capsys):
    sound, name = off_policy.log_smoothing, "unsupported-worst"
    monkeypatch.setattr(off_policy, "log_smoothing", lambda *terms: 1.3 * sound(*terms))
    only = {name: experiment.OFF_POLICY_PROBLEMS[name]}
    monkeypatch.setattr(experiment, "OFF_POLICY_PROBLEMS", only)
    assert run_off_policy(experiment) == 1
    assert "log-smoothing (certified)" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["rare-heavy-weight", "zero-weights"])
def test_the_exact_mean_of_a_weighted_average_is_the_simulated_one(experiment, name):
    law = experiment.OFF_POLICY_PROBLEMS[name].draw.keywords["law"]
    rng = np.random.default_rng(0)
    second = rng.binomial(law.n, law.share, 200_000)
    counts = np.column_stack([law.n - second, second])
    averages = rng.binomial(counts, law.rates) @ law.weights / (counts @ law.weights)
    assert law.mean_of_the_average == pytest.approx(averages.mean(), abs=4e-4)
