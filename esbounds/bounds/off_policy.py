"""Lower bounds on a policy's value v, from n logged rows with rewards in [0, 1].

W_k is the target's probability of the logged action over the logger's, and Y_k = W_k·R_k.
Theorem numbers are those of Kuzborskij and Szepesvári; docs/off-policy.md has the proofs.
The bounds may be negative, and their callers raise them to 0.
"""

import math
from typing import NamedTuple

import numpy as np

from esbounds.bounds import efron_stein
from esbounds.bounds.numerics import Real, array_module, geometric_grid
from esbounds.bounds.weighted import Laws, earlier_sums, sum_of_weights

_CELLS_PER_BLOCK = 2**15  # so that the temporaries stay in the processor's cache
_BISECTIONS = 36
_LARGEST_STAKE = 1e12


def weighted_estimate(weights: np.ndarray, rewards: np.ndarray) -> float:
    """The self-normalised estimate v̂ = ΣY/ΣW, with 0/0 = 0."""
    return min(1.0, float(np.sum(weights * rewards) / (weights.sum() or 1.0)))


def clipped_estimate(weights: Real, rewards: Real) -> Real:
    """F = ΣY/max(ΣW, n). Its mean is at most v, so it needs no bias term."""
    xp = array_module(weights)
    return xp.mean(weights * rewards) / xp.maximum(xp.mean(weights), 1.0)


def clipped_proxy_terms(weights: Real, laws: Laws, n: int) -> Real:
    """Each row's E′[min(1, M_k/n)²], where M_k is the larger of W_k and a fresh copy of it.

    Replacing the row moves F by at most that minimum.
    """
    xp = array_module(weights)
    return laws.mean(xp.minimum(1.0, xp.maximum(weights[:, None], laws.values) / n) ** 2)


