"""Bounds on one fixed set of weights, and on the exact Gibbs posterior.

Each holds with probability 1 − δ over n i.i.d. examples. If γ, σ or g is chosen from a declared
grid of G values, pass δ/G.
"""

import math
from typing import Any

from esbounds.bounds import binary_kl, classical, derandomized
from esbounds.bounds.checked import arguments as check
from esbounds.bounds.numerics import Real, capped, is_traced, maximum, minimum, normal_cdf


@check.over_arrays
def linear_margin_bound(*, margin_loss: Real, dim: Real, gamma: Real, n: Real, delta: Real) -> Real:
    """L(w) ≤ L̂_γ(w) + √((d·ln(4d/γ) + ln((n + 1)/δ))/(2n)), for all w at once.

    Needs two classes, w and every possible x in [−1, 1]^d (an intercept is a dimension), and a
    fixed γ in (0, 4d]. L̂_γ is the share of examples with y⟨w, x⟩ ≤ γ.
    Source: Dekel, "Derandomizing PAC-Bayes bounds and distribution dependent priors", Theorem 3.

    >>> round(linear_margin_bound(margin_loss=0.01, dim=50, gamma=0.1, n=60_000, delta=0.05), 4)
    0.0673
    """
    risk, dim = check.unit("margin_loss", margin_loss), check.count("dim", dim, 1)
    widest = 4 * (dim if is_traced(dim) else int(dim))
    gamma = check.up_to("gamma", check.magnitude("gamma", gamma), widest)
    n, delta = check.count("n", n, 1), check.delta(delta)
    return capped(derandomized.printed_cube(risk, dim, gamma, n, delta))


@check.over_arrays
def margin_cube_bound(
    *,
    margin_loss: Real,
    weights: Any,
    classes: Real,
    gamma: Real,
    l1_bound: Real,
    n: Real,
    delta: Real,
) -> Real:
    """L(w) ≤ kl⁺(L̂_γ(w), (KL + ln(2√n/δ))/n): `linear_margin_bound` without its relaxations.

    KL = Σ_j ln(2/(min(1, w_j + r) − max(−1, w_j − r))), over `weights` in [−1, 1], intercepts
    included. Two classes have one vector, and r = γ/(2B). More have a vector each, the margin
    z_y − max_{j≠y} z_j, and r = γ/(4B). Needs n ≥ 8, a fixed γ, and ‖x‖₁ ≤ B = `l1_bound`
    for every possible x, its constant 1 included.

    >>> round(margin_cube_bound(margin_loss=0.01, weights=[0.5] * 50, classes=2,
    ...     gamma=0.1, l1_bound=50, n=60_000, delta=0.05), 4)
    0.0249
    """
    cube, classes = check.traceable_array("weights", weights), check.count("classes", classes, 2)
    if cube.ndim > 1:
        classes = check.require(
            classes > 2,
            classes,
            lambda: "weights must be one vector for two classes: the difference of theirs",
        )
    cube = check.require(
        cube.ndim <= 2 and (abs(cube) <= 1).all(),
        cube,
        lambda: (
            "weights must be a vector or a matrix of numbers in [-1, 1]; divide them and the "
            "intercepts by one number, and measure margin_loss with the result"
        ),
    )
    gamma, l1_bound = check.magnitude("gamma", gamma), check.magnitude("l1_bound", l1_bound)
    half_width = derandomized.cube_half_width(gamma, l1_bound, two_class=classes == 2)
    risk, kl = check.unit("margin_loss", margin_loss), derandomized.cube_kl(cube, half_width)
    bound = classical.pac_bayes_kl(risk, kl, _examples(n), check.delta(delta))
    return check.nan_if_any(bound, classes)


