"""The bounds of Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities".

Equation and theorem numbers are that paper's. docs/bounds.md says where we depart from it.
With u = min(ℓ, b)/b, `mean` is at least Q[mean u] and `square` at least Q[mean u²]; for the lower
side, `mean` is at most Q[mean u]. A loss in [0, 1] has b = 1.

The sharp forms are centred: their `square` and `fourth` are of (u − c)/max(c, 1 − c), for a
`centre` c that was fixed before the examples were read, or paid for.
"""

import dataclasses
import functools
from collections.abc import Callable

from esbounds.bounds.binary_kl import upper_inverse
from esbounds.bounds.classical import betting
from esbounds.bounds.method import MOMENTS, POWERS, Deltas, Form, Method, reach
from esbounds.bounds.numerics import (
    Grid,
    Real,
    Side,
    least,
    log,
    log1p,
    lower_end,
    maximum,
    minimum,
    sqrt,
    values_and_size,
)

FORMS: tuple[Form, ...] = ("tight", "printed", "sharp")
# exp(u − 9u²/32) ≤ 1 + u + 9u²/32, so this share of the paper's V meets its moment condition.
SHARP = 9 / 16


def radius(variance_proxy: Real, kl: Real, x: float, y: Real, form: Form) -> Real:
    """The bound on |Q[L̂] − Q[L]| that holds with probability 1 − e⁻ˣ, for a y fixed in advance.

    The printed form is Eq. 15. The tight one is Markov's inequality applied to Eq. 16. The
    sharp one is that at 9V/16, and is not the paper's.
    """
    if form == "sharp":
        variance_proxy = SHARP * variance_proxy
    mixture_cost = log1p(variance_proxy / y) / 2
    if form == "printed":
        x = maximum(x, 2.0)
        mixture_cost = x * mixture_cost
    return sqrt(2 * (variance_proxy + y) * (kl + x + mixture_cost))


def grid_radius(variance_proxy: Real, kl: Real, delta: float, ys: Grid, form: Form) -> Real:
    """The smallest radius over a declared grid of y, each value of which gets δ/G."""
    y, size = values_and_size(ys)
    return least(radius(variance_proxy, kl, log(size) - log(delta), y, form))


def y_free_radius(variance_proxy: Real, mean_proxy: float, kl: Real, delta: float) -> Real:
    """Eq. 14, for one learning algorithm, given a constant `mean_proxy` ≥ E[V]."""
    x = log(2) - log(delta)
    return sqrt(2 * (mean_proxy + variance_proxy) * (kl + 2 * x))


def y_free_radius_of_one(variance_proxy: float, mean_proxy: float, delta: float) -> float:
    """Theorem 1's first display, for one function of the sample."""
    return 2 * sqrt((variance_proxy + mean_proxy) * (log(2) / 2 - log(delta)))


def corollary_1(
    mean: Real,
    square: Real,
    kl: Real,
    n: int,
    clip: Real,
    clip_choices: int,
    tail: Real,
    tail_square: Real,
    ys: Grid,
    deltas: Deltas,
    side: Side = "upper",
    form: Form = "tight",
) -> Real:
    """Corollary 1, for a loss of whose two moments clipping at b hides at most τ₁ and τ₂.

    Its V ≤ (Q[σ̂²] + m₂)/n needs the population's m₂ = Q[E ℓ²], which PAC-Bayes-kl on u² bounds.
    """
    a1, a2 = clip * mean, clip**2 * square
    c = (kl + log(2 * sqrt(n) * clip_choices) - log(deltas["second-moment"])) / n
    m2 = clip**2 * upper_inverse(square, c) + tail_square
    variance_proxy = (a2 + tail_square + m2) / n
    gap = grid_radius(variance_proxy, kl, deltas["radius"], ys, form)
    return a1 + tail + gap if side == "upper" else lower_end(a1, gap)


