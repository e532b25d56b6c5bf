"""The classical PAC-Bayes bounds on Q[L], for a loss in [0, 1] and n i.i.d. examples.

Each holds for all Q at once, with probability 1 − δ. `mean` is at least Q[L̂], and `square` at least
Q[σ̂²], the mean squared loss; `fourth` is the same of ℓ⁴. A bound may exceed 1; its caller caps it.
"""

from esbounds.bounds.binary_kl import inverse
from esbounds.bounds.method import MEAN, MOMENTS, POWERS, Method
from esbounds.bounds.numerics import (
    Grid,
    Real,
    Side,
    expm1,
    least,
    log,
    log1p,
    minimum,
    sqrt,
    values_and_size,
)

FEWEST_EXAMPLES = 8  # Maurer's bound holds from here on


def budget(kl: Real, n: int, delta: float) -> Real:
    """c = (KL + ln(2√n/δ))/n, for which kl(Q[L̂]‖Q[L]) ≤ c if n ≥ 8.

    Maurer, "A Note on the PAC Bayesian Theorem".
    """
    return (kl + log(2 * sqrt(n)) - log(delta)) / n


def pac_bayes_kl(mean: Real, kl: Real, n: int, delta: float, side: Side = "upper") -> Real:
    """PAC-Bayes-kl: kl⁺(Q[L̂], c), or kl⁻ for the lower side."""
    return inverse(mean, budget(kl, n, delta), side)


def pac_bayes_kl_any_n(mean: Real, kl: Real, n: int, delta: float, side: Side = "upper") -> Real:
    """PAC-Bayes-kl with n + 1 for 2√n. Dekel, "Derandomizing PAC-Bayes bounds…", Theorem 1."""
    return inverse(mean, (kl + log(n + 1) - log(delta)) / n, side)


def mcallester(mean: Real, kl: Real, n: int, delta: float) -> Real:
    """PAC-Bayes-kl, relaxed by Pinsker's inequality."""
    c = budget(kl, n, delta)
    return mean + sqrt(c / 2)


def refined_pinsker(mean: Real, kl: Real, n: int, delta: float) -> Real:
    """PAC-Bayes-kl, relaxed by Dekel's Lemma 2."""
    c = budget(kl, n, delta)
    return mean + sqrt(2 * mean * c) + 2 * c


def quadratic(mean: Real, kl: Real, n: int, delta: float) -> Real:
    """The quadratic bound of Rivasplata, Tankasali and Szepesvári, "PAC-Bayes with Backprop"."""
    c = budget(kl, n, delta)
    return (sqrt(mean + c / 2) + sqrt(c / 2)) ** 2


def pac_bayes_lambda(mean: Real, kl: Real, n: int, delta: float, lam: Real | None = None) -> Real:
    """The λ bound of Thiemann et al., "A Strongly Quasiconvex PAC-Bayesian Bound".

    It holds for every λ in (0, 2) at once, so by default it takes the best one.
    """
    c = budget(kl, n, delta)
    if lam is None:
        lam = 2 / (sqrt(2 * mean / c + 1) + 1)
    return (mean + c / lam) / (1 - lam / 2)


def catoni(mean: Real, kl: Real, n: int, delta: float, lambdas: Grid) -> Real:
    """Catoni's bound, at the best of G declared λ > 0. "PAC-Bayesian Supervised Classification"."""
    lam, size = values_and_size(lambdas)
    c = (kl + log(size) - log(delta)) / n
    return least(expm1(-(mean * lam + c)) / expm1(-lam))


def unexpected_bernstein(
    mean: Real,
    square: Real,
    kl: Real,
    n: int,
    delta: float,
    lambdas: Grid = (),
    etas: Grid | None = None,
) -> Real:
    """The bound of Mhammedi, Grünwald and Guedj, "PAC-Bayes Un-Expected Bernstein Inequality".

    It is at the best of G declared η in (0, 1). By default η = 1 − e^−λ, at which it is a
    relaxation of Catoni's bound on the 0-1 loss.
    """
    declared, size = values_and_size(lambdas if etas is None else etas)
    eta = -expm1(-declared) if etas is None else declared
    c = (kl + log(size) - log(delta)) / n
    weight = (-eta - log1p(-eta)) / eta + 1e-15  # the difference cancels at a small η
    return mean + least(square * weight + c / eta)


def betting(
    mean: Real, square: Real, fourth: Real, kl: Real, n: int, delta: float, lambdas: Grid
) -> Real:
    """(1 − exp(−g − (KL + ln(G/δ))/n))/η at the best of G declared η = 1 − e^−λ.

    It holds for any g ≥ Q[mean −ln(1 − ηℓ)], since (1 − ηℓ)/(1 − ηL) has mean 1. Here g is the
    series Σ(ηℓ)^k/k, with ℓ⁴ for all higher powers, and the Cauchy-Schwarz inequality for ℓ³.
    After Jang, Jun, Kuzborskij and Orabona, "Tighter PAC-Bayes Bounds Through Coin-Betting".
    """
    lam, size = values_and_size(lambdas)
    eta, square = -expm1(-lam), minimum(square, mean)
    fourth = minimum(fourth, square)
    rest = lam * (1 + 1e-15) - eta - eta**2 / 2 - eta**3 / 3  # it cancels at a small λ
    cube = sqrt(square) * sqrt(fourth)
    g = eta * mean + eta**2 / 2 * square + eta**3 / 3 * cube + rest * fourth
    return least(-expm1(-g - (kl + log(size) - log(delta)) / n) / eta)


_KL_SHARES = {"monte-carlo-mean": 0.25, "pac-bayes-kl": 0.75}

METHODS = (
    Method("pac-bayes-kl", MEAN, _KL_SHARES, pac_bayes_kl, two_sided=True),
    Method("pac-bayes-kl-any-n", MEAN, _KL_SHARES, pac_bayes_kl_any_n, two_sided=True),
    Method("mcallester", MEAN, _KL_SHARES, mcallester),
    Method("refined-pinsker", MEAN, _KL_SHARES, refined_pinsker),
    Method("quadratic", MEAN, _KL_SHARES, quadratic),
    Method("lambda", MEAN, _KL_SHARES, pac_bayes_lambda),
    Method("catoni", MEAN, {"monte-carlo-mean": 0.25, "catoni": 0.75}, catoni),
    Method(
        "unexpected-bernstein",
        MOMENTS,
        {"monte-carlo-mean": 0.2, "monte-carlo-square": 0.05, "unexpected-bernstein": 0.75},
        unexpected_bernstein,
    ),
    Method(
        "betting",
        POWERS,
        {
            "monte-carlo-mean": 0.2,
            "monte-carlo-square": 0.025,
            "monte-carlo-fourth": 0.005,
            "betting": 0.77,
        },
        betting,
    ),
)
