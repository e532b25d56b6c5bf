"""The bounds of Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities".

Equation and theorem numbers are that paper's. docs/bounds.md says where we depart from it.
"""

import math
from collections.abc import Sequence
from typing import Literal

from esbounds.bounds.classical import pac_bayes_kl
from esbounds.bounds.numerics import Real, array_module

Form = Literal["tight", "printed"]
FORMS: tuple[Form, ...] = ("tight", "printed")


def radius(variance_proxy: Real, kl: Real, x: float, y: Real, form: Form) -> Real:
    """Bounds |Q[L̂] − Q[L]| with probability 1 − e⁻ˣ, for a y fixed in advance.

    The printed form is Eq. 15. The tight one is Markov's inequality applied to Eq. 16.
    """
    xp = array_module(variance_proxy, kl, y)
    mixture_cost = xp.log1p(variance_proxy / y) / 2
    if form == "printed":
        x = max(x, 2.0)
        mixture_cost = x * mixture_cost
    return xp.sqrt(2 * (variance_proxy + y) * (kl + x + mixture_cost))


def grid_radius(
    variance_proxy: Real, kl: Real, delta: float, ys: Sequence[float], form: Form
) -> Real:
    """The smallest radius over a declared grid of y, each value of which gets δ/G."""
    xp = array_module(variance_proxy, kl)
    x = math.log(len(ys)) - math.log(delta)
    return xp.min(radius(variance_proxy, kl, x, xp.asarray(ys), form))


def y_free_radius(variance_proxy: Real, mean_proxy: float, kl: Real, delta: float) -> Real:
    """Eq. 14, for one learning algorithm, given a constant `mean_proxy` ≥ E[V]."""
    x = math.log(2) - math.log(delta)
    return (2 * (mean_proxy + variance_proxy) * (kl + 2 * x)) ** 0.5


def y_free_radius_of_one(variance_proxy: float, mean_proxy: float, delta: float) -> float:
    """Theorem 1's first display, for one function of the sample."""
    return 2 * math.sqrt((variance_proxy + mean_proxy) * (math.log(2) / 2 - math.log(delta)))


def enveloped_variance_proxy(
    *,
    clipped_square: Real,
    tail_square: Real,
    clip: Real,
    kl: Real,
    n: int,
    delta: float,
) -> Real:
    """Corollary 1's V ≤ (Q[σ̂²] + Q[E ℓ²])/n, for a loss with a known tail.

    Args:
        clipped_square: at least Q[mean min(ℓ, b)²] on the sample.
        tail_square: τ₂(b), at least what clipping takes from Q[ℓ²] at any input.
        clip: b.
        kl: KL(Q‖P).
        n: the number of examples.
        delta: for the population moment, already divided by the size of b's grid.
    """
    sample_moment = clipped_square + tail_square
    population_moment = clip**2 * pac_bayes_kl(clipped_square / clip**2, kl, n, delta) + tail_square
    return (sample_moment + population_moment) / n


def declared_tail(second_moment: float, clip: float) -> float:
    """The most that clipping at b hides of the mean, given only m₂: (ℓ − b)₊ ≤ ℓ²/(4b)."""
    return second_moment / (4 * clip)


def bounded_variance_proxy(mean_square: Real, kl: Real, n: int, delta: float) -> Real:
    """The V of Theorem 5's tight form, for a loss in [0, 1], given `mean_square` ≥ Q[σ̂²]."""
    xp = array_module(mean_square, kl)
    return xp.minimum(1.0, mean_square + pac_bayes_kl(mean_square, kl, n, delta)) / n


def printed_bounded_radius(mean_square: Real, kl: Real, n: int, delta: float) -> Real:
    """Theorem 5 as printed, for a loss in [0, 1], given `mean_square` ≥ Q[σ̂²]."""
    xp = array_module(mean_square, kl)
    x = max(2.0, math.log(2) - math.log(delta))
    c = kl + x + x * math.log1p(n) / 2
    u = (
        mean_square
        + xp.sqrt(2 * mean_square * c / n)
        + (2 * c + 2**0.25 * xp.sqrt(c) + 2**-0.5) / n
    )
    return xp.sqrt(2 * (1 / n**2 + 2 * u / n) * c)
