"""Classical upper bounds on the risk of a loss in [0, 1]."""

import math

from scipy.special import betainccinv

from esbounds.bounds.binary_kl import upper_inverse
from esbounds.bounds.numerics import Real

FEWEST_EXAMPLES = 8  # Maurer's bound holds from here on


def pac_bayes_kl(risk: Real, kl: Real, n: int, delta: float) -> Real:
    """kl⁺(risk, (KL + ln(2√n/δ))/n), for n ≥ 8. Maurer, "A Note on the PAC Bayesian Theorem"."""
    return upper_inverse(risk, (kl + math.log(2 * math.sqrt(n)) - math.log(delta)) / n)


def hoeffding_kl(mean: float, count: int, delta: float) -> float:
    """kl⁺(mean, ln(1/δ)/count), for independent values that need not share one law.

    Hoeffding, "Probability Inequalities for Sums of Bounded Random Variables", Theorem 1.
    """
    return upper_inverse(mean, -math.log(delta) / count)


def empirical_bernstein(mean: float, mean_square: float, count: int, delta: float) -> float:
    """mean + √(2s²·ln(2/δ)/N) + 7·ln(2/δ)/(3(N − 1)), for N independent values.

    Maurer and Pontil, "Empirical Bernstein Bounds and Sample Variance Penalization", Theorem 11.
    """
    # The subtraction cancels when the values are nearly constant, so it errs upwards.
    variance = max(0.0, mean_square * (1 + 1e-12) - mean**2) * count / (count - 1)
    x = math.log(2) - math.log(delta)
    return min(1.0, mean + math.sqrt(2 * variance * x / count) + 7 * x / (3 * (count - 1)))


def clopper_pearson(errors: int, n: int, delta: float) -> float:
    """The p at which Binomial(n, p) gives at most `errors` with probability δ."""
    if errors == n:
        return 1.0
    # SciPy's inverse is iterative, and so less exact than a closed formula.
    return min(1.0, float(betainccinv(errors + 1, n - errors, delta)) * (1 + 1e-9))
