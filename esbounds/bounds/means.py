"""One-sided bounds on the mean of N independent values in [0, 1], which need not share one law."""

import math

from scipy.special import betaincc

from esbounds.bounds.binary_kl import inverse
from esbounds.bounds.numerics import Side, lower_end


def hoeffding_kl(mean: float, count: int, delta: float, side: Side = "upper") -> float:
    """kl⁺ or kl⁻ of (mean, ln(1/δ)/N).

    Hoeffding, "Probability Inequalities for Sums of Bounded Random Variables", Theorem 1.
    """
    return inverse(mean, -math.log(delta) / count, side)


def empirical_bernstein(
    mean: float, mean_square: float, count: int, delta: float, side: Side = "upper"
) -> float:
    """mean ± (√(2s²·ln(2/δ)/N) + 7·ln(2/δ)/(3(N − 1))).

    Maurer and Pontil, "Empirical Bernstein Bounds and Sample Variance Penalization", Theorem 11.
    """
    # The subtraction cancels when the values are nearly constant, so it errs upwards.
    variance = max(0.0, mean_square * (1 + 1e-12) - mean**2) * count / (count - 1)
    x = math.log(2) - math.log(delta)
    margin = math.sqrt(2 * variance * x / count) + 7 * x / (3 * (count - 1))
    return min(1.0, mean + margin) if side == "upper" else lower_end(mean, margin)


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
