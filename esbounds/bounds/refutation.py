"""Tests by which a sample refutes what a certificate assumes, or the certificate itself.

Each refutes a true statement with probability under `FALSE_ALARM`.
"""

import math

import numpy as np

from esbounds.bounds.means import hoeffding_kl

FALSE_ALARM = 1e-9
_STAKES = 4.0 ** np.arange(-8, 8)


def refutes_mean(
    values: np.ndarray,
    most: float,
    n: int,
    *,
    kl: float = 0.0,
    draws: int | None = None,
    share: float = 1.0,
) -> bool:
    """Whether values v ≥ 0, on n independent examples, refute that their true mean is at most m.

    If it is, the bet Π(1 + λv)/(1 + λm) has a mean of at most 1. So for any posterior, the mean of
    u = ln(1 + λv) is at most ln(1 + λm) + (KL + x)/n, except with probability e^−x. Where weights
    were drawn, the same bet on u, over the independent `draws`, bounds that mean from below.

    `values` make up this `share` of the sample, and the rest are 0.
    """
    if share * values.mean() <= most:
        return False
    x = math.log(2 * len(_STAKES) / FALSE_ALARM)
    for stake in _STAKES:
        u = np.log1p(stake * values / most)
        mean = math.expm1(share * np.log1p(u).mean() - x / draws) if draws else share * u.mean()
        if mean > math.log1p(stake) + (kl + x) / n:
            return True
    return False


def moments_refute_mean(
    mean: float, mean_square: float, most: float, n: int, kl: float = 0.0, draws: int | None = None
) -> bool:
    """`refutes_mean` for every sample with these moments.

    Both bets, divided by v, are convex in v. So they win least on zeros and one other value.
    """
    if mean <= most:
        return False
    other = max(mean_square / mean, mean)
    return refutes_mean(np.array([other]), most, n, kl=kl, draws=draws, share=mean / other)


def refutes_sum(total: float, means: float, second_moments: float) -> bool:
    """Whether independent values v ≥ 0 sum to too little for these sums of E v and E v².

    Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Lemma 4.
    """
    return total < means - math.sqrt(-2 * math.log(FALSE_ALARM) * second_moments)


def least_risk(test_mean: float, examples: int, draws: int | None) -> float:
    """The least true mean, of a loss in [0, 1], that its mean on a test set allows."""
    if draws:  # The last draw may serve some examples once more than the others.
        test_mean = hoeffding_kl(max(0.0, test_mean - 1 / draws), draws, FALSE_ALARM / 2, "lower")
    return float(hoeffding_kl(test_mean, examples, FALSE_ALARM / 2, "lower"))