@check.over_arrays
def margin_gaussian_bound(
    *, surrogate_risk: Real, kl: Real, shift: Real, n: Real, delta: Real
) -> Real:
    """L(W) ≤ kl⁺(q, (KL + ln(2√n/δ))/n)/Φ(g), for all linear heads W at once.

    Needs n ≥ 8, and features h, a prior head W₀, a σ and a g = `shift` that were fixed without
    the examples. KL = ‖W − W₀‖²/(2σ²), and q = `surrogate_risk` is the mean over examples of
    min(1, Σ_{j≠y} Φ(g − (z_y − z_j)/(√2·σ‖h‖))), where h includes the bias's constant 1.

    >>> round(margin_gaussian_bound(surrogate_risk=0.02, kl=10, shift=2, n=30_000, delta=0.05), 4)
    0.026
    """
    risk, kl = check.unit("surrogate_risk", surrogate_risk), check.non_negative("kl", kl)
    shift = check.number("shift", shift, "from -10 to 40", lambda v: (v >= -10) & (v <= 40))
    n, delta = _examples(n), check.delta(delta)
    # kl⁺ exceeds 1/n, so a smaller Φ(g) gives 1 as well, and would overflow the gradient.
    pass_rate = maximum(normal_cdf(shift), 1 / n)
    return capped(derandomized.gaussian_head(risk, kl, pass_rate, n, delta))


@check.over_arrays
def single_draw_bound(
    *, empirical_risk: Real, log_density_ratio: Real, n: Real, delta: Real
) -> Real:
    """L(θ) ≤ kl⁺(L̂(θ), max(0, ln(dQ/dP)(θ) + ln(2√n/δ))/n), for one draw θ from Q.

    δ is over the sample and the draw. Needs a loss in [0, 1], n ≥ 8, and a Q that was frozen
    before the draw. If J draws were evaluated, from any posteriors, pass δ/J.
    Source: Rivasplata et al., "PAC-Bayes Analysis Beyond the Usual Bounds".

    >>> round(single_draw_bound(empirical_risk=0.02, log_density_ratio=10, n=30_000, delta=0.05), 4)
    0.0254
    """
    ratio = check.number(
        "log_density_ratio", log_density_ratio, "finite", lambda v: abs(v) < math.inf
    )
    risk = check.unit("empirical_risk", empirical_risk)
    return derandomized.single_draw(risk, ratio, _examples(n), check.delta(delta))


@check.over_arrays
def majority_vote_bound(*, stochastic_risk: Real) -> Real:
    """The plurality of hard predictions over all of Q has a 0-1 risk of at most 2·Q[L].

    `stochastic_risk` is any upper bound on Q[L]. It does not cover the mean weights, averaged
    logits or probabilities, or a stored committee.

    >>> majority_vote_bound(stochastic_risk=0.02)
    0.04
    """
    return minimum(1.0, derandomized.majority_vote(check.unit("stochastic_risk", stochastic_risk)))


@check.over_arrays
def gibbs_posterior_bound(*, empirical_risk: Real, gamma: Real, n: Real, delta: Real) -> Real:
    """Q[L] ≤ kl⁺(Q[L̂], √2·γ·√Λ/n^(3/2) + γ²/(2n²) + Λ/n), with Λ = ln((n + 1)/δ).

    Needs a loss in [0, 1], a fixed γ, and the exact posterior q(h) ∝ exp(−γ·L̂(h)) over a fixed
    base measure. Langevin dynamics and variational approximations are not covered.
    Source: Dekel, "Derandomizing PAC-Bayes bounds and distribution dependent priors", Theorem 8,
    whose √(2γ) is corrected to √2·γ.

    >>> round(gibbs_posterior_bound(empirical_risk=0.02, gamma=1000, n=30_000, delta=0.05), 4)
    0.0301
    """
    risk, gamma = check.unit("empirical_risk", empirical_risk), check.up_to("gamma", gamma, 1e60)
    budget = derandomized.gibbs_budget(gamma, check.count("n", n, 1), check.delta(delta))
    return binary_kl.upper_inverse(risk, budget)


def _examples(n: Real) -> Real:
    return check.count("n", n, classical.FEWEST_EXAMPLES)
