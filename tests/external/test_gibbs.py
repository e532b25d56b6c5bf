"""`certify_gibbs` against mpmath, against a known true risk, and on bad input."""

import hashlib
import math
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import mpmath as mp
import numpy as np
import oracle
import pytest

from esbounds import Certificate, InputError, certify_gibbs


def coins(rates, n, seed=0):
    return np.random.default_rng(seed).random((len(rates), n)) < np.asarray(rates)[:, None]


ERRORS = coins(np.linspace(0.1, 0.2, 20), 500)
GRADED = np.random.default_rng(1).beta(1, np.linspace(5, 9, 12)[:, None], (12, 300))
MATRICES = {
    "booleans": ERRORS,
    "float64": GRADED,
    "float32, by columns": np.asfortranarray(GRADED, np.float32),
    "float16": GRADED.astype(np.float16),
    "one hypothesis": ERRORS[:1],
    "eight examples": ERRORS[:, :8],
    "a perfect hypothesis": coins([0, 0.01, 1], 400),
    "ties": np.repeat(ERRORS[:2], 3, axis=0),
    "always wrong": np.ones((3, 50), np.uint8),
}


def exact_risks(losses):
    return [mp.fsum(row) / len(row) for row in losses.astype(float).tolist()]


@pytest.mark.parametrize(
    "options",
    [{}, {"gammas": [0, 30, 200, 1e60], "delta": 1e-12, "priors_tried": 7}, {"gammas": [90]}],
    ids=["defaults", "extremes", "one gamma"],
)
@pytest.mark.parametrize("name", MATRICES)
def test_each_row_is_just_above_its_best_bound_on_the_grid(name, options):
    losses = MATRICES[name]
    found, risks, n = certify_gibbs(losses, **options), exact_risks(losses), losses.shape[1]
    grid = options.get("gammas") or [math.sqrt(n) * 2**k for k in range(-4, 40) if 4**k <= 256 * n]
    delta = mp.mpf(options.get("delta", 0.05)) / options.get("priors_tried", 1)

    def sample_risk(q):
        """The oracle's bisection cannot start from 10 to the −10⁵⁷."""
        return min(1, mp.chop(mp.fdot(q, risks), 1e-300))

    def theorem_8(q, gamma):
        return oracle.theorem_8(sample_risk(q), gamma, n, delta / len(grid))

    def pac_bayes_kl(q, gamma):
        return oracle.maurer(sample_risk(q), oracle.divergence_from_uniform(q), n, delta)

    for row, formula in zip(found, [theorem_8, pac_bayes_kl], strict=True):
        gamma, stored = row.inputs["gamma"], row.inputs["probabilities"]
        exact = oracle.gibbs_posterior(risks, gamma)
        least = min(formula(oracle.gibbs_posterior(risks, g), g) for g in grid)
        assert row.inputs["gamma_grid"] == grid
        assert max(formula(exact, gamma), formula(stored, gamma)) <= row.bound <= least * (1 + 1e-9)
        assert stored == pytest.approx([float(p) for p in exact], rel=1e-10, abs=1e-300)
        assert row.empirical == pytest.approx(float(mp.fdot(exact, risks)), rel=1e-10)
        assert row.vacuous == (row.bound == 1)
    divergence = oracle.divergence_from_uniform(found.pac_bayes_kl.inputs["probabilities"])
    assert found.pac_bayes_kl.kl == pytest.approx(float(divergence), abs=1e-12)


