"""Variance proxies of a weighted average ΣW_kR_k/ΣW_k, with every R_k in [0, 1] and 0/0 = 0.

Section 5.3 of Kuzborskij and Szepesvári, "Efron-Stein PAC-Bayesian Inequalities". W′_k is an
independent copy of W_k, M_k = max(W_k, W′_k), and A_k = W_1 + … + W_k. W̃_k = W_k/ΣW, Ũ_k is the
same with W′_k in place of W_k, and E_k is the mean given W_1, …, W_k.
"""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from esbounds.bounds.numerics import Real

_SUMMING = 1e-9  # the relative error of a running sum of millions of terms stays under this
_CHORDS_PER_DOUBLING = 32  # then the chords are about 0.02% above the integrand
_NEGLIGIBLE_TAIL = 1e-6
_LAST_T = 1e290


class Laws(NamedTuple):
    """The weights' laws: W_k is `values[k, a]` with `probabilities[k, a]`. One row serves all."""

    values: Real
    probabilities: Real

    def mean(self, of: np.ndarray) -> np.ndarray:
        """E g(W_k) for each k, given g(`values`)."""
        return (self.probabilities * of).sum(axis=1)


def sum_of_weights(means: Real, second_moments: Real, x: float) -> Real:
    """Lemma 4: ΣW ≥ N_x = ΣE W − √(2x·ΣE W²) with probability 1 − e⁻ˣ, given those two sums."""
    return means * (1 - _SUMMING) - np.sqrt(2 * x * second_moments) * (1 + _SUMMING)


def earlier_sums(weights: np.ndarray) -> np.ndarray:
    """A_{k−1}, for each k."""
    return np.concatenate([[0.0], np.cumsum(weights[:-1])])


def max_proxy(weights: np.ndarray, laws: Laws) -> float:
    """V^max = Σ_k E_k[max(W̃_k, Ũ_k)²], which is at least the Efron-Stein proxy."""
    larger = laws.values > weights[:, None]
    return _integral(weights, laws, own=laws.mean(~larger), others=laws.probabilities * larger)


def printed_proxy(weights: np.ndarray, laws: Laws) -> float:
    """Eq. 25: V^WA = Σ_k E_k[W̃_k² + Ũ_k²], which is at least V^max."""
    return _integral(weights, laws, own=np.ones(len(weights)), others=laws.probabilities)


def _integral(weights: np.ndarray, laws: Laws, own: np.ndarray, others: np.ndarray) -> float:
    """Σ_k E[(M/S)²], where S is the sum of the weights with M in place k.

    M is W_k with the mass `own[k]`, and `values[k, a]` with `others[k, a]`. Since
    1/S² = ∫ t·e^(−tS) dt, and the later weights are independent, this is ∫ t·g(t) dt with
    g(t) = Σ_k E[M²·e^(−t(A_{k−1} + M))]·Π_{j>k} E e^(−tW_j). g is convex, so chords lie above it.
    Past 2t, the rest is at most 2·Σ_k E[e^(−tS); M > 0], because 1 + z ≤ 2e^(z/2).
    """
    n, earlier = len(weights), earlier_sums(weights)
    own, others = own * (weights > 0), others * (laws.values > 0)

    def at(t: float) -> tuple[float, float]:
        """t²·g(t), which cannot overflow, and the bound on the rest."""
        with np.errstate(over="ignore", divide="ignore"):
            seen, copies = np.minimum(t * weights, 1e3), np.minimum(t * laws.values, 1e3)
            decay = np.exp(-copies)
            later = _later_sums(np.broadcast_to(np.log(laws.mean(decay)), n))
            around = np.exp(later - t * earlier)
        of_seen, of_copies = own * np.exp(-seen), others * decay
        squares = of_seen * seen**2 + (of_copies * copies**2).sum(axis=1)
        return float(around @ squares), 2 * float(around @ (of_seen + of_copies.sum(axis=1)))

    usual_sum = weights.sum() + n * laws.mean(laws.values).mean() + laws.values.max()
    t, ratio = 0.01 / max(usual_sum, 1 / _LAST_T), 2 ** (1 / _CHORDS_PER_DOUBLING)
    at_zero = np.sum(own * (t * weights) ** 2 + (others * (t * laws.values) ** 2).sum(axis=1))
    left, rest = at(t)
    total = (at_zero + 2 * left) / 6
    while True:
        for _ in range(_CHORDS_PER_DOUBLING):
            t *= ratio
            right, next_rest = at(t)
            total += (ratio - 1) / 6 * (left * (2 + ratio) + right * (1 + 2 * ratio) / ratio**2)
            left = right
        if rest <= _NEGLIGIBLE_TAIL * total or t > _LAST_T:
            return float(total + rest) * (1 + _SUMMING)
        rest = next_rest


def proposition_1(weights: np.ndarray, laws: Laws) -> float:
    """V^max ≤ Σ_k E′[M_k²/(A_{k−1} + M_k + N)²] + e⁻ᵘ·1[N > 0], N being N_u of the later rows."""
    larger = np.maximum(laws.values, weights[:, None])
    moments = laws.mean(laws.values), laws.mean(laws.values**2)
    return _least_over_u(
        weights, *moments, lambda rest: laws.mean(_share(larger, rest[:, None]) ** 2)
    )


def proposition_1_by_moments(
    weights: np.ndarray, means: np.ndarray, second_moments: np.ndarray
) -> float:
    """`proposition_1` for any law with these moments, each term relaxed by M² ≤ W_k² + W′_k²."""

    def terms(rest: np.ndarray) -> np.ndarray:
        with np.errstate(divide="ignore", over="ignore"):
            copy = np.sqrt(second_moments) / np.where(second_moments > 0, rest, 1.0)
            return np.minimum(1.0, _share(weights, rest) ** 2 + copy**2)

    return _least_over_u(weights, means, second_moments, terms)


def _least_over_u(
    weights: np.ndarray,
    means: np.ndarray,
    second_moments: np.ndarray,
    terms: Callable[[np.ndarray], np.ndarray],
) -> float:
    """The least of Σ_k terms(A_{k−1} + N) + e⁻ᵘ·1[N > 0] over whole u. Each u holds surely."""
    n, earlier = len(weights), earlier_sums(weights)
    later = [_later_sums(np.broadcast_to(moment, n)) for moment in (means, second_moments)]

    def at(u: float) -> float:
        floor = np.maximum(0.0, sum_of_weights(later[0], later[1], u))
        return float(terms(earlier + floor).sum() + math.exp(-u) * np.count_nonzero(floor))

    us = itertools.takewhile(lambda u: u < 3 * math.log(n) + 10, itertools.count(1))
    return min(map(at, us)) * (1 + _SUMMING)


def _share(part: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """part/(part + rest), with 0/0 = 0."""
    return part / np.where(part > 0, part + rest, 1.0)


def _later_sums(terms: np.ndarray) -> np.ndarray:
    """Σ_{j>k} terms_j, for each k."""
    return earlier_sums(terms[::-1])[::-1]
