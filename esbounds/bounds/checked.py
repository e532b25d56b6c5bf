"""The public bounds: arguments checked, evaluated in float64, rounded outward."""

import math
from collections.abc import Callable, Iterable

from esbounds.bounds import binary_kl, classical, efron_stein
from esbounds.bounds.efron_stein import Form
from esbounds.bounds.numerics import round_up
from esbounds.errors import InputError


def kl_inverse_upper(q: float, c: float) -> float:
    """The largest p with kl(q‖p) ≤ c, for q in [0, 1] and c ≥ 0. Never under the true root.

    >>> round(kl_inverse_upper(0.1, 0.05), 4)
    0.2201
    """
    return binary_kl.upper_inverse(_unit("q", q), _budget(c))


def kl_inverse_lower(q: float, c: float) -> float:
    """The smallest p with kl(q‖p) ≤ c, for q in [0, 1] and c ≥ 0. Never over the true root.

    >>> round(kl_inverse_lower(0.1, 0.05), 4)
    0.0313
    """
    return binary_kl.lower_inverse(_unit("q", q), _budget(c))


def pac_bayes_kl(*, empirical_risk: float, kl: float, n: int, delta: float) -> float:
    """Q[L] ≤ kl⁺(Q[L̂], (KL + ln(2√n/δ))/n), with probability 1 − δ, for all Q at once.

    Needs a loss in [0, 1] and n ≥ 8 i.i.d. examples that the prior never saw.
    Source: Maurer, "A Note on the PAC Bayesian Theorem".

    >>> round(pac_bayes_kl(empirical_risk=0.02, kl=10, n=30_000, delta=0.05), 4)
    0.0254
    """
    return classical.pac_bayes_kl(
        _unit("empirical_risk", empirical_risk),
        _non_negative("kl", kl),
        _size(n, classical.FEWEST_EXAMPLES),
        _delta(delta),
    )


def efron_stein_radius(
    *, variance_proxy: float, kl: float, delta: float, y: float, form: Form = "tight"
) -> float:
    """|Q[Δ]| ≤ √(2(V + y)(KL + x + ½·ln(1 + V/y))), with probability 1 − δ and x = ln(1/δ).

    The printed form has x/2 for ½, and raises x to 2. Needs independent examples, V at least
    the posterior's mean variance proxy, and a y > 0 that was fixed before they were read.
    Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Eq. 15 and 16.

    >>> round(efron_stein_radius(variance_proxy=1e-4, kl=10, delta=0.05, y=1e-5), 4)
    0.0559
    """
    return efron_stein_grid_radius(
        variance_proxy=variance_proxy, kl=kl, delta=delta, ys=[_positive("y", y)], form=form
    )


def efron_stein_grid_radius(
    *, variance_proxy: float, kl: float, delta: float, ys: Iterable[float], form: Form = "tight"
) -> float:
    """The smallest `efron_stein_radius` over G values of y declared in advance, each at δ/G.

    >>> round(efron_stein_grid_radius(variance_proxy=1e-4, kl=10, delta=0.05, ys=[1e-6, 1e-4]), 4)
    0.0568
    """
    grid = [_positive("each of ys", y) for y in ys]
    if not grid:
        raise InputError("ys must hold at least one value")
    if form not in ("tight", "printed"):
        raise InputError(f"form must be 'tight' or 'printed', not {form!r}")
    proxy = _non_negative("variance_proxy", variance_proxy)
    return round_up(
        efron_stein.grid_radius(proxy, _non_negative("kl", kl), _delta(delta), grid, form)
    )


def bounded_loss_radius(
    *, empirical_second_moment: float, kl: float, n: int, delta: float
) -> float:
    """|Q[L̂] − Q[L]| ≤ √(2(1/n² + 2U/n)·C), with probability 1 − δ, for a loss in [0, 1].

    With s ≥ Q[σ̂²] and x = max(2, ln(2/δ)): C = KL + x + x·ln√(1 + n), and
    U = s + √(2sC/n) + (2C + 2^¼·√C + 1/√2)/n.
    Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Theorem 5.

    >>> round(bounded_loss_radius(empirical_second_moment=0.02, kl=10, n=30_000, delta=0.05), 4)
    0.0113
    """
    moment = _unit("empirical_second_moment", empirical_second_moment)
    return round_up(
        efron_stein.printed_bounded_radius(
            moment, _non_negative("kl", kl), _size(n, 1), _delta(delta)
        )
    )


def _number(name: str, value: float, wanted: str, accepts: Callable[[float], bool]) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if not accepts(number):
        raise InputError(f"{name} must be {wanted}, not {value!r}")
    return number


def _unit(name: str, value: float) -> float:
    return _number(name, value, "in [0, 1]", lambda v: 0 <= v <= 1)


def _non_negative(name: str, value: float) -> float:
    return _number(name, value, "finite and at least 0", lambda v: 0 <= v < math.inf)


def _positive(name: str, value: float) -> float:
    return _number(name, value, "finite and above 0", lambda v: 0 < v < math.inf)


def _budget(c: float) -> float:
    return _number("c", c, "at least 0", lambda v: v >= 0)


def _delta(delta: float) -> float:
    return _number("delta", delta, "strictly between 0 and 1", lambda v: 0 < v < 1)


def _size(n: int, least: int) -> int:
    wanted = f"a whole number of at least {least}"
    return int(_number("n", n, wanted, lambda v: v >= least and v.is_integer()))
