"""Bounds with no posterior: on a mean of N independent values in [0, 1], and McDiarmid's.

The values need not share one law, except in the binomial bound.
"""

import math

from scipy.special import betaincc

from esbounds.bounds.binary_kl import inverse
from esbounds.bounds.numerics import Real, Side, is_traced, log, lower_end, maximum, minimum, sqrt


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