def corollary_1_sharp(
    mean: Real,
    square: Real,
    fourth: Real,
    kl: Real,
    n: int,
    clip: Real,
    clip_choices: int,
    tail: Real,
    tail_square: Real,
    ys: Grid,
    lambdas: Grid,
    deltas: Deltas,
    side: Side = "upper",
    centre: Real = 0.0,
) -> Real:
    """Corollary 1 with the sharp radius, and with second moments about the loss b·`centre`.

    The radius is that of the whole loss, so it does not pay G_b, and b·`centre` may not depend on
    b. About any centre that is not negative, clipping hides at most τ₂ of the second moment.
    """
    a1, largest = clip * mean, (clip * reach(centre)) ** 2
    a2, delta = largest * square, deltas["second-moment"] / clip_choices
    m2 = largest * _second_moment(square, fourth, kl, n, delta, lambdas) + tail_square
    gap = grid_radius((a2 + tail_square + m2) / n, kl, deltas["radius"], ys, "sharp")
    return a1 + tail + gap if side == "upper" else lower_end(a1, gap)


def _second_moment(
    square: Real, fourth: Real, kl: Real, n: int, delta: float, lambdas: Grid
) -> Real:
    """Q[E u²], by betting on u². Its own fourth power is at most its square."""
    return minimum(1.0, betting(square, fourth, fourth, kl, n, delta, lambdas))


def corollary_1_declared(
    mean: Real,
    square: Real,
    kl: Real,
    n: int,
    clip: Real,
    clip_choices: int,
    second_moment: float,
    ys: Grid,
    delta: float,
    side: Side = "upper",
    form: Form = "tight",
) -> Real:
    """Corollary 1 on min(ℓ, b), given m₂ ≥ Q[E ℓ²]. Each b makes another loss, so it gets δ/G_b."""
    a1, a2 = clip * mean, clip**2 * square
    variance_proxy = (a2 + second_moment) / n
    gap = grid_radius(variance_proxy, kl, delta / clip_choices, ys, form)
    return a1 + declared_tail(second_moment, clip) + gap if side == "upper" else lower_end(a1, gap)


def declared_tail(second_moment: float, clip: float) -> float:
    """The most that clipping at b hides of the mean, given only m₂: (ℓ − b)₊ ≤ ℓ²/(4b)."""
    return second_moment / (4 * clip)


def corollary_1_plug_in(
    mean: Real, square: Real, kl: Real, n: int, clip: Real, ys: Grid, delta: float
) -> Real:
    """Corollary 1 with the sample's second moment for the population's. It guarantees nothing."""
    variance_proxy = 2 * clip**2 * square / n
    return clip * mean + grid_radius(variance_proxy, kl, delta, ys, "tight")


def theorem_5_printed(
    mean: Real, square: Real, kl: Real, n: int, delta: float, side: Side = "upper"
) -> Real:
    """Theorem 5 as printed, for a loss in [0, 1]."""
    x = maximum(2.0, log(2) - log(delta))
    c = kl + x + x * log1p(n) / 2
    u = square + sqrt(2 * square * c / n) + (2 * c + 2**0.25 * sqrt(c) + 2**-0.5) / n
    gap = sqrt(2 * (1 / n / n + 2 * u / n) * c)
    return mean + gap if side == "upper" else lower_end(mean, gap)


def theorem_5_tight(
    mean: Real,
    square: Real,
    kl: Real,
    n: int,
    ys: Grid,
    deltas: Deltas,
    side: Side = "upper",
) -> Real:
    """Theorem 5 with PAC-Bayes-kl for the population's second moment, and a grid of y."""
    m2 = upper_inverse(square, (kl + log(2 * sqrt(n)) - log(deltas["second-moment"])) / n)
    variance_proxy = minimum(1.0, square + m2) / n
    gap = grid_radius(variance_proxy, kl, deltas["radius"], ys, "tight")
    return mean + gap if side == "upper" else lower_end(mean, gap)


