"""The radii of Kuzborskij and Szepesvári. Each bounds a gap on both sides at once."""

from collections.abc import Iterable

from esbounds.bounds import classical, efron_stein, grids
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.efron_stein import FORMS
from esbounds.bounds.method import Form, reach
from esbounds.bounds.numerics import Real, capped, is_traced, round_up
from esbounds.errors import InputError


@check.over_arrays
def efron_stein_radius(
    *, variance_proxy: Real, kl: Real, delta: Real, y: Real, form: Form = "tight"
) -> Real:
    """|Q[Δ]| ≤ √(2(V + y)(KL + x + ½·ln(1 + V/y))), with probability 1 − δ and x = ln(1/δ).

    The printed form has x/2 for ½, and raises x to 2. The sharp one has 9V/16 for V, and is not the
    paper's. Needs independent examples, V at least the posterior's mean variance proxy, and a y > 0
    that was fixed before they were read.
    With kl=0 it is Theorem 1, for any one function of the sample.
    Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Eq. 15 and 16.

    >>> round(efron_stein_radius(variance_proxy=1e-4, kl=10, delta=0.05, y=1e-5), 4)
    0.0559
    """
    return efron_stein_grid_radius(
        variance_proxy=variance_proxy, kl=kl, delta=delta, ys=[check.positive("y", y)], form=form
    )


@check.over_arrays
def efron_stein_grid_radius(
    *, variance_proxy: Real, kl: Real, delta: Real, ys: Iterable[Real], form: Form = "tight"
) -> Real:
    """The smallest `efron_stein_radius` over G values of y declared in advance, each at δ/G.

    >>> round(efron_stein_grid_radius(variance_proxy=1e-4, kl=10, delta=0.05, ys=[1e-6, 1e-4]), 4)
    0.0568
    """
    return round_up(
        efron_stein.grid_radius(
            check.non_negative("variance_proxy", variance_proxy),
            check.non_negative("kl", kl),
            check.delta(delta),
            check.each("ys", ys, check.positive),
            check.one_of("form", form, FORMS),
        )
    )


def y_grid(*, n: int, ratio: float = 4.0) -> tuple[float, ...]:
    """The default values of y, geometric from 1/n² to 1/n. They suit a loss of about unit size.

    Under `jax.jit` both arguments must be static, since they set the result's length.

    >>> y_grid(n=16)
    (0.00390625, 0.015625, 0.0625)
    """
    if is_traced(n, ratio):
        raise InputError(
            "n and ratio set the length of y_grid, so they cannot be traced; make them static, "
            "as with jax.jit(..., static_argnames=('n', 'ratio')), or leave ys to its default"
        )
    step = check.number("ratio", ratio, "from 1.1 to 1e30", lambda v: 1.1 <= v <= 1e30)
    return grids.y_grid(check.whole("n", n, 1), step)


@check.over_arrays
def efron_stein_y_free_radius(
    *, variance_proxy: Real, mean_variance_proxy: Real, kl: Real, delta: Real
) -> Real:
    """|Q[Δ]| ≤ √(2(E[V] + V)(KL + 2·ln(2/δ))), with probability 1 − δ.

    It holds for one learning algorithm, not for all Q at once. `mean_variance_proxy` is a true
    upper bound on E[V] over that algorithm's runs, and must not come from the sample.
    Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Eq. 14.

    >>> round(efron_stein_y_free_radius(
    ...     variance_proxy=1e-4, mean_variance_proxy=1e-4, kl=10, delta=0.05), 4)
    0.0834
    """
    proxies = _proxies(variance_proxy, mean_variance_proxy)
    kl, delta = check.non_negative("kl", kl), check.delta(delta)
    return round_up(efron_stein.y_free_radius(*proxies, kl, delta))


@check.over_arrays
def statistic_y_free_radius(
    *, variance_proxy: Real, mean_variance_proxy: Real, delta: Real
) -> Real:
    """|f(S) − E f| ≤ 2√((V + E[V])·ln(√2/δ)), with probability 1 − δ.

    Needs one fixed function f of independent variables, and a true upper bound on E[V] that does
    not come from the sample.
    Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Theorem 1.

    >>> round(statistic_y_free_radius(variance_proxy=1e-4, mean_variance_proxy=1e-4, delta=0.05), 4)
    0.0517
    """
    proxies = _proxies(variance_proxy, mean_variance_proxy)
    return round_up(efron_stein.y_free_radius_of_one(*proxies, check.delta(delta)))


