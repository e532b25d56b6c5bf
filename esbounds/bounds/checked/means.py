"""The inverses of kl, and bounds with no posterior: on a fixed predictor, or on sampled means."""

from collections.abc import Iterable
from typing import Any

from esbounds.bounds import binary_kl, means
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.numerics import Real, Side, capped, is_traced, minimum, round_down, round_up
from esbounds.errors import InputError


@check.over_arrays
def kl_inverse_upper(q: Real, c: Real) -> Real:
    """The largest p with kl(q‖p) ≤ c, for q in [0, 1] and c ≥ 0. Never under the true root.

    >>> round(kl_inverse_upper(0.1, 0.05), 4)
    0.2201
    """
    return binary_kl.upper_inverse(check.unit("q", q), _budget(c))


@check.over_arrays
def kl_inverse_lower(q: Real, c: Real) -> Real:
    """The smallest p with kl(q‖p) ≤ c, for q in [0, 1] and c ≥ 0. Never over the true root.

    >>> round(kl_inverse_lower(0.1, 0.05), 4)
    0.0313
    """
    return binary_kl.lower_inverse(check.unit("q", q), _budget(c))


@check.over_arrays
def hold_out(*, empirical_risk: Real, n: Real, delta: Real) -> Real:
    """L ≤ kl⁺(L̂, ln(1/δ)/n), with probability 1 − δ.

    Needs a loss in [0, 1], and a predictor that never saw the n i.i.d. examples. A stochastic
    one draws its weights afresh for each.
    Source: Hoeffding, "Probability Inequalities for Sums of Bounded Random Variables", Theorem 1.

    >>> round(hold_out(empirical_risk=0.02, n=30_000, delta=0.05), 4)
    0.022
    """
    risk = check.unit("empirical_risk", empirical_risk)
    return means.hoeffding_kl(risk, check.count("n", n, 1), check.delta(delta))


@check.over_arrays
def hold_out_betting(*, losses: Any, delta: float) -> float:
    """L ≤ (1 − exp(−g − ln(1/δ)/n))/η at the best η, where g is the mean of −ln(1 − ηℓ).

    The conditions are `hold_out`'s, which it beats where the losses vary little. Give each
    example's loss, or its mean over draws of its own. They cannot be traced.
    Source: Ming, Shen and Wang, "Optimized combination of independent or simultaneous e-values".

    >>> round(hold_out_betting(losses=[0.01, 0.03] * 15_000, delta=0.05), 4)
    0.0201
    """
    values, delta = check.finite_array("losses", losses), check.delta(delta)
    if values.ndim != 1 or values.min() < 0 or values.max() > 1:
        raise InputError("losses must hold one number in [0, 1] for each example")
    return capped(means.constant_bet(*means.best_bet(values, delta), len(values), delta))


@check.over_arrays
def clopper_pearson(*, errors: Real, n: Real, delta: Real) -> Real:
    """The error rate at which at most `errors` of n have probability δ: an exact hold-out bound.

    Needs the 0-1 loss, and a predictor that never saw the n i.i.d. examples.
    Source: Clopper and Pearson, "The Use of Confidence or Fiducial Limits Illustrated in the Case
    of the Binomial".

    >>> round(clopper_pearson(errors=600, n=30_000, delta=0.05), 4)
    0.0214
    """
    n, errors = check.count("n", n, 1), check.count("errors", errors, 0)
    errors = check.require(
        errors <= n, errors, lambda: f"errors must be at most n = {n:.0f}, not {errors:.0f}"
    )
    return means.clopper_pearson(errors, n, check.delta(delta))


@check.over_arrays
def monte_carlo_kl(
    *, mean: Real, draws: Real, delta: Real, ceiling: Real = 1.0, side: Side = "upper"
) -> Real:
    """The expected mean is at most H·kl⁺(mean/H, ln(1/δ)/N), with probability 1 − δ.

    Needs N = `draws` independent values in [0, H], H = `ceiling`, that need not share one law.
    N counts independent weight draws: examples that share a draw make one value between them.
    The lower side uses kl⁻, and is another event with a δ of its own. Source: as `hold_out`.

    >>> round(monte_carlo_kl(mean=0.02, draws=300_000, delta=0.01), 4)
    0.0208
    """
    top = check.magnitude("ceiling", ceiling)
    unit_mean = check.up_to("mean", mean, top) / top
    count, delta = check.count("draws", draws, 1), check.delta(delta)
    return _rescaled(means.hoeffding_kl(unit_mean, count, delta, check.side(side)), top, side)


@check.over_arrays
def monte_carlo_bernstein(
    *,
    mean: Real,
    mean_square: Real,
    draws: Real,
    delta: Real,
    ceiling: Real = 1.0,
    side: Side = "upper",
) -> Real:
    """The expected mean is at most mean + √(2s²·ln(2/δ)/N) + 7H·ln(2/δ)/(3(N − 1)).

    As `monte_carlo_kl`, and tighter when the sample variance s² is small. Pick one beforehand.
    Source: Maurer and Pontil, "Empirical Bernstein Bounds and Sample Variance Penalization".

    >>> round(monte_carlo_bernstein(mean=0.02, mean_square=0.001, draws=300_000, delta=0.01), 4)
    0.0202
    """
    top = check.magnitude("ceiling", ceiling)
    first = check.up_to("mean", mean, top) / top
    second = check.up_to("mean_square", mean_square, top**2) / top**2
    rounding = 1e-5 if is_traced(first, second) else 1e-9  # a traced mean may be float32's
    second = check.require(
        second >= first**2 * (1 - rounding) - 1e-300,
        second,
        lambda: (
            f"mean_square must be the mean of the squares, so at least mean², not {mean_square!r}"
        ),
    )
    count, delta = check.count("draws", draws, 2), check.delta(delta)
    found = means.empirical_bernstein(first, second, count, delta, check.side(side))
    return _rescaled(found, top, side)


@check.over_arrays
def mcdiarmid_radius(*, differences: Iterable[Real], delta: Real) -> Real:
    """|f(S) − E f| ≤ √(½·Σc_k²·ln(2/δ)), with probability 1 − δ.

    Needs independent variables, and that changing the k-th moves f by at most c_k.
    Source: McDiarmid, "On the Method of Bounded Differences".

    >>> round(mcdiarmid_radius(differences=[1 / 100] * 100, delta=0.05), 4)
    0.1358
    """
    differences = check.each("differences", differences, check.non_negative)
    return round_up(means.mcdiarmid(differences, check.delta(delta)))


def _budget(c: Real) -> Real:
    if is_traced(c):
        c = minimum(c, 1e30)  # c may be infinite, which the traced root takes for a divergence
    return check.number("c", c, "at least 0", lambda v: v >= 0)


def _rescaled(value: Real, top: Real, side: Side) -> Real:
    return minimum(top, round_up(top * value)) if side == "upper" else round_down(top * value)
