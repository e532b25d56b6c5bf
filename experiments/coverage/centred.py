"""The centred sharp form: on losses far from 0, and on a head at many positions or outputs.

Each sample's moments are exact over the posterior, or else have Monte-Carlo margins.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from numpy.random import Generator
from scipy.special import expit, xlogy

from esbounds import bounds
from experiments.coverage.models import CLIPS
from experiments.coverage.rules import Claim, Table, around, both_sides
from experiments.coverage.trials import DELTA

_NODES, _NODE_WEIGHTS = hermegauss(40)
_CENTRES = np.arange(8) / 10  # the nearest to the sample's mean is taken, and all are paid for


class Centred(NamedTuple):
    """A sample's bounds on the moments of min(ℓ, b), the higher of them about the `centre`."""

    truth: float
    n: int
    kl: float
    centre: float
    observed: float
    risks: dict[str, float]  # from above and from below
    square: float
    fourth: float | None
    delta: float  # what the Monte-Carlo events and the grid of centres have left
    clip: float = 1.0
    clip_choices: int = 1
    tails: tuple[float, float] = (0.0, 0.0)

    def __hash__(self) -> int:
        return hash(self[:5])


def clustered(rng: Generator, *, cells: int, n: int) -> Centred:
    """Each hypothesis guesses a coin for every cell, and loses 0.5 if right and 0.7 if wrong.

    Every risk is 0.6. A warm posterior buys as much of a gap as its KL allows.
    """
    heads, tails = rng.multinomial(n, np.full(2 * cells, 0.5 / cells)).reshape(2, cells)
    lead = heads - tails
    says_heads = expit(0.6 * lead / math.sqrt(n / cells))
    kl = float(
        np.sum(xlogy(says_heads, 2 * says_heads) + xlogy(1 - says_heads, 2 - 2 * says_heads))
    )
    risk = 0.6 - 0.1 * float((2 * says_heads - 1) @ lead) / n
    return Centred(0.6, n, kl, 0.6, risk, {"upper": risk, "lower": risk}, 0.01, 1e-4, DELTA)


def sequences(rng: Generator, *, n: int, rates: np.ndarray, length: int) -> Centred:
    """A sequence repeats one input, whose label is 1 at its rate. One draw serves all positions."""
    inputs = rng.integers(len(rates), size=n)
    share = rng.binomial(length, rates[inputs]) / length
    ones, zeros = (1 + np.bincount(inputs, own, len(rates)) for own in (share, 1 - share))
    mean, scale = np.log(ones / zeros), np.sqrt(1 / ones + 1 / zeros)
    logits, drawn = mean + scale * _NODES[:, None], rng.normal(mean[inputs], scale[inputs])
    shape = {"mean_gap": np.abs(mean).max(), "spread": scale.max()}
    return _sampled(
        np.logaddexp(0, drawn) - share * drawn,
        np.average((np.logaddexp(0, logits) - rates * logits).mean(axis=1), weights=_NODE_WEIGHTS),
        _kl(mean, scale),
        math.log(2) + shape["mean_gap"] + 2 * shape["spread"],
        lambda b: bounds.cross_entropy_tails(clip=b, classes=2, **shape),
    )


def several_outputs(rng: Generator, *, n: int, means: np.ndarray) -> Centred:
    """Each output is one weight, and its target is uniform within 0.5 of that output's mean."""
    targets = means + rng.uniform(-0.5, 0.5, (n, len(means)))
    mean, scale = targets.mean(axis=0), 0.1 * np.arange(1, len(means) + 1)
    shape = {"mean_gap": np.abs(mean).max() + 1, "spread": scale.max()}
    return _sampled(
        np.mean((rng.normal(mean, scale, targets.shape) - targets) ** 2, axis=1),
        np.mean((mean - means) ** 2 + scale**2) + 1 / 12,
        _kl(mean, scale),
        (shape["mean_gap"] + 2 * shape["spread"]) ** 2,
        lambda b: bounds.squared_loss_tails(clip=b, **shape),
    )


def tied_head(rng: Generator, *, n: int, width: int) -> Centred:
    """The wrong logit leads by ‖w‖, where the envelope expects one standard normal."""
    return _sampled(
        np.logaddexp(0, np.sqrt(rng.chisquare(width, n))),
        math.sqrt(width - 1),  # under the mean of ‖w‖, and so under the risk
        0.0,
        math.log(2) + 3,
        lambda b: bounds.cross_entropy_tails(clip=b, classes=2, mean_gap=0, spread=1),
    )


def _kl(mean: np.ndarray, scale: np.ndarray) -> float:
    return float(np.sum(mean**2 + scale**2 - 1 - 2 * np.log(scale)) / 2)


def _sampled(
    losses: np.ndarray, truth: float, kl: float, far_loss: float, tails: Callable[[float], Any]
) -> Centred:
    """One draw for each example. `far_loss` places the clip, and depends on no draw."""
    clip = next((b for b in CLIPS if b >= far_loss), CLIPS[-1])
    v, n, delta = np.minimum(losses, clip), len(losses), DELTA / 10
    centre = float(_CENTRES[np.abs(_CENTRES - v.mean()).argmin()])

    def margin(values: np.ndarray, ceiling: float, delta: float, side: str = "upper") -> float:
        u = np.minimum(values / ceiling, 1)
        moments = {"mean": u.mean(), "mean_square": np.mean(u**2), "draws": n}
        return ceiling * bounds.monte_carlo_bernstein(**moments, delta=delta, side=side)

    risks = {side: margin(v, clip, delta, side) for side in ("upper", "lower")}
    square = margin((v - centre) ** 2, max(centre, clip - centre) ** 2, delta / len(_CENTRES))
    left, limit = (DELTA - 3 * delta) / len(_CENTRES), (clip, len(CLIPS), tails(clip))
    return Centred(float(truth), n, kl, centre, v.mean(), risks, square, None, left, *limit)


def corollary_1(t: Centred) -> Claim:
    moments = {"clipped_second_moment": t.square, "clipped_fourth_moment": t.fourth}
    limit = {"clip": t.clip, "clip_choices": t.clip_choices, "tails": t.tails}
    given = {"kl": t.kl, "n": t.n, "delta": t.delta, "form": "sharp", "centre": t.centre}

    def bound(side: str) -> float:
        risk = {"clipped_risk": t.risks[side], "side": side}
        return bounds.enveloped_loss_bound(**risk, **moments, **limit, **given)

    return both_sides(t.observed, bound)


def theorem_5(t: Centred) -> Claim:
    given = {"kl": t.kl, "n": t.n, "delta": t.delta, "form": "sharp", "centre": t.centre}
    upper = bounds.theorem_5(empirical_risk=t.observed, empirical_second_moment=t.square, **given)
    return around(t.observed, upper - t.observed)


def known_moment(t: Centred, share: float = 1.0) -> Claim:
    """The population's second moment is the sample's here. V is taken at this `share` of itself."""
    moments = dict.fromkeys(["empirical_second_moment", "second_moment"], share * t.square)
    upper = bounds.corollary_1(empirical_risk=t.observed, **moments, kl=t.kl, n=t.n, delta=t.delta)
    return around(t.observed, upper - t.observed)


ENVELOPED: Table = {"Corollary 1, centred": corollary_1}
BOUNDED: Table = {"Theorem 5, centred": theorem_5}
TWICE_SHARP: Table = {"centred, with 9/16 applied twice": partial(known_moment, share=9 / 16)}
KNOWN_MOMENT: Table = {"Corollary 1, centred, with a known moment": known_moment}