@check.over_arrays
def bounded_loss_radius(
    *,
    empirical_second_moment: Real,
    kl: Real,
    n: Real,
    delta: Real,
    form: Form = "printed",
    centre: Real | None = None,
) -> Real:
    """|Q[L̂] − Q[L]| ≤ √(2(1/n² + 2U/n)·C), with probability 1 − δ, for a loss in [0, 1].

    With s ≥ Q[σ̂²] and x = max(2, ln(2/δ)): C = KL + x + x·ln√(1 + n), and
    U = s + √(2sC/n) + (2C + 2^¼·√C + 1/√2)/n.
    The tight form, for n ≥ 8, is `efron_stein_grid_radius` on `y_grid` at V = min(1, s + m)/n,
    where m is `pac_bayes_kl` of s, and each of the two gets δ/2. The sharp form has 9V/16, and m by
    `betting`, and is the one that the certificates use. It may have a `centre` c that
    was fixed beforehand, and then s is of ℓ − c.
    Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Theorem 5.

    >>> round(bounded_loss_radius(empirical_second_moment=0.02, kl=10, n=30_000, delta=0.05), 4)
    0.0113
    """
    moment = check.unit("empirical_second_moment", empirical_second_moment)
    kl = check.non_negative("kl", kl)
    if centre is not None and form != "sharp":
        raise InputError("centre must be left out, except for the sharp form")
    if check.one_of("form", form, FORMS) == "printed":
        n, delta = check.count("n", n, 1), check.delta(delta)
        return round_up(efron_stein.theorem_5_printed(0.0, moment, kl, n, delta))
    n, half = check.count("n", n, classical.FEWEST_EXAMPLES), check.divisible_delta(delta) / 2
    deltas = {"second-moment": half, "radius": half}
    ys = grids.y_grid(n, 4)
    if form == "tight":
        return round_up(efron_stein.theorem_5_tight(0.0, moment, kl, n, ys, deltas))
    c, free = 0.0 if centre is None else check.unit("centre", centre), (ys, grids.lambda_grid(n))
    square = check.up_to("empirical_second_moment", moment, reach(c) ** 2) / reach(c) ** 2
    return round_up(
        efron_stein.theorem_5_sharp(0.0, square, square, kl, n, *free, deltas, centre=c)
    )


@check.over_arrays
def theorem_5(
    *,
    empirical_risk: Real,
    empirical_second_moment: Real,
    kl: Real,
    n: Real,
    delta: Real,
    form: Form = "sharp",
    centre: Real | None = None,
) -> Real:
    """Theorem 5, for a loss in [0, 1]: Q[L] ≤ Q[L̂] + `bounded_loss_radius`, with probability 1 − δ.

    The certificates named `theorem-5` use the sharp form, about a centre, unless their id says
    `tight` or `printed`. They also pay for sampling the weights, have a coarser grid of y, and
    measure the fourth moment, so their figures differ a little from this one.
    Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Theorem 5.

    >>> import numpy as np
    >>> n = np.array([1000, 100_000])
    >>> theorem_5(empirical_risk=0.3, empirical_second_moment=0.1, kl=10, n=n, delta=0.05).round(3)
    array([0.372, 0.306])
    """
    radius = bounded_loss_radius(
        empirical_second_moment=empirical_second_moment,
        kl=kl,
        n=n,
        delta=delta,
        form=form,
        centre=centre,
    )
    return capped(check.unit("empirical_risk", empirical_risk) + radius)


@check.over_arrays
def corollary_1(
    *,
    empirical_risk: Real,
    empirical_second_moment: Real,
    second_moment: Real,
    kl: Real,
    n: Real,
    delta: Real,
    form: Form = "sharp",
) -> Real:
    """Corollary 1, for an unbounded loss: Q[L] ≤ Q[L̂] + the radius at V = (Q[σ̂²] + m₂)/n.

    It holds with probability 1 − δ for all Q at once, if `second_moment` is at least the
    population's m₂ = Q[E ℓ²]. No sample can show that. In the sharp form, both second moments may
    be about any one centre that was fixed beforehand. The grid of y is 16^k for k from −18 to 13.

    The certificates named `efron-stein` use the sharp form, unless their id says `tight` or
    `printed`. They get m₂ from a bound on the loss's tail, as `enveloped_loss_bound` does with
    `form="sharp"`. Those with a declared m₂ are `declared_moment_bound`.
    Source: Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities", Corollary 1.

    >>> round(corollary_1(empirical_risk=0.3, empirical_second_moment=0.5, second_moment=1,
    ...     kl=10, n=30_000, delta=0.05), 3)
    0.333
    """
    sample = check.non_negative("empirical_second_moment", empirical_second_moment)
    proxy = (sample + check.non_negative("second_moment", second_moment)) / check.count("n", n, 1)
    radius = efron_stein_grid_radius(
        variance_proxy=proxy, kl=kl, delta=delta, ys=grids.WIDE_YS, form=form
    )
    return round_up(check.non_negative("empirical_risk", empirical_risk) + radius)


def _proxies(variance_proxy: Real, mean_variance_proxy: Real) -> tuple[Real, Real]:
    return (
        check.non_negative("variance_proxy", variance_proxy),
        check.non_negative("mean_variance_proxy", mean_variance_proxy),
    )
