"""The classical PAC-Bayes bounds.

Each needs a loss in [0, 1] and n i.i.d. examples that the prior never saw, and holds with
probability 1 − δ for all Q at once. q is at least Q[L̂], and c = (KL + ln(2√n/δ))/n.
"""

from collections.abc import Iterable

from esbounds.bounds import classical, grids
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.numerics import Real, Side, capped


@check.over_arrays
def pac_bayes_kl(
    *, empirical_risk: Real, kl: Real, n: Real, delta: Real, side: Side = "upper"
) -> Real:
    """Q[L] ≤ kl⁺(Q[L̂], (KL + ln(2√n/δ))/n), with probability 1 − δ, for all Q at once.

    Needs a loss in [0, 1] and n ≥ 8 i.i.d. examples that the prior never saw. The lower side
    uses kl⁻, and holds together with the upper one. For a loss in [0, H], divide the empirical
    risk by H, and multiply the bound by H.
    Source: Maurer, "A Note on the PAC Bayesian Theorem".

    >>> round(pac_bayes_kl(empirical_risk=0.02, kl=10, n=30_000, delta=0.05), 4)
    0.0254
    """
    return classical.pac_bayes_kl(*_checked(empirical_risk, kl, n, delta), check.side(side))


@check.over_arrays
def pac_bayes_kl_any_n(
    *, empirical_risk: Real, kl: Real, n: Real, delta: Real, side: Side = "upper"
) -> Real:
    """`pac_bayes_kl` with n + 1 in place of 2√n. It is looser, and holds from n = 1.

    Source: Dekel, "Derandomizing PAC-Bayes bounds and distribution dependent priors", Theorem 1.

    >>> round(pac_bayes_kl_any_n(empirical_risk=0.02, kl=10, n=30_000, delta=0.05), 4)
    0.026
    """
    risk, kl, n, delta = _checked(empirical_risk, kl, n, delta, least=1)
    return classical.pac_bayes_kl_any_n(risk, kl, n, delta, check.side(side))


@check.over_arrays
def mcallester(*, empirical_risk: Real, kl: Real, n: Real, delta: Real) -> Real:
    """Q[L] ≤ q + √(c/2), with q = Q[L̂] and c = (KL + ln(2√n/δ))/n.

    It is `pac_bayes_kl`, under the same conditions, relaxed by Pinsker's inequality.
    Source: McAllester, "PAC-Bayesian Model Averaging", with Maurer's constant.

    >>> round(mcallester(empirical_risk=0.02, kl=10, n=30_000, delta=0.05), 4)
    0.0377
    """
    return capped(classical.mcallester(*_checked(empirical_risk, kl, n, delta)))


@check.over_arrays
def refined_pinsker(*, empirical_risk: Real, kl: Real, n: Real, delta: Real) -> Real:
    """Q[L] ≤ q + √(2qc) + 2c, with q and c as in `mcallester`, under the same conditions.

    Source: Dekel, "Derandomizing PAC-Bayes bounds and distribution dependent priors", Lemma 2.

    >>> round(refined_pinsker(empirical_risk=0.02, kl=10, n=30_000, delta=0.05), 4)
    0.0263
    """
    return capped(classical.refined_pinsker(*_checked(empirical_risk, kl, n, delta)))


@check.over_arrays
def pac_bayes_quadratic(*, empirical_risk: Real, kl: Real, n: Real, delta: Real) -> Real:
    """Q[L] ≤ (√(q + c/2) + √(c/2))², with q and c as in `mcallester`, under the same conditions.

    Source: Rivasplata, Tankasali and Szepesvári, "PAC-Bayes with Backprop".

    >>> round(pac_bayes_quadratic(empirical_risk=0.02, kl=10, n=30_000, delta=0.05), 4)
    0.0257
    """
    return capped(classical.quadratic(*_checked(empirical_risk, kl, n, delta)))


@check.over_arrays
def pac_bayes_lambda(
    *, empirical_risk: Real, kl: Real, n: Real, delta: Real, lam: Real | None = None
) -> Real:
    """Q[L] ≤ q/(1 − λ/2) + c/(λ(1 − λ/2)), with q, c and the conditions as in `mcallester`.

    It holds for all λ in (0, 2) at once. The default is the best, where it equals
    `pac_bayes_quadratic`.
    Source: Thiemann, Igel, Wintenberger and Seldin, "A Strongly Quasiconvex PAC-Bayesian Bound".

    >>> round(pac_bayes_lambda(empirical_risk=0.02, kl=10, n=30_000, delta=0.05, lam=1), 4)
    0.0413
    """
    lam = None if lam is None else check.below("lam", lam, 2)
    return capped(classical.pac_bayes_lambda(*_checked(empirical_risk, kl, n, delta), lam))


