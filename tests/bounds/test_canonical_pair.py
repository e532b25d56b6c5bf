"""The inequalities behind the radius, summed exactly over every sample of a small problem."""

import functools
import itertools
import math

import numpy as np
import oracle
import pytest
from scipy.special import log_softmax, logsumexp
from scipy.stats import multinomial

from esbounds import bounds
from esbounds.bounds.efron_stein import SHARP

N = 5
VALUES = [0.0, 1.0, 7.0]
LAWS = {
    "uniform": [1 / 3] * 3,
    "skewed": [0.9, 0.09, 0.01],
    "nearly-constant": [1e-4, 1e-6, 1 - 1e-4 - 1e-6],
}
TABLE = np.random.default_rng(0).standard_cauchy([len(VALUES)] * N)
STATISTICS = {
    "mean": np.mean,
    "u-statistic": lambda x: np.mean([abs(a - b) for a, b in itertools.combinations(x, 2)]),
    "max": np.max,
    "ratio": lambda x: x @ np.arange(N) / (0.1 + x.sum()),
    "table": lambda x: TABLE[tuple(np.searchsorted(VALUES, x))],
}


@functools.cache
def enumerated(statistic, law):
    return oracle.Enumeration(STATISTICS[statistic], VALUES, LAWS[law], N)


def largest_log_moment(problem, shrink=1.0):
    """The largest ln E exp(λΔ − λ²V/2), over λ of both signs and of every size that matters."""
    sizes = np.logspace(-4, 4, 400) / math.sqrt(problem.mean_proxy)
    lam = np.concatenate([-sizes, sizes])[:, None]
    exponents = lam * problem.gaps - lam**2 * shrink * problem.proxies / 2
    return logsumexp(exponents, b=problem.chances, axis=1).max()


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("statistic", STATISTICS)
def test_the_gap_and_its_proxy_are_a_canonical_pair(statistic, law):
    assert largest_log_moment(enumerated(statistic, law)) <= 1e-13


@pytest.mark.parametrize("law", LAWS)
@pytest.mark.parametrize("statistic", STATISTICS)
def test_nine_sixteenths_of_the_proxy_is_canonical_too(statistic, law):
    assert largest_log_moment(enumerated(statistic, law), shrink=SHARP) <= 1e-13


def test_half_the_proxy_is_not():
    assert largest_log_moment(enumerated("mean", "skewed"), shrink=0.5) > 1e-4


@pytest.mark.parametrize("law", LAWS)
def test_less_than_half_the_proxy_of_a_mean_is_not_canonical(law):
    """For a mean E[V] is twice the variance, and no canonical V has a mean under the variance."""
    assert largest_log_moment(enumerated("mean", law), shrink=0.49) > 1e-9


@pytest.mark.parametrize("statistic", STATISTICS)
def test_a_tenth_of_the_proxy_is_not_canonical(statistic):
    assert largest_log_moment(enumerated(statistic, "skewed"), shrink=0.1) > 0.01


def test_the_brute_force_proxy_of_a_mean_has_its_closed_form():
    problem, p, x = enumerated("mean", "skewed"), np.array(LAWS["skewed"]), np.array(VALUES)
    squares = (x - p @ x) ** 2
    expected = [(squares[list(sample)] + p @ squares).sum() / N**2 for sample in problem.outcomes]
    assert problem.proxies == pytest.approx(expected, rel=1e-12)


GIBBS_LAWS = {"uniform": [0.25] * 4, "skewed": [0.8, 0.15, 0.04, 0.01]}


