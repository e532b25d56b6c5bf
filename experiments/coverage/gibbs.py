"""Gibbs posteriors on finite classes: their own risk, one draw's, and their majority vote's."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import expit, log_softmax, logit, softmax, xlogy

import esbounds
from esbounds import bounds
from experiments.coverage.rules import Claim, Table
from experiments.coverage.trials import DELTA

COLDNESSES = (0.25, 0.5, 1, 2, 4)  # γ/n


class Draw(NamedTuple):
    truth: float
    risk: float
    log_density_ratio: float
    n: int
    tried: int


def best_draw(rng: Generator, *, rates: np.ndarray, n: int, gamma: float, tried: int) -> Draw:
    """The best of `tried` draws from a Gibbs posterior. Each h errs at `rates[h]`, on its own."""
    risks = rng.binomial(n, rates) / n
    log_posterior = log_softmax(-gamma * risks)
    drawn = rng.choice(len(rates), tried, p=np.exp(log_posterior))
    best = drawn[risks[drawn].argmin()]
    return Draw(rates[best], risks[best], log_posterior[best] + math.log(len(rates)), n, tried)


def single_draw(d: Draw) -> Claim:
    terms = {"log_density_ratio": d.log_density_ratio, "n": d.n, "delta": DELTA / d.tried}
    return Claim(d.risk, bounds.single_draw_bound(empirical_risk=d.risk, **terms))


class Vote(NamedTuple):
    truth: float  # the vote's risk
    risk: float  # Q[L̂]
    kl: float
    n: int


def narrow_majorities(prime: int) -> np.ndarray:
    """Errors as voters × inputs. None errs on input 0, and on each other just over half do."""
    is_square = np.isin(np.arange(prime), np.arange(prime) ** 2 % prime)
    return np.column_stack([np.zeros(prime), [np.roll(is_square, h) for h in range(prime)]])


def vote(rng: Generator, *, errors: np.ndarray, hard_mass: float, n: int, gamma: float) -> Vote:
    hard = errors.shape[1] - 1
    law = np.r_[1 - hard_mass, np.full(hard, hard_mass / hard)]
    risks = errors @ rng.multinomial(n, law) / n
    posterior = softmax(-gamma * risks)
    kl = max(0.0, xlogy(posterior, posterior * len(posterior)).sum())
    return Vote(law @ (posterior @ errors >= 0.5), posterior @ risks, kl, n)


def stochastic_risk(v: Vote) -> Claim:
    return Claim(v.risk, bounds.pac_bayes_kl(empirical_risk=v.risk, kl=v.kl, n=v.n, delta=DELTA))


def majority_vote(v: Vote) -> Claim:
    return Claim(2 * v.risk, bounds.majority_vote_bound(stochastic_risk=stochastic_risk(v).upper))


class Gibbs(NamedTuple):
    truth: float
    risk: float
    gamma: float
    n: int


def every_pattern(rng: Generator, *, inputs: int, rate: float, n: int) -> Gibbs:
    """A Gibbs posterior on every pattern of errors, at the γ whose bound is nearest to failing.

    The base measure errs at `rate` on each input, so the posterior factorises.
    """
    _, repeats = np.unique(rng.integers(inputs, size=n), return_counts=True)

    def posterior(coldness: float) -> Gibbs:
        errs = expit(logit(rate) - coldness * repeats)
        truth = (errs.sum() + rate * (inputs - len(repeats))) / inputs
        return Gibbs(truth, errs @ repeats / n, coldness * n, n)

    def gap_used(g: Gibbs) -> float:
        return (g.truth - g.risk) / (theorem_8(g).upper - g.risk)

    return max(map(posterior, COLDNESSES), key=gap_used)


def theorem_8(g: Gibbs) -> Claim:
    terms = {"gamma": g.gamma, "n": g.n, "delta": DELTA / len(COLDNESSES)}
    return Claim(g.risk, bounds.gibbs_posterior_bound(empirical_risk=g.risk, **terms))


def printed_theorem_8(g: Gibbs) -> Claim:
    log_term = math.log((g.n + 1) * len(COLDNESSES) / DELTA)
    c = math.sqrt(2 * g.gamma * log_term) / g.n**1.5 + (g.gamma / g.n) ** 2 / 2 + log_term / g.n
    return Claim(g.risk, bounds.kl_inverse_upper(g.risk, c))


class Certified(NamedTuple):
    truth: float
    risk: float
    bound: float


def certified(rng: Generator, *, rates: np.ndarray, n: int, row: str) -> Certified:
    """One certificate of `certify_gibbs`, with the true risk of the posterior that it names."""
    errors = rng.random((len(rates), n)) < rates[:, None]
    found = getattr(esbounds.certify_gibbs(errors, delta=DELTA), row)
    return Certified(rates @ found.inputs["probabilities"], found.empirical, found.bound)


def as_certified(c: Certified) -> Claim:
    return Claim(c.risk, c.bound)


SINGLE_DRAW: Table = {"single draw": single_draw}
MAJORITY_VOTE: Table = {"majority vote": majority_vote}
THEOREM_8: Table = {"Theorem 8": theorem_8}
PRINTED_THEOREM_8: Table = {"Theorem 8 with the printed √(2γ)": printed_theorem_8}

# Each of these breaks one condition of a bound above.
UNPAID_DRAWS: Table = {"best draw without paying J": lambda d: single_draw(d._replace(tried=1))}
NO_DENSITY_RATIO: Table = {
    "single draw without its density ratio": lambda d: single_draw(
        d._replace(log_density_ratio=0.0)
    ),
}
UNDOUBLED_VOTE: Table = {"majority vote without its factor 2": stochastic_risk}
COLDER_POSTERIOR: Table = {
    "posterior 10 times colder than its γ": lambda g: theorem_8(g._replace(gamma=g.gamma / 10)),
}