def clipped_proxy(weights: np.ndarray, laws: Laws) -> float:
    """V̄, the variance proxy of F: the sum of `clipped_proxy_terms`. Row order does not matter."""
    n, rows = len(weights), max(1, _CELLS_PER_BLOCK // laws.values.shape[1])

    def block(start: int) -> float:
        part = slice(start, start + rows)
        own = Laws(*(table[part] if len(table) > 1 else table for table in laws))
        return clipped_proxy_terms(weights[part], own, n).sum()

    return math.fsum(map(block, range(0, n, rows)))


def clipped_proxy_ceilings(propensities: np.ndarray, behaviour: np.ndarray) -> np.ndarray:
    """The most that each of V̄'s terms can be on this log, for any target.

    With c(p) = min(1, 1/(np)), a row's term is at most c(least π_b)². By M² ≤ W² + W′², it is also
    at most c(the logged π_b)² + c(least π_b)/n.
    """
    n = len(propensities)
    least = np.where(behaviour > 0, behaviour, 1.0).min(axis=1)
    logged, rarest = (np.minimum(1.0, 1 / (n * p)) for p in (propensities, least))
    return np.minimum(rarest**2, logged**2 + rarest / n) * (1 + 1e-9)


def usual_y(laws: Laws, n: int) -> float:
    """The radius's y: about an eighth of a usual V̄. It reads contexts, but no action or reward."""
    capped = laws.mean(np.minimum(laws.values, n) ** 2)
    return max(float(capped.mean()), 1 / n) / (4 * n)


def context_proxy(n: int) -> float:
    """κ: by Hoeffding's lemma, what drawing the contexts adds to V̄."""
    return 1 / (4 * n)


def theorem_7(
    *,
    estimate: float,
    squares: float,
    means: float,
    second_moments: float,
    n: int,
    x: float,
) -> float:
    """v ≥ (N_x/n)·(v̂ − the printed radius at 2V), with probability 1 − 2e⁻ˣ, for x ≥ 2.

    N_x = ΣE W − √(2x·ΣE W²), V = (ΣW² + ΣE W²)/N_x² and y = ΣE W²/N_x².
    `estimate` is v̂, `squares` is ΣW², `means` is ΣE W, and `second_moments` is ΣE W².
    """
    floor = sum_of_weights(means, second_moments, x)
    # Two negative factors would make a false positive one, and a tiny square would underflow.
    if floor < 1e-9:
        return 0.0
    proxy, y = (squares + second_moments) / floor**2, second_moments / floor**2
    return floor / n * (estimate - efron_stein.radius(2 * proxy, 0.0, x, y, "printed"))


def theorem_8_bias(second_moments: float, n: int, x: float) -> float:
    """Theorem 8's bias term |n/N_x − 1|, which is infinite if N_x ≤ 0.

    It needs E W = 1: a target that takes only actions that the logger can take.
    """
    floor = sum_of_weights(n, second_moments, x)
    return float(n / floor - 1) if floor > 0 else math.inf


def theorem_8(*, estimate: Real, bias: Real, proxy: Real, kl: Real, x: float, y: float) -> Real:
    """Q[v] ≥ Q[v̂] − min(1, Q[bias]) − the printed radius at Q[V^WA], for x ≥ 2."""
    return estimate - np.minimum(1.0, bias) - efron_stein.radius(proxy, kl, x, y, "printed")


def smoothing_grid(n: int, *, fine: bool) -> tuple[float, ...]:
    """The values of λ for `log_smoothing`, from ¼/√n to 64/√n.

    The best is near √(2(KL + ln(G/δ))/(n·E Y²)). Beside a posterior's KL, a `fine` grid is cheap.
    """
    return geometric_grid(0.25 / math.sqrt(n), *((2.0, 9) if fine else (4.0, 5)))


def log_smoothing(smoothed: Real, lam: Real, kl: Real, n: int, delta: float) -> Real:
    """v ≥ (exp(s − (KL + ln(1/δ))/n) − 1)/λ, where s is the mean of ln(1 + λY), for a fixed λ.

    Sakhi, Aouali, Alquier and Chopin, "Logarithmic Smoothing for Pessimistic Off-Policy
    Evaluation, Selection and Learning".
    """
    return array_module(smoothed, kl).expm1(smoothed - (kl - math.log(delta)) / n) / lam


def smoothed_mean(weighted_rewards: np.ndarray, lam: float) -> float:
    """s, the mean of ln(1 + λY)."""
    return float(np.log1p(lam * weighted_rewards).mean())


def best_stake(weighted_rewards: np.ndarray, delta: float) -> float:
    """The λ at which `log_smoothing` is highest. For independent rows that choice is free.

    The bound at λ is the largest m that the constant bet Π(1 + λY_i)/(1 + λm) refutes, and the best
    such bet in hindsight reaches 1/δ with probability at most δ. Ming, Shen and Wang, "Optimized
    combination of independent or simultaneous e-values", Theorem 1.
    """
    from scipy.optimize import minimize_scalar  # slow to import, and few commands get here

    n = len(weighted_rewards)

    def shortfall(log_lam: float) -> float:
        lam = math.exp(log_lam)
        return -log_smoothing(smoothed_mean(weighted_rewards, lam), lam, 0.0, n, delta)

    # Where the bound is positive it has one peak, but elsewhere it is flat.
    coarse = min(np.arange(-math.log(4 * n), math.log(_LARGEST_STAKE), 2.0), key=shortfall)
    return math.exp(minimize_scalar(shortfall, bounds=(coarse - 2, coarse + 2)).x)


class Bet(NamedTuple):
    """The outcome of `sequential_betting`."""

    value: float  # the largest m that was refuted, or 0
    log_wealth: float  # the most that betting against it ever reached


def sequential_betting(weighted_rewards: np.ndarray, delta: float) -> Bet:
    """The largest m for which Π(1 + λ_i(Y_i − m)) ever reaches 1/δ, for rows in time order.

    λ_i = min(√(2·ln(1/δ)/(n·s²)), 1/(2m)), with s² from the earlier rows. Every factor falls as m
    grows, so m can be bisected. Waudby-Smith, Wu, Ramdas, Karampatziakis and Mineiro,
    "Anytime-valid off-policy inference for contextual bandits".
    """
    y, target = weighted_rewards, -math.log(delta)
    count = np.arange(1, len(y) + 1)
    surprises = (y - np.minimum(1.0, np.cumsum(y) / count)) ** 2
    stakes = np.sqrt(2 * target * count / (len(y) * (0.25 + earlier_sums(surprises))))

    def log_wealth(m: float) -> float:
        path = np.cumsum(np.log1p(np.minimum(stakes, 0.5 / m) * (y - m)))
        peak = int(path.argmax())
        rounding = 2.0**-48 * (peak + 1) * (1 + np.abs(path[: peak + 1]).max())
        return float(path[peak] - rounding)

    refuted, high = Bet(0.0, 0.0), 1.0
    for _ in range(_BISECTIONS):
        middle = (refuted.value + high) / 2
        if (reached := log_wealth(middle)) >= target:
            refuted = Bet(middle, reached)
        else:
            high = middle
    return refuted
