"""Sure bounds on the chance of an error, for independent Gaussian logits z_j ~ N(m_j, s_j²).

An example of class y is right with probability ∫φ(t)·exp(g(t)) dt, where
g(t) = Σ_{j≠y} ln Φ((m_y − m_j + s_y·t)/s_j). g is concave and increasing. So on each cell of a grid
it lies above its own chord and below the next cell's, and φ·exp(a line) has a closed integral.
"""

import numpy as np
from scipy.special import log_ndtr, ndtr

from esbounds.bounds.numerics import Side

GRID = np.linspace(-6.5, 6.5, 65)
_STEEPEST = 1000.0  # a flatter line is safe on both sides, and a steeper one cancels
_ALLOWANCE = 1e-8  # for float64 rounding, which is about 10⁻¹⁰ at the steepest, and the grid's ends
_TIE = 2.0**-22  # of two logits' size: a lead that float32 may round away
_FAR = 1e-9  # a rival that wins less often than this is left to the union bound


def chance_of_error(
    means: np.ndarray, deviations: np.ndarray, labels: np.ndarray, side: Side = "upper"
) -> np.ndarray:
    """A bound for each example, from examples × classes in float64. A tie counts as an error."""
    own = np.arange(len(labels)), labels
    mean, deviation = means[own][:, None], deviations[own][:, None]
    outward = 1 if side == "upper" else -1
    leads = mean - means - outward * _TIE * (np.abs(mean) + np.abs(means))
    with np.errstate(all="ignore"):
        wins = ndtr(-leads / np.hypot(deviation, deviations))  # of each rival, against the label
        wins[np.isnan(wins)] = side == "upper"
        wins[own] = 0
        chances = wins.sum(axis=1) if side == "upper" else wins.max(axis=1)
        near = wins > _FAR
        near &= near.sum(axis=1, keepdims=True) > 1  # against one rival, that is exact
        rows, rivals = np.nonzero(near)
        hard, firsts = np.unique(rows, return_index=True)
        beaten = (leads[near][:, None] + deviation[rows] * GRID) / deviations[rows, rivals, None]
        g = np.add.reduceat(log_ndtr(beaten), firsts)
        if side == "upper":
            far = np.where(near, 0, wins)[hard].sum(axis=1)
            chances[hard] = np.fmin(chances[hard], 1 - _under_chords(g) + far)
        else:
            chances[hard] = np.fmax(chances[hard], 1 - _over_next_chords(g))
    return np.clip(chances + outward * _ALLOWANCE, 0, 1)


def _under_chords(g: np.ndarray) -> np.ndarray:
    """At most ∫φ·exp(g), given g on the grid."""
    cells = _cells(g[:, :-1], _slopes(g), GRID[:-1])
    return np.where(np.isfinite(cells), cells, 0).sum(axis=1)


def _over_next_chords(g: np.ndarray) -> np.ndarray:
    """At least ∫φ·exp(g) over the grid. The last cell has no next one, and takes a flat line."""
    return _cells(g[:, 1:], np.pad(_slopes(g)[:, 1:], [(0, 0), (0, 1)]), GRID[1:]).sum(axis=1)


def _slopes(g: np.ndarray) -> np.ndarray:
    return np.clip(np.nan_to_num(np.diff(g) / np.diff(GRID)), 0, _STEEPEST)


def _cells(g: np.ndarray, a: np.ndarray, t: np.ndarray) -> np.ndarray:
    """∫φ(u)·exp(g + a·(u − t)) du on each cell: exp(g − at + a²/2)·(Φ(t₁ − a) − Φ(t₀ − a))."""
    low, high = log_ndtr(GRID[:-1] - a), log_ndtr(GRID[1:] - a)
    return np.exp(g - a * t + a**2 / 2 + high) * -np.expm1(low - high)
