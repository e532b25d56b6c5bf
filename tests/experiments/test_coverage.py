"""The coverage experiment, at a few hundred repetitions or fewer."""

import json
import math
from typing import NamedTuple

import numpy as np
import private_coverage
import pytest
from scipy import integrate, stats

from esbounds import bounds
from esbounds.bounds import off_policy as formulas
from experiments.coverage import moment_conditions, off_policy, problems
from experiments.coverage.violations import main, measure

REPETITIONS = 300
OFF_POLICY_REPETITIONS = 80


class QuickRun(NamedTuple):
    status: int
    rows: list[dict]
    called: set[str]


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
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
        arguments = ["--repetitions", str(REPETITIONS), "--out", str(out)]
        status = main(problems.PROBLEMS, problems.RESULT, arguments)
    return QuickRun(status, json.loads(out.read_text(encoding="utf-8"))["rows"], called)


def names(rows):
    return [(row["problem"], row["bound"], row["status"]) for row in rows]


def assert_only_the_controls_fail(rows):
    judged = [row for row in rows if row["status"] != "estimate"]
    controls = [row for row in judged if row["status"] == "control"]
    assert controls
    assert names(row for row in judged if row["above_delta"]) == names(controls)


def assert_a_full_run_is_committed(table, rows):
    committed = json.loads(table.RESULT.read_text(encoding="utf-8"))
    assert committed["repetitions"] == 10_000
    assert committed["problems"] == {name: p.description for name, p in table.PROBLEMS.items()}
    assert names(committed["rows"]) == names(rows)
    assert_only_the_controls_fail(committed["rows"])


def run_one_problem(name, table=problems, repetitions=REPETITIONS):
    return main({name: table.PROBLEMS[name]}, table.RESULT, ["--repetitions", str(repetitions)])


def test_the_bounds_hold_and_the_controls_fail(quick):
    assert_only_the_controls_fail(quick.rows)
    assert quick.status == 0


def test_the_moment_conditions_hold_exactly_and_their_controls_fail():
    found = moment_conditions.measure()
    assert max(found["conditions"].values()) <= 1 < min(found["controls"].values())
    committed = json.loads(moment_conditions.RESULT.read_text())
    assert all(committed[kind] == pytest.approx(found[kind]) for kind in found)


def test_every_public_bound_is_exercised(quick):
    assert quick.called == set(bounds.__all__)


def test_the_committed_result_is_a_full_run_of_these_rows(quick):
    assert_a_full_run_is_committed(problems, quick.rows)


@pytest.mark.parametrize("spoil", [lambda bound: 0.98 * bound, lambda bound: math.nan])
def test_an_unsound_bound_fails_the_run(monkeypatch, capsys, spoil):
    sound = bounds.clopper_pearson
    monkeypatch.setattr(bounds, "clopper_pearson", lambda **terms: spoil(sound(**terms)))
    assert run_one_problem("bernoulli-mid") == 1
    assert "Clopper-Pearson (certified)" in capsys.readouterr().err


def test_a_control_that_holds_fails_the_run(monkeypatch, capsys):
    monkeypatch.setattr(bounds, "efron_stein_grid_radius", lambda **terms: 1e6)
    assert run_one_problem("rare-large-loss") == 1
    assert "plug-in second moment (control)" in capsys.readouterr().err


def test_a_majority_vote_with_too_small_a_factor_fails_the_run(monkeypatch, capsys):
    monkeypatch.setattr(
        bounds, "majority_vote_bound", lambda stochastic_risk: 1.5 * stochastic_risk
    )
    assert run_one_problem("narrow-vote") == 1
    assert "majority vote (certified)" in capsys.readouterr().err


@pytest.mark.parametrize(
    "name", ["margin-two-class", "margin-three-class", "prior-scale-grid", "lemma-6", "one-draw"]
)
def test_the_exact_risk_is_the_limit_of_the_sample_risk(name):
    trial = problems.PROBLEMS[name].draw(np.random.default_rng(0), n=10**10)
    assert trial.risk == pytest.approx(trial.truth, rel=1e-3)


@pytest.mark.parametrize("name", ["linear-regression", "logistic-regression"])
def test_the_closed_form_risk_is_the_mean_of_the_drawn_losses(name):
    """Four weights overfit thousands of examples by far less than the tolerance."""
    rng = np.random.default_rng(0)
    trials = [problems.PROBLEMS[name].draw(rng) for _ in range(200)]
    observed, truth = np.mean([(trial.observed, trial.truth) for trial in trials], axis=0)
    assert observed == pytest.approx(truth, rel=0.01)


@pytest.mark.parametrize(
    ("name", "law"), [("log-normal", stats.lognorm(1)), ("pareto", stats.pareto(2.5))]
)
def test_the_declared_tails_and_moments_are_exact(name, law):
    trial = problems.PROBLEMS[name].draw(np.random.default_rng(0))
    first, _ = integrate.quad(law.sf, trial.clip, np.inf)
    second, _ = integrate.quad(lambda t: 2 * t * law.sf(t), trial.clip, np.inf)
    assert trial.tails == pytest.approx((first, second))
    assert (trial.truth, trial.second_moment) == pytest.approx((law.mean(), law.moment(2)))


@pytest.mark.parametrize(
    ("table", "repetitions"),
    [(off_policy, OFF_POLICY_REPETITIONS), (private_coverage, REPETITIONS)],
    ids=["off-policy", "private"],
)
def test_the_other_bounds_hold_and_their_controls_fail(table, repetitions):
    rows = measure(table.PROBLEMS, repetitions)
    assert_only_the_controls_fail(rows)
    assert_a_full_run_is_committed(table, rows)


def test_an_unsound_off_policy_bound_fails_the_run(monkeypatch, capsys):
    sound = formulas.log_smoothing
    monkeypatch.setattr(formulas, "log_smoothing", lambda *terms: 1.3 * sound(*terms))
    assert run_one_problem("unsupported-worst", off_policy, OFF_POLICY_REPETITIONS) == 1
    assert "log-smoothing (certified)" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["rare-heavy-weight", "zero-weights"])
def test_the_exact_mean_of_a_weighted_average_is_the_simulated_one(name):
    law = off_policy.PROBLEMS[name].draw.keywords["law"]
    rng = np.random.default_rng(0)
    second = rng.binomial(law.n, law.share, 200_000)
    counts = np.column_stack([law.n - second, second])
    averages = rng.binomial(counts, law.rates) @ law.weights / (counts @ law.weights)
    assert law.mean_of_the_average == pytest.approx(averages.mean(), abs=4e-4)
