"""The coverage problems that need private parts, since 10,000 runs of training would take hours.

    python -m tests.private_coverage [--repetitions N] [--out FILE]

One puts a sorted file through the split that `train` makes. The others give posteriors over
policies, fitted and drawn in NumPy, to the claims that `certify` states of a learnt policy.
"""

import math
import sys
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr

import esbounds
from esbounds import bounds
from esbounds.bounds.off_policy import clipped_proxy_ceilings, smoothing_grid
from esbounds.certificates.certificate import book
from esbounds.certificates.policies import bounds as claims
from esbounds.data.dataset import fingerprint
from esbounds.data.split import split_for, with_split_seed
from experiments.coverage.off_policy import Outcome, advantages, all_equal, problem_of
from experiments.coverage.rules import Claim, Table
from experiments.coverage.trials import DELTA
from experiments.coverage.violations import RESULTS, Problem, main
from experiments.policies.bandits import Bandit

RESULT = RESULTS / "coverage-private.json"
_POSTERIOR = ("posterior log-smoothing", "posterior efron-stein", "posterior efron-stein, sharp")
_SPLITS = {"default": esbounds.Config(), "constant": esbounds.Config(data={"split_seed": 0})}


class SortedFile(NamedTuple):
    truth: float
    n: int
    default: int  # the errors among each split's certification examples
    constant: int


def sorted_file(rng: Generator, *, rows: int, band: tuple[float, float]) -> SortedFile:
    """A file sorted by a uniform feature, with the label 1 in a band. The predictor says 0."""
    x = np.sort(rng.random(rows))
    data = esbounds.Dataset(x, (band[0] <= x) & (x < band[1]))
    errors = {}
    for name, config in _SPLITS.items():
        part = split_for(np.arange(rows), with_split_seed(config, fingerprint(data))).certification
        errors[name] = int(data.y[part].sum())
    return SortedFile(band[1] - band[0], len(part), **errors)


def hold_out(file: SortedFile, split: str) -> Claim:
    errors = getattr(file, split)
    return Claim(errors / file.n, bounds.clopper_pearson(errors=errors, n=file.n, delta=DELTA))


HASHED_SPLIT: Table = {"Clopper-Pearson, default split": partial(hold_out, split="default")}
CONSTANT_SPLIT: Table = {"split with a constant seed": partial(hold_out, split="constant")}


def _from_claim(claim: claims.ValueBound) -> Claim:
    return Claim(claim.estimate, math.inf, claim.lower(book(DELTA, claim.shares)))


def _smoothing_claim(chosen: np.ndarray, rewards: np.ndarray, kl: float) -> Claim:
    """A posterior's log-smoothing bound. `chosen` is draws × rows; the logger is a fair coin."""
    first, second, n = chosen.mean(axis=0), (chosen**2).mean(axis=0), len(rewards)
    smoothed = [
        claims.SampledMean(mean=first @ t / n, mean_square=second @ t**2 / n, ceiling=t.max())
        for t in np.log1p(np.outer(smoothing_grid(n, fine=True), 2 * rewards))
    ]
    estimate = 2 * first @ rewards / n
    return _from_claim(
        claims.PosteriorLogSmoothing(
            rows=n, estimate=estimate, kl=kl, draws=chosen.size, smoothed=smoothed
        )
    )


def _drawn_proxy(chosen: np.ndarray, draws: int) -> claims.SampledProxy:
    """The drawn variance proxy. With two actions, the copy of a weight W is W or 2 − W."""
    weights, n = 2 * chosen, chosen.shape[1]
    mean = np.mean(weights**2 + (1 + np.abs(weights - 1)) ** 2) / (2 * n)
    ceiling = clipped_proxy_ceilings(np.full(n, 0.5), np.full((1, 2), 0.5)).sum()
    return claims.SampledProxy(mean=mean, ceiling=ceiling, draws=draws)


def _normaliser_claim(
    kind: type, chosen: np.ndarray, for_each_row: np.ndarray, rewards: np.ndarray, kl: float
) -> Claim:
    weights, (draws, n) = 2 * chosen, chosen.shape
    estimates = np.minimum(1, weights @ rewards / np.maximum(weights.sum(axis=1), n))
    return _from_claim(
        kind(
            rows=n,
            estimate=estimates.mean(),
            kl=kl,
            draws=draws,
            estimate_square=np.mean(estimates**2),
            proxy_by_log=_drawn_proxy(chosen, draws),
            proxy_by_row=_drawn_proxy(for_each_row, for_each_row.size),
            y_grid_ratio=4.0,
        )
    )


def posterior(rng: Generator, *, bandit: Bandit, n: int, step: float, draws: int) -> Outcome:
    """The bounds on a posterior N(μ, I) over policies, under the prior N(0, I).

    π_θ takes action 1 in context c with probability Φ(θ_c), whose mean is Φ(μ_c/√2). μ follows
    the log's gradient.
    """
    contexts = len(bandit.rates)
    context, rounds = bandit.rounds(rng, n)
    mean = step * advantages(context, rounds, contexts)
    kl, rewards, sign = float(mean @ mean / 2), rounds["reward"], 2 * rounds["action"] - 1
    for_each_row = ndtr(sign * rng.normal(mean[context], size=(8, n)))
    found = {
        _POSTERIOR[0]: _smoothing_claim(for_each_row, rewards, kl),
        "log-smoothing without its KL": _smoothing_claim(for_each_row, rewards, 0.0),
    }
    if draws:
        second = ndtr(rng.normal(mean, size=(draws, contexts)))
        chosen = np.hstack([1 - second, second])[:, context + contexts * rounds["action"]]
        kinds = claims.PosteriorClippedNormaliser, claims.SharpPosteriorClippedNormaliser
        for name, kind in zip(_POSTERIOR[1:], kinds, strict=True):
            found[name] = _normaliser_claim(kind, chosen, for_each_row, rewards, kl)
    return Outcome(bandit.value(ndtr(np.outer(mean, [-1, 1]) / math.sqrt(2))), found)


PROBLEMS = {
    # Seed 0 leaves too few of this band's positions for certifying, in every file of this size.
    "sorted-file": Problem(
        "One predictor that errs on a band of a feature; 20,000 rows sorted by it, n = 10,000",
        partial(sorted_file, rows=20_000, band=(0.3, 0.4)),
        {"certified": HASHED_SPLIT, "control": CONSTANT_SPLIT},
        vacuous_from=0.5,
    ),
    "posterior": problem_of(
        "A Gaussian posterior fitted to the noise in 30 contexts, 200 draws, n = 500",
        partial(posterior, bandit=all_equal(30, 0.8), n=500, step=0.15, draws=200),
        certified=_POSTERIOR,
    ),
    "posterior-memorises": problem_of(
        "The same in 300 contexts, n = 500",
        partial(posterior, bandit=all_equal(300, 0.8), n=500, step=1.0, draws=0),
        control=("log-smoothing without its KL",),
    ),
}

if __name__ == "__main__":
    sys.exit(main(PROBLEMS, RESULT))
