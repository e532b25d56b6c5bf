"""Heavy-tailed losses that a smoothed or clipped predictor, or a tolerance, brings within a range.

Many equal hypotheses compete, so the best on the sample has learnt only noise. The α or t is then
the best of a grid, at δ/G.
"""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import stats

from esbounds import bounds
from experiments.coverage.rules import Claim, Table
from experiments.coverage.trials import DELTA

_CLASSES = 10
ALPHAS, TOLERANCES = (0.004, 0.016, 0.064, 0.25), tuple(2.0**k for k in range(6))


@dataclass(frozen=True, eq=False)
class Family:
    """A law of raw values, and for each member of a grid the loss in [0, 1] that it makes."""

    law: Any
    loss: Callable[[np.ndarray, float], np.ndarray]
    grid: tuple[float, ...]

    @functools.cached_property
    def risks(self) -> list[float]:
        quantiles = (np.arange(2_000_000) + 0.5) / 2_000_000
        return [float(self.loss(self.law.ppf(quantiles), member).mean()) for member in self.grid]


def _smoothed(nats: np.ndarray, alpha: float) -> np.ndarray:
    return -np.log((1 - alpha) * np.exp(-nats) + alpha / _CLASSES) / math.log(_CLASSES / alpha)


SMOOTHED = Family(stats.lomax(1.2, scale=0.05), _smoothed, ALPHAS)
# The target is 0.5, in the range [−1, 1].
CLIPPED = Family(stats.cauchy(0.5, 0.05), lambda p, _: (p.clip(-1, 1) - 0.5) ** 2 / 4, (0.0,))
OUTSIDE = Family(stats.cauchy(), lambda error, t: 1.0 * (abs(error) > t), TOLERANCES)


@dataclass(frozen=True, eq=False)
class Sample:
    truth: float
    losses: np.ndarray
    kl: float
    delta: float

    @property
    def terms(self) -> dict[str, Any]:
        return {"kl": self.kl, "n": len(self.losses), "delta": self.delta}

    def moment(self, power: int) -> float:
        return float(np.mean(self.losses**power))


def luckiest(rng: Generator, *, family: Family, n: int, hypotheses: int) -> Sample:
    """The hypothesis and the member of the grid whose sample most flatters them."""
    raw = family.law.rvs((hypotheses, n), random_state=rng)
    losses = np.array([family.loss(raw, member) for member in family.grid])
    shares = losses.mean(axis=2) / np.array(family.risks)[:, None]
    member, best = np.unravel_index(shares.argmin(), shares.shape)
    own = losses[member, best].clip(0, 1)
    return Sample(family.risks[member], own, math.log(hypotheses), DELTA / len(family.grid))


def betting(s: Sample) -> Claim:
    moments = {"empirical_second_moment": s.moment(2), "empirical_fourth_moment": s.moment(4)}
    return Claim(s.moment(1), bounds.betting(empirical_risk=s.moment(1), **moments, **s.terms))


def sharp(s: Sample) -> Claim:
    moments = {"clipped_second_moment": s.moment(2), "clipped_fourth_moment": s.moment(4)}
    limit = {"clip": 1, "clip_choices": 1, "tails": (0, 0), "form": "sharp"}
    bound = bounds.enveloped_loss_bound(clipped_risk=s.moment(1), **moments, **limit, **s.terms)
    return Claim(s.moment(1), bound)


def hold_out(s: Sample) -> Claim:
    return Claim(s.moment(1), bounds.hold_out_betting(losses=s.losses, delta=s.delta))


def bet_after_looking(s: Sample) -> Claim:
    """It stakes only on the examples whose loss it saw to be small, and pays nothing for that."""
    kept = s.losses[s.losses <= np.quantile(s.losses, 0.98)]
    return Claim(s.moment(1), bounds.hold_out_betting(losses=kept, delta=s.delta))


POSTERIOR: Table = {"betting": betting, "Corollary 1, sharp": sharp}
HOLD_OUT: Table = {"hold-out, betting": hold_out}
UNPAID_BET: Table = {"each example's stake chosen after looking": bet_after_looking}