class Gibbs:
    """A finite class, and its Gibbs posterior on every sample.

    The losses share one risk and one variance, so the posterior follows noise alone. A mean's V
    does not depend on the order, so a sample is its counts, which allows a larger n.
    """

    def __init__(self, law, sharpness, n=20):
        rng, p = np.random.default_rng(1), np.array(GIBBS_LAWS[law])
        losses = rng.exponential(size=(32, len(p)))
        centred = losses - (losses @ p)[:, None]
        centred /= np.sqrt(centred**2 @ p)[:, None]
        samples = itertools.combinations_with_replacement(range(len(p)), n)
        counts = np.array([np.bincount(sample, minlength=len(p)) for sample in samples])
        self.chances = multinomial.pmf(counts, n, p)
        gaps = counts @ centred.T / n
        log_prior = log_softmax(rng.normal(size=len(losses)))
        log_posterior = log_softmax(log_prior - sharpness * gaps, axis=1)
        posterior = np.exp(log_posterior)
        self.kls = np.maximum(0, (posterior * (log_posterior - log_prior)).sum(axis=1))
        self.gaps = (posterior * gaps).sum(axis=1)
        self.proxies = (posterior * ((counts + n * p) @ centred.T**2 / n**2)).sum(axis=1)
        self.mean_proxy = self.chances @ self.proxies

    def chance_of_exceeding(self, radius):
        radii = [radius(v, kl) for v, kl in zip(self.proxies, self.kls, strict=True)]
        return self.chances @ (abs(self.gaps) > radii)


@pytest.fixture(
    scope="module",
    params=itertools.product(GIBBS_LAWS, [0, 3, 1e3]),
    ids=lambda pair: f"{pair[0]}-{pair[1]}",
)
def gibbs(request):
    return Gibbs(*request.param)


def mixture_moment(problem, y, kls):
    """The left side of Eq. 16."""
    total = y + problem.proxies
    return problem.chances @ (np.sqrt(y / total) * np.exp(problem.gaps**2 / (2 * total) - kls))


def test_the_mixture_over_lambda_has_a_mean_of_at_most_one(gibbs):
    assert gibbs.chances.sum() == pytest.approx(1, abs=1e-12)
    for y in gibbs.mean_proxy * np.logspace(-4, 4, 17):
        assert mixture_moment(gibbs, y, gibbs.kls) <= 1


def test_the_mixture_needs_its_kl_term():
    problem = Gibbs("uniform", 1e3)
    assert mixture_moment(problem, 2 * problem.mean_proxy, kls=0) > 1


@pytest.mark.parametrize("delta", [1e-3, 0.05, 0.9])
def test_the_tight_radius_fails_with_probability_at_most_delta(gibbs, delta):
    y = gibbs.mean_proxy / 4

    def radius(v, kl):
        return bounds.efron_stein_radius(variance_proxy=v, kl=kl, delta=delta, y=y)

    assert gibbs.chance_of_exceeding(radius) <= delta


def test_the_y_free_radius_fails_with_probability_at_most_delta(gibbs):
    def radius(v, kl):
        return bounds.efron_stein_y_free_radius(
            variance_proxy=v, mean_variance_proxy=gibbs.mean_proxy, kl=kl, delta=0.05
        )

    assert gibbs.chance_of_exceeding(radius) <= 0.05


def test_a_third_of_the_tight_radius_fails_too_often():
    problem = Gibbs("uniform", 1e3)

    def radius(v, kl):
        y = problem.mean_proxy / 4
        return bounds.efron_stein_radius(variance_proxy=v, kl=kl, delta=0.05, y=y) / 3

    assert problem.chance_of_exceeding(radius) > 0.05


@pytest.mark.parametrize("ratio", [0.5, 1.5, 2, 3, 100])
def test_a_declared_moment_covers_what_the_clip_hides(ratio):
    """(ℓ − b)₊ ≤ ℓ²/(4b), with equality at ℓ = 2b. The huge n leaves next to no radius."""
    clip = 3.0
    loss = ratio * clip
    bound = bounds.declared_moment_bound(
        clipped_risk=min(loss, clip),
        clipped_second_moment=min(loss, clip) ** 2,
        clip=clip,
        clip_choices=1,
        second_moment=loss**2,
        kl=0,
        n=10**18,
        delta=0.05,
    )
    assert bound >= loss
    assert (bound < loss * (1 + 1e-6)) == (ratio == 2)