@check.over_arrays
def catoni(
    *,
    empirical_risk: Real,
    kl: Real,
    n: Real,
    delta: Real,
    lambdas: Iterable[Real] | None = None,
) -> Real:
    """Q[L] ≤ (1 − exp(−λ·Q[L̂] − (KL + ln(G/δ))/n))/(1 − e^−λ), at the best of G values of λ > 0.

    Needs a loss in [0, 1], n i.i.d. examples that the prior never saw, and `lambdas` fixed before
    they were read. The default is 8, 4, 2, ..., down to 4/√n.
    Source: Catoni, "PAC-Bayesian Supervised Classification".

    >>> round(catoni(empirical_risk=0.02, kl=10, n=30_000, delta=0.05), 4)
    0.0248
    """
    risk, kl, n, delta = _checked(empirical_risk, kl, n, delta, least=1)
    if lambdas is None:
        return capped(classical.catoni(risk, kl, n, delta, grids.lambda_grid(n)))
    grid = check.each("lambdas", lambdas, check.magnitude)
    return capped(classical.catoni(risk, kl, n, delta, grid))


@check.over_arrays
def unexpected_bernstein(
    *,
    empirical_risk: Real,
    empirical_second_moment: Real,
    kl: Real,
    n: Real,
    delta: Real,
    etas: Iterable[Real] | None = None,
) -> Real:
    """Q[L] ≤ Q[L̂] + Q[σ̂²]·(−η − ln(1 − η))/η + (KL + ln(G/δ))/(ηn), at the best of G values of η.

    The conditions are `catoni`'s, with each η in (0, 1); by default 1 − e^−λ for its default λ.
    σ̂² is the mean squared loss, not the variance.
    Source: Mhammedi, Grünwald and Guedj, "PAC-Bayes Un-Expected Bernstein Inequality".

    >>> round(unexpected_bernstein(
    ...     empirical_risk=0.02, empirical_second_moment=0.002, kl=10, n=30_000, delta=0.05), 4)
    0.0218
    """
    risk, kl, n, delta = _checked(empirical_risk, kl, n, delta, least=1)
    square = check.unit("empirical_second_moment", empirical_second_moment)
    if etas is None:
        lambdas = grids.lambda_grid(n)
        return capped(classical.unexpected_bernstein(risk, square, kl, n, delta, lambdas))
    grid = check.each("etas", etas, lambda name, eta: check.below(name, eta, 1))
    return capped(classical.unexpected_bernstein(risk, square, kl, n, delta, etas=grid))


@check.over_arrays
def betting(
    *,
    empirical_risk: Real,
    empirical_second_moment: Real,
    empirical_fourth_moment: Real | None = None,
    kl: Real,
    n: Real,
    delta: Real,
    lambdas: Iterable[Real] | None = None,
) -> Real:
    """Q[L] ≤ (1 − exp(−g − (KL + ln(G/δ))/n))/η, at the best of G values of η = 1 − e^−λ.

    g bounds Q[mean −ln(1 − ηℓ)] from the means of ℓ, ℓ² and ℓ⁴. Without the last, the second stands
    in. The conditions and the default λ are `catoni`'s. It is that bound on a 0-1 loss, and is
    never above it or `unexpected_bernstein`.
    After Jang, Jun, Kuzborskij and Orabona, "Tighter PAC-Bayes Bounds Through Coin-Betting".

    >>> round(betting(empirical_risk=0.02, empirical_second_moment=0.002,
    ...     empirical_fourth_moment=1e-4, kl=10, n=30_000, delta=0.05), 4)
    0.0214
    """
    risk, kl, n, delta = _checked(empirical_risk, kl, n, delta, least=1)
    square = fourth = check.unit("empirical_second_moment", empirical_second_moment)
    if empirical_fourth_moment is not None:
        fourth = check.unit("empirical_fourth_moment", empirical_fourth_moment)
    grid = (
        grids.lambda_grid(n) if lambdas is None else check.each("lambdas", lambdas, check.magnitude)
    )
    return capped(classical.betting(risk, square, fourth, kl, n, delta, grid))


def _checked(
    risk: Real, kl: Real, n: Real, delta: Real, *, least: Real = classical.FEWEST_EXAMPLES
) -> tuple[Real, Real, Real, Real]:
    return (
        check.unit("empirical_risk", risk),
        check.non_negative("kl", kl),
        check.count("n", n, least),
        check.delta(delta),
    )
