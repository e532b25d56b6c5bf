"""Bounds on the 0-1 risk of one fixed set of weights, and on the exact Gibbs posterior.

"The notes" are Dekel, "Derandomizing PAC-Bayes bounds and distribution dependent priors".
Each bound holds with probability 1 − δ. A γ, σ or g that was chosen from a grid of G needs δ/G.
"""

import math

import numpy as np

from esbounds.bounds import classical
from esbounds.bounds.binary_kl import upper_inverse
from esbounds.bounds.numerics import (
    Real,
    array_module,
    capped,
    is_traced,
    log,
    log1p,
    maximum,
    minimum,
    normal_cdf,
    round_up,
    sqrt,
)


def leads(logits: Real, labels: Real) -> Real:
    """z_y − z_j for each example and each of its K − 1 rivals j. The least is its margin."""
    xp, classes = array_module(logits, labels), logits.shape[1]
    ordered = xp.take_along_axis(logits, (labels[:, None] + xp.arange(classes)) % classes, axis=1)
    return ordered[:, :1] - ordered[:, 1:]


def cube_weights(kernel: Real, bias: Real) -> Real:
    """A head's weights with its bias as the last row; for two classes, the columns' difference."""
    weights = array_module(kernel).concatenate([kernel, bias[None]])
    return weights[:, 1] - weights[:, 0] if len(bias) == 2 else weights


def printed_cube_kl(dim: Real, gamma: Real) -> Real:
    """The notes' Lemma 5: the most that `cube_kl` can be at B = d, for γ ≤ 4d."""
    return dim * log(4 * dim / gamma)


def printed_cube(margin_loss: Real, dim: Real, gamma: Real, n: Real, delta: Real) -> Real:
    """The notes' Theorem 3: a bound on L(w), for two classes, with w and x in [−1, 1]^d."""
    return margin_loss + sqrt((printed_cube_kl(dim, gamma) + log(n + 1) - log(delta)) / (2 * n))


def cube_half_width(gamma: Real, l1_bound: Real, *, two_class: Real) -> Real:
    """r = γ/(4B), or γ/(2B) for two classes: moving each weight by r moves a margin by ≤ γ/2."""
    return gamma / ((4 - 2 * two_class) * l1_bound)


def cube_kl(weights: Real, half_width: Real) -> Real:
    """KL(Q‖P), for Q uniform on (w ± r) ∩ [−1, 1]^d and P uniform on [−1, 1]^d."""
    sides = minimum(half_width, 1 - weights) + minimum(half_width, 1 + weights)
    terms = log(2 / sides).ravel()
    # A side near 2 has an absolute error in its logarithm, not a relative one.
    return round_up((terms.sum() if is_traced(terms) else math.fsum(terms)) + 1e-15 * weights.size)


def gaussian_head(risk: Real, kl: Real, pass_rate: Real, n: Real, delta: Real) -> Real:
    """L(W) ≤ kl⁺(q, c)/Φ(g), with q from `gaussian_head_risk` and Φ(g) as `pass_rate`.

    Where W errs, a draw around it has a low margin with probability at least Φ(g).
    """
    return classical.pac_bayes_kl(risk, kl, n, delta) / pass_rate


def gaussian_head_risk(
    unit_leads: np.ndarray, sigma: float, shift: float, shares: np.ndarray | None = None
) -> float:
    """q = mean of min(1, Σ_j Φ(g − lead_j/(√2·σ))), from each (z_y − z_j)/‖h‖ for j ≠ y."""
    chances = normal_cdf(shift - unit_leads / (math.sqrt(2) * sigma)).sum(axis=1)
    return capped(np.average(np.minimum(chances, 1), weights=shares))


def single_draw(risk: Real, log_density_ratio: Real, n: Real, delta: Real) -> Real:
    """L(θ) ≤ kl⁺(L̂(θ), max(0, ln(dQ/dP)(θ) + ln(2√n/δ))/n), for one draw θ from Q.

    Rivasplata, Kuzborskij, Szepesvári and Shawe-Taylor, "PAC-Bayes Analysis Beyond the Usual
    Bounds".
    """
    x = (log(2 * sqrt(n)) - log(delta)) / n
    # The ratio can be negative, so the sum can cancel, and it errs upwards.
    return upper_inverse(risk, maximum(0.0, log_density_ratio / n + x * (1 + 1e-14)))


def majority_vote(stochastic_risk: Real) -> Real:
    """The plurality vote's risk is at most 2·Q[L]: where it errs or ties, half of Q errs."""
    return 2 * stochastic_risk


def gibbs_budget(gamma: Real, n: Real, delta: Real) -> Real:
    """The notes' Theorem 8: a c with kl(Q[L̂]‖Q[L]) ≤ c, for the Gibbs posterior at γ.

    It has √2·γ where they print √(2γ), which is too small for γ > 1.
    """
    log_term = log1p(n) - log(delta)
    return gamma * sqrt(2 * log_term) / n**1.5 + (gamma / n) ** 2 / 2 + log_term / n
