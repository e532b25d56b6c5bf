"""Bounds with no posterior: on a mean of N independent values in [0, 1], and McDiarmid's.

The values need not share one law, except in the binomial bound.
"""

import math

import numpy as np
from scipy.special import betaincc

from esbounds.bounds.binary_kl import inverse
from esbounds.bounds.numerics import Real, Side, is_traced, log, lower_end, maximum, minimum, sqrt

# The stakes η of `betting`, as odds η/(1 − η).
_ODDS = 4.0 ** np.arange(-3, 5)


def hoeffding_kl(mean: Real, count: Real, delta: Real, side: Side = "upper") -> Real:
    """kl⁺ or kl⁻ of (mean, ln(1/δ)/N).

    Hoeffding, "Probability Inequalities for Sums of Bounded Random Variables", Theorem 1.
    """
    return inverse(mean, -log(delta) / count, side)


def empirical_bernstein(
    mean: Real, mean_square: Real, count: Real, delta: Real, side: Side = "upper"
) -> Real:
    """mean ± (√(2s²·ln(2/δ)/N) + 7·ln(2/δ)/(3(N − 1))).

    Maurer and Pontil, "Empirical Bernstein Bounds and Sample Variance Penalization", Theorem 11.
    """
    # The subtraction cancels when the values are nearly constant, so it errs upwards.
    variance = maximum(0.0, mean_square * (1 + 1e-12) - mean**2) * count / (count - 1)
    x = log(2) - log(delta)
    margin = sqrt(2 * variance * x / count) + 7 * x / (3 * (count - 1))
    return minimum(1.0, mean + margin) if side == "upper" else lower_end(mean, margin)


def betting(
    mean: float, mean_square: float, count: int, delta: float, side: Side = "upper"
) -> float:
    """(1 − exp(−g − ln(G/δ)/N))/η at the best of G fixed η, where g ≥ the mean of −ln(1 − ηv).

    Π(1 − ηv_i)/(1 − ηm)^N has a mean of at most 1, so this is Markov's inequality. Since the third
    derivative of −ln(1 − ηv) is positive, the sample of this mean and variance with the largest g
    has two values, one of them 1. The lower side is the upper one of 1 − v.
    """
    variance = max(0.0, mean_square * (1 + 1e-12) - mean**2) + 1e-15
    room = 1 - mean if side == "upper" else mean  # from the mean to the far end
    at_end = variance / (room**2 + variance)
    # In terms of 1 − v: its mean is `room`, it is 0 with probability `at_end`, and else `other`.
    other, eta = room + variance / max(room, 1e-15), _ODDS / (1 + _ODDS)
    g = -at_end * np.log1p(-eta) - (1 - at_end) * np.log1p(-eta * (1 - other))
    bound = float(np.min(-np.expm1(-g - math.log(len(eta) / delta) / count) / eta)) + 1e-12
    return min(1.0, bound) if side == "upper" else max(0.0, 1 - bound)


def constant_bet(
    mean_log: float, stake: float, count: int, delta: float, nats: float = 0.0
) -> float:
    """(1 − exp(−g − (nats + ln(1/δ))/N))/η, where g is the mean of −ln(1 − ηv) over i.i.d. values.

    The stake η may be chosen in hindsight. Ming, Shen and Wang, "Optimized combination of
    independent or simultaneous e-values", Theorem 1.
    """
    return -math.expm1(-mean_log + (math.log(delta) - nats) / count) / stake


def best_bet(values: np.ndarray, delta: float, nats: float = 0.0) -> tuple[float, float]:
    """g and η, for the stake at which `constant_bet` is least."""
    from scipy.optimize import minimize_scalar  # slow to import

    def bet(log_odds: float) -> tuple[float, float]:
        stake = 1 / (1 + math.exp(-log_odds))
        return float(-np.log1p(-stake * values).mean()), stake

    found = minimize_scalar(
        lambda t: constant_bet(*bet(t), len(values), delta, nats), bounds=(-12, 12)
    )
    return bet(found.x)


def clopper_pearson(errors: Real, n: Real, delta: Real) -> Real:
    """The p at which Binomial(n, p) gives at most `errors` with probability δ.

    That probability is the mass above p of Beta(errors + 1, n − errors).
    """
    a, b = errors + 1, n - errors
    if is_traced(a, b, delta):
        from esbounds.bounds import traced

        return traced.beta_upper_quantile(a, b, log(delta))
    if b == 0:
        return 1.0
    # SciPy's own inverse can be far too low at a large n, so its tail function is bisected.
    low, high = 0.0, 1.0
    while (middle := (low + high) / 2) not in (low, high):
        if betaincc(a, b, middle) <= delta:
            high = middle
        else:
            low = middle
    return min(1.0, high * (1 + 1e-9))


def non_negative(
    mean: float, second_moment: float, count: int, delta: float, nats: float = 0.0
) -> float:
    """mean + √(2M·(nats + ln(1/δ))/N), for values v ≥ 0 whose mean square is at most M.

    e^(−λv) ≤ 1 − λv + λ²v²/2, so the lower tail of their mean is sub-Gaussian, with variance M/N.
    """
    return mean + math.sqrt(2 * second_moment * (nats - math.log(delta)) / count)


def mcdiarmid(differences: Real, delta: Real) -> Real:
    """√(½·Σc_k²·ln(2/δ)), the two-sided radius of a function with bounded differences c_k.

    McDiarmid, "On the Method of Bounded Differences".
    """
    if is_traced(differences):
        scale = maximum(differences.max(), 1e-18)  # so that float32 can hold the squares
        norm = scale * sqrt(((differences / scale) ** 2).sum())
    else:
        norm = math.hypot(*differences)
    return norm * sqrt((log(2) - log(delta)) / 2)