@pytest.mark.parametrize(("losses", "loss"), [(ERRORS, "zero-one"), (1.0 * ERRORS, "bounded")])
def test_the_record_says_what_is_certified(losses, loss):
    found = certify_gibbs(losses, delta=0.035, priors_tried=3)
    assert found.theorem_8.weights_hash != found.pac_bayes_kl.weights_hash
    for row, method in zip(found, ["theorem-8", "pac-bayes-kl"], strict=True):
        stored = np.array(row.inputs["probabilities"], "<f8")
        assert row.id == f"gibbs-posterior/{loss}/{method}"
        assert (row.status, row.side, row.n, row.delta) == ("certified", "upper", 500, 0.035)
        assert (row.inputs["hypotheses"], row.inputs["priors_tried"]) == (20, 3)
        assert row.weights_hash == hashlib.sha256(stored.tobytes()).hexdigest()
        assert 0.0349 < sum(map(Fraction, row.delta_spent.values())) <= Fraction(0.035)
        assert row.empirical + row.monte_carlo_slack + row.complexity == pytest.approx(row.bound)
        assert any("one of 3" in sentence for sentence in row.assumptions)
        assert Certificate.model_validate_json(row.model_dump_json()) == row


def test_only_theorem_8_pays_for_the_grid():
    alone, among_useless = (certify_gibbs(ERRORS, gammas=g) for g in ([500], [0, 1e-9, 500]))
    assert among_useless.pac_bayes_kl.bound == alone.pac_bayes_kl.bound
    warm, among_cold = (certify_gibbs(ERRORS, gammas=g) for g in ([50], [50, 1e8, 1e9]))
    assert among_cold.theorem_8.inputs["gamma"] == 50
    assert among_cold.theorem_8.bound > warm.theorem_8.bound
    assert certify_gibbs(ERRORS, gammas=[50, 50.0]) == warm


def test_the_bounds_cover_a_known_risk_that_the_sample_understates():
    rates, delta = np.linspace(0.3, 0.31, 500), 0.05
    cold = [20, 60, 180]  # left to itself, Theorem 8 would stay uniform and not overfit
    rows = [certify_gibbs(coins(rates, 100, seed), gammas=cold, delta=delta) for seed in range(100)]
    for column in zip(*rows, strict=True):
        truth = np.array([rates @ row.inputs["probabilities"] for row in column])
        assert np.mean(truth > [row.empirical for row in column]) > 0.9
        assert np.mean(truth > [row.bound for row in column]) <= delta
        assert max(row.bound for row in column) < 0.6


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
def test_a_large_matrix_is_not_copied(dtype):
    losses = np.zeros((400, 50_000), dtype)
    losses[:-1, :500] = 1
    tracemalloc.start()
    try:
        found = certify_gibbs(losses)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < losses.size / 4
    assert found.pac_bayes_kl.inputs["probabilities"][-1] == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize("value", [math.nan, math.inf, -5e-324, 1 + 2**-52])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_bad_loss_is_located(value, order):
    losses = np.zeros((300, 2000), order=order)
    losses[290, 17] = value
    with pytest.raises(InputError, match=rf"^losses .* row 290, column 17 is {value}"):
        certify_gibbs(losses)


NOT_MATRICES = [None, "losses", [], [[]], [0.5] * 9, [[0.5] * 9, [0.5]], [["0.5"] * 9], [[1j] * 9]]
BAD_ARGUMENTS = {
    "losses": [
        *NOT_MATRICES,
        *map(np.zeros, [(0, 9), (3, 0), (3, 7), (2, 9, 9)]),
        np.ma.masked_equal(np.eye(9), 1),
        np.full((2, 9), 2),
    ],
    "gammas": [[], 5, "12", [1, -1], [math.nan], [math.inf], [None], [[1, 2]]],
    "delta": [0, 1, -0.1, 5e-324, math.nan, None],
    "priors_tried": [0, 1.5, math.inf, None],
}


@pytest.mark.parametrize("argument", BAD_ARGUMENTS)
def test_a_bad_argument_is_named(argument):
    for value in BAD_ARGUMENTS[argument]:
        with pytest.raises(InputError, match=rf"^(each of )?{argument} "):
            certify_gibbs(**{"losses": ERRORS, argument: value})


def test_it_does_not_load_jax():
    script = (
        "import sys, esbounds; esbounds.certify_gibbs([[0] * 8]); assert 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
