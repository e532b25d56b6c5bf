"""What one repetition hands to a bound, and the samplers whose losses have a known law."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import ndtr, softmax, xlogy

DELTA = 0.05


class Trial(NamedTuple):
    """One sample and the posterior fitted on it. A field that is NaN is unknown to its problem."""

    truth: float  # Q[L]
    n: int
    kl: float
    observed: float  # the mean of min(ℓ, b), over the weight draws if there are any
    clipped_risk: float  # at least Q[mean min(ℓ, b)]
    clipped_risk_below: float  # at most that
    clipped_square: float  # at least Q[mean min(ℓ, b)²]
    clip: float  # b
    tails: tuple[float, float]
    clip_choices: int = 1
    clipped_fourth: float | None = None  # at least Q[mean min(ℓ, b)⁴]
    delta: float = DELTA  # what the Monte-Carlo events have left
    risk: float = math.nan  # Q[L̂]
    square: float = math.nan  # Q[σ̂²]
    second_moment: float = math.nan  # Q[E ℓ²]
    proxy: float = math.nan  # Q[V], exactly
    mean_proxy: float = math.nan  # at least E Q[V]; read from the law alone
    fixed_proxy: float = math.nan  # E[V] of the noisiest hypothesis, which places y


class HeavyTail(NamedTuple):
    draw: Callable[[Generator, tuple[int, int]], np.ndarray]
    excess: Callable[[int, float], float]  # (p, b) ↦ E(ℓ^p − b^p)₊, which is τ_p(b)
    mean: float
    second_moment: float


def log_normal(sigma: float) -> HeavyTail:
    def moment(p: int) -> float:
        return math.exp((p * sigma) ** 2 / 2)

    def excess(p: int, clip: float) -> float:
        z = math.log(clip) / sigma
        return float(moment(p) * ndtr(p * sigma - z) - clip**p * ndtr(-z))

    return HeavyTail(lambda rng, size: rng.lognormal(0, sigma, size), excess, moment(1), moment(2))


def pareto(index: float) -> HeavyTail:
    """The law P(ℓ > t) = t^−index from t = 1, whose moments from `index` up are infinite."""

    def excess(p: int, clip: float) -> float:
        return p * clip ** (p - index) / (index - p)

    moments = index / (index - 1), index / (index - 2)
    return HeavyTail(lambda rng, size: 1 + rng.pareto(index, size), excess, *moments)


def two_valued(rates: np.ndarray | list[float]) -> np.ndarray:
    return np.column_stack([1 - np.asarray(rates), rates])


def finite_losses(
    rng: Generator,
    *,
    values: np.ndarray,
    probabilities: np.ndarray,
    n: int,
    coldness: float = math.inf,
    clip: float = 1.0,
) -> Trial:
    """A trial in which each hypothesis h loses `values[j]` with `probabilities[h, j]`."""
    frequencies = rng.multinomial(n, probabilities) / n
    posterior, kl = _gibbs(frequencies @ values, n, coldness)
    seen, law = posterior @ frequencies, posterior @ probabilities
    clipped = np.minimum(values, clip)
    deviations = (values - (probabilities @ values)[:, None]) ** 2
    variances = np.einsum("hj,hj->h", probabilities, deviations)
    fixed_proxy = 2 * variances.max() / n
    return Trial(
        truth=law @ values,
        n=n,
        kl=kl,
        observed=seen @ clipped,
        clipped_risk=seen @ clipped,
        clipped_risk_below=seen @ clipped,
        clipped_square=seen @ clipped**2,
        clipped_fourth=seen @ clipped**4,
        clip=clip,
        tails=(law @ (values - clipped), law @ (values**2 - clipped**2)),
        risk=seen @ values,
        square=seen @ values**2,
        second_moment=law @ values**2,
        proxy=posterior @ (np.einsum("hj,hj->h", frequencies, deviations) + variances) / n,
        # A posterior can favour a large V, so among several only the worst sample bounds E Q[V].
        mean_proxy=fixed_proxy if len(posterior) == 1 else (deviations.max() + variances.max()) / n,
        fixed_proxy=fixed_proxy,
    )


def heavy_losses(
    rng: Generator,
    *,
    law: HeavyTail,
    n: int,
    clip: float,
    hypotheses: int = 1,
    coldness: float = math.inf,
) -> Trial:
    """A trial in which every hypothesis's losses follow `law`, so that Q learns only noise."""
    losses = law.draw(rng, (hypotheses, n))
    posterior, kl = _gibbs(losses.mean(axis=1), n, coldness)
    clipped, variance = np.minimum(losses, clip), law.second_moment - law.mean**2

    def average(values: np.ndarray) -> float:
        return float(posterior @ values.mean(axis=1))

    return Trial(
        truth=law.mean,
        n=n,
        kl=kl,
        observed=average(clipped),
        clipped_risk=average(clipped),
        clipped_risk_below=average(clipped),
        clipped_square=average(clipped**2),
        clipped_fourth=average(clipped**4),
        clip=clip,
        tails=(law.excess(1, clip), law.excess(2, clip)),
        risk=average(losses),
        square=average(losses**2),
        second_moment=law.second_moment,
        proxy=(average((losses - law.mean) ** 2) + variance) / n,
        mean_proxy=2 * variance / n if hypotheses == 1 else math.nan,
        fixed_proxy=2 * variance / n,
    )


def _gibbs(risks: np.ndarray, n: int, coldness: float) -> tuple[np.ndarray, float]:
    """Q ∝ exp(−coldness·n·L̂), which is ERM at infinity, and its KL from the uniform prior."""
    if coldness == math.inf:
        return (np.arange(len(risks)) == risks.argmin()).astype(float), math.log(len(risks))
    posterior = softmax(-coldness * n * risks)
    return posterior, float(xlogy(posterior, posterior * len(risks)).sum())
