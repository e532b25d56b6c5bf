"""Choosing the clip b from its grid: from the weights alone, before any draw.

Every b in the grid is valid, so these only guess where the bound will be least.
"""

import math
from collections.abc import Sequence

from esbounds.bounds import efron_stein, grids
from esbounds.bounds.envelope import Envelope

_TYPICAL_SQUARE = 0.5
_TYPICAL_RADIUS_DELTA = 0.03
_TYPICAL_MONTE_CARLO_LOG = 6.0  # ln(2/δ)


def enveloped_clip(envelope: Envelope, grid: Sequence[float], *, kl: float, n: int) -> float:
    """The b of the grid at which Corollary 1 adds the least to a typical sample's loss."""

    def cost(clip: float) -> float:
        square, ys = min(_TYPICAL_SQUARE / clip**2, 1.0), grids.y_grid(n, 4)
        deltas = {"second-moment": 1e-4, "radius": _TYPICAL_RADIUS_DELTA}
        tail, tail_square = envelope.tails(clip)
        return efron_stein.corollary_1(0.0, square, kl, n, clip, 1, tail, tail_square, ys, deltas)

    return min(grid, key=cost)


def declared_clip(second_moment: float, *, kl: float, n: int, draws: int) -> float:
    """The b of `WIDE_CLIPS` that best trades what it hides against the Monte-Carlo margins."""
    per_draw = _TYPICAL_MONTE_CARLO_LOG / draws

    def cost(clip: float) -> float:
        margin = 7 / 3 * clip * per_draw
        square = second_moment + clip * (margin + math.sqrt(2 * second_moment * per_draw))
        delta = _TYPICAL_RADIUS_DELTA / len(grids.WIDE_CLIPS)
        proxy = (square + second_moment) / n
        radius = efron_stein.grid_radius(proxy, kl, delta, grids.WIDE_YS, "tight")
        return efron_stein.declared_tail(second_moment, clip) + margin + radius

    return min(grids.WIDE_CLIPS, key=cost)
