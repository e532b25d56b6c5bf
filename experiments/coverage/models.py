"""Samplers with a Gaussian posterior, whose sample risk is known only through weight draws."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.random import Generator
from scipy.special import ndtr

from esbounds import bounds
from experiments.coverage.trials import DELTA, Trial

CLIPS = tuple(0.25 * 2 ** (k / 2) for k in range(12))
MONTE_CARLO_SHARES = {"mean": 0.15, "mean below": 0.05, "square": 0.05}
_NODES, _NODE_WEIGHTS = hermegauss(40)


class Draws(NamedTuple):
    """Losses of a frozen posterior on a fixed sample, in [0, ceiling]."""

    truth: float  # Q[L̂]
    ceiling: float
    draws: int
    mean: float
    mean_square: float
    passes: int
    shared_mean: float  # when all the examples of a pass share one weight draw


def linear_regression(rng: Generator, *, n: int, weights: np.ndarray, noise: float) -> Trial:
    """A trial of the squared loss, with inputs uniform on a cube in the unit ball."""
    d = len(weights)
    inputs = rng.uniform(-1, 1, (n, d)) / np.sqrt(d)
    targets = inputs @ weights + rng.uniform(-noise, noise, n)
    largest_target = np.abs(weights).sum() / np.sqrt(d) + noise

    precision = np.eye(d) + inputs.T @ inputs
    mean, scale = np.linalg.solve(precision, inputs.T @ targets), np.diag(precision) ** -0.5
    truth = np.sum((mean - weights) ** 2 + scale**2) / (3 * d) + noise**2 / 3

    gap, spread = np.linalg.norm(mean) + largest_target, scale.max()
    drawn = mean + scale * rng.standard_normal((n, d))
    return _sampled(
        losses=(np.einsum("nd,nd->n", inputs, drawn) - targets) ** 2,
        far_loss=(gap + 2 * spread) ** 2,
        tails_at=lambda b: bounds.squared_loss_tails(clip=b, mean_gap=gap, spread=spread),
        truth=truth,
        kl=_from_standard_normal(mean, scale),
    )


def logistic_regression(rng: Generator, *, n: int, rates: np.ndarray) -> Trial:
    """A trial of the cross-entropy. One-hot input i has label 1 with probability `rates[i]`."""
    inputs = rng.integers(len(rates), size=n)
    labels = rng.random(n) < rates[inputs]
    ones, zeros = (1 + np.bincount(inputs, own, len(rates)) for own in (labels, ~labels))
    mean, scale = np.log(ones / zeros), np.sqrt(1 / ones + 1 / zeros)

    # The integrand is smooth, so Gauss-Hermite quadrature is exact to rounding.
    logits = mean + scale * _NODES[:, None]
    at_nodes = np.mean(np.logaddexp(0, logits) - rates * logits, axis=1)

    gap, spread = np.abs(mean).max(), scale.max()
    drawn = rng.normal(mean[inputs], scale[inputs])
    return _sampled(
        losses=np.logaddexp(0, np.where(labels, -drawn, drawn)),
        far_loss=np.log(2) + gap + 2 * spread,
        tails_at=lambda b: bounds.cross_entropy_tails(
            clip=b, classes=2, mean_gap=gap, spread=spread
        ),
        truth=np.average(at_nodes, weights=_NODE_WEIGHTS),
        kl=_from_standard_normal(mean, scale),
    )


def noisy_threshold(rng: Generator, *, margins: np.ndarray, passes: int, cost: float) -> Draws:
    """Drawn losses, which are `cost` where a standard normal weight exceeds the margin."""
    own = cost * (rng.standard_normal((passes, len(margins))) > margins)
    shared = cost * (rng.standard_normal((passes, 1)) > margins)
    truth = cost * ndtr(-margins).mean()
    return Draws(truth, cost, own.size, own.mean(), np.mean(own**2), passes, shared.mean())


def _sampled(
    *,
    losses: np.ndarray,
    far_loss: float,
    tails_at: Callable[[float], tuple[float, float]],
    truth: float,
    kl: float,
) -> Trial:
    """A trial from drawn losses, with Monte-Carlo margins.

    `far_loss` depends on the posterior and not on the draws, so the clip does too.
    """
    clip = next((b for b in CLIPS if b >= far_loss), CLIPS[-1])
    clipped, n = np.minimum(losses, clip), len(losses)
    deltas = {event: share * DELTA for event, share in MONTE_CARLO_SHARES.items()}
    square = np.mean(clipped**2)
    drawn = {"mean": clipped.mean(), "mean_square": square, "draws": n, "ceiling": clip}
    return Trial(
        truth=truth,
        n=n,
        kl=kl,
        observed=clipped.mean(),
        clipped_risk=bounds.monte_carlo_bernstein(**drawn, delta=deltas["mean"]),
        clipped_risk_below=bounds.monte_carlo_bernstein(
            **drawn, delta=deltas["mean below"], side="lower"
        ),
        clipped_square=bounds.monte_carlo_kl(
            mean=square, draws=n, delta=deltas["square"], ceiling=clip**2
        ),
        clip=clip,
        tails=tails_at(clip),
        clip_choices=len(CLIPS),
        delta=DELTA - sum(deltas.values()),
    )


def _from_standard_normal(mean: np.ndarray, scale: np.ndarray) -> float:
    return float(np.sum(mean**2 + scale**2 - 1 - 2 * np.log(scale)) / 2)