def theorem_5_sharp(
    mean: Real,
    square: Real,
    fourth: Real,
    kl: Real,
    n: int,
    ys: Grid,
    lambdas: Grid,
    deltas: Deltas,
    side: Side = "upper",
    centre: Real = 0.0,
) -> Real:
    """Theorem 5 with the sharp radius, and with second moments about the `centre`."""
    m2 = _second_moment(square, fourth, kl, n, deltas["second-moment"], lambdas)
    most = 2.0 - (centre == 0)  # only about 0 is it a bound on the paper's V, which is at most 1/n
    variance_proxy = minimum(most, reach(centre) ** 2 * (square + m2)) / n
    gap = grid_radius(variance_proxy, kl, deltas["radius"], ys, "sharp")
    return mean + gap if side == "upper" else lower_end(mean, gap)


def equation_14(
    mean: Real, square: Real, kl: Real, n: int, deltas: Deltas, side: Side = "upper"
) -> Real:
    """The y-free bound. A loss in [0, 1] has V ≤ 1/n on every sample, and so E[V] ≤ 1/n."""
    m2 = upper_inverse(square, (kl + log(2 * sqrt(n)) - log(deltas["second-moment"])) / n)
    variance_proxy = minimum(1.0, square + m2) / n
    gap = y_free_radius(variance_proxy, 1 / n, kl, deltas["radius"])
    return mean + gap if side == "upper" else lower_end(mean, gap)


_COROLLARY_1 = Method(
    "efron-stein",
    MOMENTS,
    {"monte-carlo-mean": 0.2, "monte-carlo-square": 0.05, "second-moment": 0.1, "radius": 0.65},
    corollary_1,
    losses=["enveloped"],
    two_sided=True,
)
_DECLARED = Method(
    "efron-stein-declared-moment",
    MOMENTS,
    {"monte-carlo-mean": 0.2, "monte-carlo-square": 0.05, "radius": 0.75},
    corollary_1_declared,
    losses=["declared"],
    two_sided=True,
)
_THEOREM_5 = Method(
    "theorem-5",
    MOMENTS,
    {"monte-carlo-mean": 0.15, "monte-carlo-square": 0.05, "second-moment": 0.4, "radius": 0.4},
    theorem_5_tight,
    losses=["bounded"],
    form="tight",
    two_sided=True,
)

_SHARP_SHARES = {
    "monte-carlo-mean": 0.2,
    "monte-carlo-square": 0.02,
    "monte-carlo-fourth": 0.005,
    "second-moment": 0.125,
    "radius": 0.65,
}


def _in_form(method: Method, form: Form) -> Method:
    formula = functools.partial(method.formula, form=form)
    return dataclasses.replace(method, form=form, formula=formula)


def _sharp(method: Method, formula: Callable[..., Real]) -> Method:
    return dataclasses.replace(
        method, statistics=POWERS, shares=_SHARP_SHARES, formula=formula, form="sharp"
    )


METHODS = (
    _in_form(_COROLLARY_1, "tight"),
    _in_form(_COROLLARY_1, "printed"),
    _sharp(_COROLLARY_1, corollary_1_sharp),
    *(_in_form(_DECLARED, form) for form in FORMS),
    _THEOREM_5,
    dataclasses.replace(
        _THEOREM_5,
        form="printed",
        shares={"monte-carlo-mean": 0.15, "monte-carlo-square": 0.05, "theorem-5": 0.8},
        formula=theorem_5_printed,
    ),
    _sharp(_THEOREM_5, theorem_5_sharp),
    dataclasses.replace(_THEOREM_5, name="efron-stein-y-free", form=None, formula=equation_14),
)
PLUG_IN = Method(
    "efron-stein-plug-in",
    MOMENTS,
    {"radius": 1.0},
    corollary_1_plug_in,
    losses=["enveloped"],
    form="tight",
    is_estimate=True,
)
