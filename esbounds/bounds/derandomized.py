"""Bounds on the 0-1 risk of one fixed set of weights, and on the exact Gibbs posterior.

"The notes" are Dekel, "Derandomizing PAC-Bayes bounds and distribution dependent priors".
A γ, σ or g that was chosen from a grid of G needs δ/G here.
"""

import math

import numpy as np
from scipy.special import ndtr

from esbounds.bounds import classical
from esbounds.bounds.binary_kl import upper_inverse
from esbounds.bounds.numerics import Real, array_module, log, round_up, sqrt


def leads(logits: Real, labels: Real) -> Real:
    """z_y − z_j for each example and each of its K − 1 rivals j. The least is its margin."""
    xp, classes = array_module(logits, labels), logits.shape[1]
    ordered = xp.take_along_axis(logits, (labels[:, None] + xp.arange(classes)) % classes, axis=1)
    return ordered[:, :1] - ordered[:, 1:]


def cube_weights(kernel: Real, bias: Real) -> Real:
    """A head with its bias as the last row. Two classes need only their difference, a vector."""
    weights = array_module(kernel).concatenate([kernel, bias[None]])
    return weights[:, 1] - weights[:, 0] if len(bias) == 2 else weights


def printed_cube_kl(dim: int, gamma: float) -> float:
    """The notes' Lemma 5, for γ ≤ 4d."""
    return dim * math.log(4 * dim / gamma)


def printed_cube(margin_loss: float, dim: int, gamma: float, n: int, delta: float) -> float:
    """The notes' Theorem 3, for two classes, with w and x in [−1, 1]^d."""
    return margin_loss + sqrt((printed_cube_kl(dim, gamma) + log(n + 1) - log(delta)) / (2 * n))


def cube_half_width(gamma: Real, l1_bound: float, *, two_class: bool) -> Real:
    """r: moving every weight by at most this moves no margin by more than γ/2."""
    return gamma / ((2 if two_class else 4) * l1_bound)


def cube_kl(weights: np.ndarray, half_width: float) -> float:
    """Of the uniform law on (w ± r) ∩ [−1, 1]^d, from the uniform law on [−1, 1]^d."""
    sides = np.minimum(half_width, 1 - weights) + np.minimum(half_width, 1 + weights)
    # A side near 2 has an absolute error in its logarithm, not a relative one.
    return round_up(math.fsum(np.log(2 / sides).ravel()) + 1e-15 * weights.size)


def gaussian_head(risk: Real, kl: Real, pass_rate: Real, n: int, delta: float) -> Real:
    """kl⁺(q, c)/Φ(g). Where W errs, a draw around it has a low margin with probability Φ(g)."""
    return classical.pac_bayes_kl(risk, kl, n, delta) / pass_rate


def gaussian_head_risk(unit_leads: np.ndarray, sigma: float, shift: float) -> float:
    """q = mean of min(1, Σ_j Φ(g − lead_j/(√2·σ))), from each (z_y − z_j)/‖h‖ for j ≠ y."""
    chances = ndtr(shift - unit_leads / (math.sqrt(2) * sigma)).sum(axis=1)
    return min(1.0, round_up(np.minimum(chances, 1).mean()))


def single_draw(risk: float, log_density_ratio: float, n: int, delta: float) -> float:
    """Rivasplata, Kuzborskij, Szepesvári and Shawe-Taylor, "PAC-Bayes Analysis Beyond the Usual
    Bounds". The ratio can be negative, so the sum can cancel, and it errs upwards."""
    x = classical.budget(0.0, n, delta)
    return upper_inverse(risk, max(0.0, log_density_ratio / n + x * (1 + 1e-14)))


def majority_vote(stochastic_risk: Real) -> Real:
    """Where the plurality errs or ties, at least half of Q errs."""
    return 2 * stochastic_risk


def gibbs_budget(gamma: float, n: int, delta: float) -> float:
    """The notes' Theorem 8, with √2·γ where they print √(2γ), which is too small for γ > 1."""
    log_term = math.log1p(n) - math.log(delta)
    return gamma * math.sqrt(2 * log_term) / n**1.5 + (gamma / n) ** 2 / 2 + log_term / n
