"""The problems: a sampler whose true risk is known, and its tables of bounds by status."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import esbounds
from experiments.coverage import cells, centred, gibbs, limited, rules, shapes
from experiments.coverage.models import linear_regression, logistic_regression, noisy_threshold
from experiments.coverage.statistic import gini_trial
from experiments.coverage.trials import finite_losses, heavy_losses, log_normal, pareto, two_valued
from experiments.coverage.violations import RESULTS, Problem

RESULT = RESULTS / "coverage.json"


def zero_one(rates: np.ndarray | list[float], n: int) -> Callable[[np.random.Generator], Any]:
    return partial(finite_losses, values=np.array([0.0, 1.0]), probabilities=two_valued(rates), n=n)


_LEARNT_LAW = rules.EXACT_PROXY | rules.Y_FREE
_FIXED_LAW = _LEARNT_LAW | rules.FIXED_Y_FREE
_UNBOUNDED = rules.ENVELOPED | rules.DECLARED
_FULL_LOSS_RATES = np.linspace(0.02, 0.021, 1000)
_TWO_CLASSES = cells.noisy_cells(300, classes=2)
_CLOSE_RATES = np.linspace(0.3, 0.31, 300)

PROBLEMS = {
    "bernoulli-mid": Problem(
        "One predictor, 0-1 loss at rate 0.3, n = 2,000",
        zero_one([0.3], n=2000),
        {
            "certified": rules.BOUNDED | rules.one_catoni(0.12) | rules.FIXED_ZERO_ONE,
            "conditional": _FIXED_LAW,
        },
        vacuous_from=0.5,
    ),
    # A sample has no error with probability just under δ, which leaves the exact bounds no room.
    "bernoulli-rare": Problem(
        "One predictor, 0-1 loss at rate 0.003, n = 1,000",
        zero_one([0.003], n=1000),
        {
            "certified": rules.BOUNDED | rules.one_catoni(16) | rules.FIXED_ZERO_ONE,
            "conditional": _FIXED_LAW,
        },
        vacuous_from=0.5,
    ),
    "rare-large-loss": Problem(
        "One predictor, a loss of 1,000 at rate 0.001 and else 0, n = 1,000, clip 500",
        partial(
            finite_losses,
            values=np.array([0.0, 1000.0]),
            probabilities=two_valued([0.001]),
            n=1000,
            clip=500.0,  # where (ℓ − b)₊ ≤ ℓ²/(4b) is an equality
        ),
        {"conditional": _UNBOUNDED | _FIXED_LAW, "control": rules.PLUG_IN | rules.SMALL_MOMENT},
        vacuous_from=1000,
    ),
    "log-normal": Problem(
        "One predictor, log-normal loss with σ = 1, n = 2,000, clip 16",
        partial(heavy_losses, law=log_normal(1), n=2000, clip=16.0),
        {"conditional": _UNBOUNDED | _FIXED_LAW, "estimate": rules.PLUG_IN},
    ),
    "pareto": Problem(
        "One predictor, Pareto loss with index 2.5, n = 2,000, clip 16",
        partial(heavy_losses, law=pareto(2.5), n=2000, clip=16.0),
        {"conditional": _UNBOUNDED | _FIXED_LAW, "estimate": rules.PLUG_IN},
    ),
    "pareto-low-clip": Problem(
        "The same with clip 2, so that the tail is most of the gap",
        partial(heavy_losses, law=pareto(2.5), n=2000, clip=2.0),
        {"conditional": _UNBOUNDED, "control": rules.NO_TAIL},
    ),
    "linear-regression": Problem(
        "Gaussian posterior on 4 weights, squared loss, declared target range, n = 20,000",
        partial(linear_regression, n=20_000, weights=np.array([0.5, -0.5, 0.5, -0.5]), noise=0.2),
        {"conditional": rules.ENVELOPED},
        vacuous_from=1 / 12 + 0.2**2 / 3,  # the risk of predicting 0
    ),
    "logistic-regression": Problem(
        "Gaussian posterior on 4 weights, cross-entropy, n = 5,000",
        partial(logistic_regression, n=5000, rates=np.array([0.05, 0.1, 0.8, 0.95])),
        {"certified": rules.ENVELOPED},
        vacuous_from=math.log(2),
    ),
    "erm-mid": Problem(
        "ERM among 10,000 hypotheses, 0-1 loss at rates from 0.3 to 0.301, n = 500",
        zero_one(np.linspace(0.3, 0.301, 10_000), n=500),
        {
            "certified": rules.BOUNDED | rules.one_catoni(0.55),
            "conditional": _LEARNT_LAW,
            "control": rules.PRIOR_FROM_THE_SAMPLE,
        },
        vacuous_from=0.5,
    ),
    # Some hypothesis makes no error with probability just under δ, so all of KL is needed.
    "erm-lucky": Problem(
        "ERM among 1,000 hypotheses, 0-1 loss at rates from 0.0945 to 0.095, n = 100",
        zero_one(np.linspace(0.0945, 0.095, 1000), n=100),
        {"certified": rules.BOUNDED | rules.one_catoni(16), "conditional": _LEARNT_LAW},
        vacuous_from=0.5,
    ),
    "gibbs-graded": Problem(
        "Cold Gibbs posterior on 1,000 hypotheses, a loss of 0, 0.1 or 1, n = 1,000",
        partial(
            finite_losses,
            values=np.array([0.0, 0.1, 1.0]),
            probabilities=np.array([[0.7 - rate, 0.3, rate] for rate in _FULL_LOSS_RATES]),
            n=1000,
            coldness=1.0,
        ),
        {"certified": rules.BOUNDED, "conditional": _LEARNT_LAW},
        vacuous_from=1,
    ),
    "gibbs-log-normal": Problem(
        "Cold Gibbs posterior on 100 equal hypotheses, log-normal loss with σ = 1, n = 300, clip 8",
        partial(heavy_losses, law=log_normal(1), n=300, clip=8.0, hypotheses=100, coldness=0.5),
        {"conditional": _UNBOUNDED | rules.EXACT_PROXY},
    ),
    "smoothed": Problem(
        "ERM among 20, a Lomax(1.2) cross-entropy smoothed by the luckiest of 4 α, n = 500",
        partial(limited.luckiest, family=limited.SMOOTHED, n=500, hypotheses=20),
        {"certified": limited.POSTERIOR},
        vacuous_from=1,
    ),
    "clipped": Problem(
        "ERM among 20, the squared error of a Cauchy prediction clipped to the range, n = 500",
        partial(limited.luckiest, family=limited.CLIPPED, n=500, hypotheses=20),
        {"conditional": limited.POSTERIOR},
        vacuous_from=1,
    ),
    "outside-tolerance": Problem(
        "ERM among 20, a Cauchy error outside the luckiest of 6 tolerances, n = 500",
        partial(limited.luckiest, family=limited.OUTSIDE, n=500, hypotheses=20),
        {"certified": limited.POSTERIOR},
        vacuous_from=1,
    ),
    "clipped-hold-out": Problem(
        "One predictor with that clipped squared error, n = 2,000",
        partial(limited.luckiest, family=limited.CLIPPED, n=2000, hypotheses=1),
        {"conditional": limited.HOLD_OUT, "control": limited.UNPAID_BET},
        vacuous_from=1,
    ),
    "clustered": Problem(
        "A warm Gibbs posterior on 2^4000 hypotheses, a loss of 0.6 ± 0.1, n = 10⁶",
        partial(centred.clustered, cells=4000, n=10**6),
        {
            "certified": centred.BOUNDED | centred.ENVELOPED,
            "conditional": centred.KNOWN_MOMENT,
            "control": centred.TWICE_SHARP,
        },
        vacuous_from=1,
    ),
    "sequences": Problem(
        "A Gaussian head at 8 positions, the mean cross-entropy of a sequence, n = 5,000",
        partial(centred.sequences, n=5000, rates=np.array([0.2, 0.35, 0.6, 0.8]), length=8),
        {"certified": centred.ENVELOPED},
        vacuous_from=math.log(2),
    ),
    "several-outputs": Problem(
        "A Gaussian head with 3 outputs of unlike size, their mean squared error, n = 2,000",
        partial(centred.several_outputs, n=2000, means=np.array([0.0, 0.3, -0.5])),
        {"conditional": centred.ENVELOPED},
        vacuous_from=1,
    ),
    "tied-head": Problem(
        "A head of 100 weights, whose features are those weights scaled to norm 1, n = 500",
        partial(centred.tied_head, n=500, width=100),
        {"control": {"envelope of a head tied to its features": centred.corollary_1}},
    ),
    "weight-draws": Problem(
        "The sample risk of a frozen posterior: 500 unlike examples, 4 passes, a loss of 0 or 3",
        partial(noisy_threshold, margins=np.linspace(0.3, 1, 500), passes=4, cost=3.0),
        {"certified": rules.MONTE_CARLO, "control": rules.SHARED_DRAW},
        vacuous_from=3,
    ),
    "gini": Problem(
        "Gini mean difference of 8 variables that are 0, 0.1 or 1",
        partial(gini_trial, law=esbounds.FiniteSupport([0, 0.1, 1], [0.85, 0.12, 0.03]), n=8),
        {"conditional": rules.STATISTIC},
        vacuous_from=4 / 7,  # four zeros and four ones
    ),
    "margin-two-class": Problem(
        "A linear model memorises 300 inputs, 2 classes, γ, σ and g from grids, n = 100,000",
        partial(cells.memorising_head, law=_TWO_CLASSES, n=100_000),
        {"certified": cells.MARGIN | cells.PRINTED_MARGIN},
        vacuous_from=0.5,
    ),
    "margin-three-class": Problem(
        "A linear model memorises 2,000 inputs, 3 classes, γ, σ and g from grids, n = 10⁶",
        partial(cells.memorising_head, law=cells.noisy_cells(2000, classes=3), n=10**6),
        {"certified": cells.MARGIN, "control": cells.FITTED_FEATURES},
        vacuous_from=2 / 3,
    ),
    "prior-scale-grid": Problem(
        "Gaussian posterior on 300 weights, the best of 16 prior scales, n = 3,000",
        partial(cells.scale_from_a_grid, law=_TWO_CLASSES, n=3000),
        {"certified": {"PAC-Bayes-kl": cells.pac_bayes_kl}},
        vacuous_from=0.5,
    ),
    "rotated": Problem(
        "Gaussian posterior on 30 weights, in the eigenbasis of the sample's inputs, n = 600",
        partial(shapes.rotated, law=cells.noisy_cells(30, 2), n=600),
        {"certified": {"PAC-Bayes-kl": cells.pac_bayes_kl}},
        vacuous_from=0.5,
    ),
    "group-scales": Problem(
        "300 groups of one weight, each with one of 4 prior scales, n = 3,000",
        partial(shapes.group_scales, law=_TWO_CLASSES, n=3000, is_paid=True),
        {"certified": {"PAC-Bayes-kl": cells.pac_bayes_kl}},
        vacuous_from=0.5,
    ),
    "group-scales-unpaid": Problem(
        "The same, with nothing added to the KL",
        partial(shapes.group_scales, law=_TWO_CLASSES, n=3000, is_paid=False),
        {"control": {"groups' scales without their nats": cells.pac_bayes_kl}},
        vacuous_from=0.5,
    ),
    "lemma-6": Problem(
        "The same weights, a prior from 8 resamples of 3,000 separate examples, n = 3,000",
        partial(cells.resampled_prior, law=_TWO_CLASSES, n=3000, separate=True),
        {"certified": {"PAC-Bayes-kl": cells.pac_bayes_kl}},
        vacuous_from=0.5,
    ),
    "lemma-6-leaked": Problem(
        "The same, with resamples of the certification examples",
        partial(cells.resampled_prior, law=_TWO_CLASSES, n=3000, separate=False),
        {"control": {"Lemma 6 prior from the sample": cells.pac_bayes_kl}},
        vacuous_from=0.5,
    ),
    "one-draw": Problem(
        "One draw from a cold Gibbs posterior on 10,000 hypotheses, rates 0.3 to 0.301, n = 500",
        partial(gibbs.best_draw, rates=np.linspace(0.3, 0.301, 10_000), n=500, gamma=1000, tried=1),
        {"certified": gibbs.SINGLE_DRAW, "control": gibbs.NO_DENSITY_RATIO},
        vacuous_from=0.5,
    ),
    "best-draw": Problem(
        "The best of 5,000 draws from a warm Gibbs posterior on the same hypotheses",
        partial(gibbs.best_draw, rates=np.linspace(0.3, 0.301, 10_000), n=500, gamma=2, tried=5000),
        {"certified": gibbs.SINGLE_DRAW, "control": gibbs.UNPAID_DRAWS},
        vacuous_from=0.5,
    ),
    # The vote's risk is 103/52 of the posterior's, so nearly all of the factor 2 is needed.
    "narrow-vote": Problem(
        "A Gibbs posterior on 103 voters, of whom 52 err on each hard input, n = 2,000",
        partial(gibbs.vote, errors=gibbs.narrow_majorities(103), hard_mass=0.2, n=2000, gamma=5),
        {"certified": gibbs.MAJORITY_VOTE, "control": gibbs.UNDOUBLED_VOTE},
        vacuous_from=0.5,
    ),
    "gibbs-every-pattern": Problem(
        "Gibbs posterior on every pattern of errors on 10⁶ inputs, the worst of 5 γ, n = 2,000",
        partial(gibbs.every_pattern, inputs=10**6, rate=0.3, n=2000),
        {
            "certified": gibbs.THEOREM_8,
            "estimate": gibbs.PRINTED_THEOREM_8,
            "control": gibbs.COLDER_POSTERIOR,
        },
        vacuous_from=1,
    ),
    "certify-gibbs-theorem-8": Problem(
        "certify_gibbs on 300 hypotheses, 0-1 loss at rates from 0.3 to 0.31, n = 200",
        partial(gibbs.certified, rates=_CLOSE_RATES, n=200, row="theorem_8"),
        {"certified": {"Theorem 8": gibbs.as_certified}},
        vacuous_from=1,
    ),
    "certify-gibbs-kl": Problem(
        "The same, for the posterior of its other certificate",
        partial(gibbs.certified, rates=_CLOSE_RATES, n=200, row="pac_bayes_kl"),
        {"certified": {"PAC-Bayes-kl": gibbs.as_certified}},
        vacuous_from=1,
    ),
}
