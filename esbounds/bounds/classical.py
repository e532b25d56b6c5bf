"""Classical bounds on the risk of a loss in [0, 1]. They may exceed 1; their callers cap them."""

import math
from collections.abc import Sequence

import numpy as np
from scipy.special import betaincc

from esbounds.bounds.binary_kl import upper_inverse
from esbounds.bounds.numerics import Real, array_module

FEWEST_EXAMPLES = 8  # Maurer's bound holds from here on


def budget(kl: Real, n: int, delta: float) -> Real:
    """c, such that kl(Q[L̂]‖Q[L]) ≤ c for n ≥ 8. Maurer, "A Note on the PAC Bayesian Theorem"."""
    return (kl + math.log(2 * math.sqrt(n)) - math.log(delta)) / n


def budget_for_any_n(kl: Real, n: int, delta: float) -> Real:
    """The same with n + 1 for 2√n. Dekel, "Derandomizing PAC-Bayes bounds…", Theorem 1."""
    return (kl + math.log1p(n) - math.log(delta)) / n


def pac_bayes_kl(risk: Real, kl: Real, n: int, delta: float) -> Real:
    return upper_inverse(risk, budget(kl, n, delta))


# The next four are upper bounds on kl⁺(risk, c), so they rest on the same event.


def mcallester(risk: Real, c: Real) -> Real:
    return risk + (c / 2) ** 0.5


def refined_pinsker(risk: Real, c: Real) -> Real:
    return risk + (2 * risk * c) ** 0.5 + 2 * c


def quadratic(risk: Real, c: Real) -> Real:
    return ((risk + c / 2) ** 0.5 + (c / 2) ** 0.5) ** 2


def with_lambda(risk: Real, c: Real, lam: Real | None = None) -> Real:
    """Holds for every λ in (0, 2) at once, so by default it takes the best one."""
    if lam is None:
        lam = 2 / ((2 * risk / c + 1) ** 0.5 + 1)
    return (risk + c / lam) / (1 - lam / 2)


def catoni(risk: Real, kl: Real, n: int, delta: float, lambdas: Sequence[float]) -> Real:
    """The least over a declared grid of λ > 0, each value of which gets δ/G."""
    xp, lam = array_module(risk, kl), np.asarray(lambdas)
    c = (kl + math.log(len(lam)) - math.log(delta)) / n
    return xp.min(xp.expm1(-(risk * lam + c)) / np.expm1(-lam))


def unexpected_bernstein(
    risk: Real, mean_square: Real, kl: Real, n: int, delta: float, etas: Sequence[float]
) -> Real:
    """The least over a declared grid of η in (0, 1), each value of which gets δ/G."""
    xp, eta = array_module(risk, mean_square, kl), np.asarray(etas)
    c = (kl + math.log(len(eta)) - math.log(delta)) / n
    weight = (-eta - np.log1p(-eta)) / eta + 1e-15  # the difference cancels at a small η
    return risk + xp.min(mean_square * weight + c / eta)


def clopper_pearson(errors: int, n: int, delta: float) -> float:
    """The p at which Binomial(n, p) gives at most `errors` with probability δ."""
    if errors == n:
        return 1.0
    # SciPy's own inverse can be far too low at a large n, so its tail function is bisected.
    low, high = 0.0, 1.0
    while (middle := (low + high) / 2) not in (low, high):
        if betaincc(errors + 1, n - errors, middle) <= delta:
            high = middle
        else:
            low = middle
    return min(1.0, high * (1 + 1e-9))
