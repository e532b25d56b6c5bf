"""Choosing the clip b from its grid: from the weights alone, before any draw.

Every b in the grid is valid, so these only guess where the bound will be least.
"""

import math

from esbounds.bounds import efron_stein, grids
from esbounds.bounds.envelope import Envelope, SquaredEnvelope
from esbounds.bounds.numerics import round_up
from esbounds.claims.evidence import Clip

_TYPICAL_SQUARE = 0.5
_TYPICAL_RADIUS_DELTA = 0.03
_TYPICAL_MONTE_CARLO_LOG = 6.0  # ln(2/δ)


def enveloped_clip(
    envelope: Envelope, grid: tuple[float, ...], *, kl: float, n: int, unit: float
) -> Clip:
    """For Corollary 1. The envelope and the grid are in the network's units, the result is not."""

    def cost(clip: float) -> float:
        tail, tail_square = envelope.tails(clip)
        proxy = efron_stein.enveloped_variance_proxy(
            clipped_square=min(_TYPICAL_SQUARE, clip**2),
            tail_square=tail_square,
            clip=clip,
            kl=kl,
            n=n,
            delta=1e-4,
        )
        ys = grids.y_grid(n, 4)
        return tail + efron_stein.grid_radius(proxy, kl, _TYPICAL_RADIUS_DELTA, ys, "tight")

    shape = float(envelope.mean_gap), float(envelope.spread)
    if isinstance(envelope, SquaredEnvelope):
        shape = round_up(shape[0] * math.sqrt(unit)), round_up(shape[1] * math.sqrt(unit))
    return Clip(
        value=min(grid, key=cost) * unit,
        grid=[clip * unit for clip in grid],
        mean_gap=shape[0],
        spread=shape[1],
    )


def declared_clip(second_moment: float, *, kl: float, n: int, draws: int) -> Clip:
    """A low b hides much of the loss, and a high one makes the Monte-Carlo margins wide."""
    per_draw = _TYPICAL_MONTE_CARLO_LOG / draws

    def cost(clip: float) -> float:
        margin = 7 / 3 * clip * per_draw
        square = second_moment + clip * (margin + math.sqrt(2 * second_moment * per_draw))
        delta = _TYPICAL_RADIUS_DELTA / len(grids.WIDE_CLIPS)
        proxy = (square + second_moment) / n
        radius = efron_stein.grid_radius(proxy, kl, delta, grids.WIDE_YS, "tight")
        return efron_stein.declared_tail(second_moment, clip) + margin + radius

    return Clip(value=min(grids.WIDE_CLIPS, key=cost), grid=list(grids.WIDE_CLIPS))
