"""The default grids. Each depends on sizes alone, so it is fixed before the examples are read."""

import math
from typing import NamedTuple

import numpy as np

from esbounds.bounds.numerics import (
    Grid,
    PaddedGrid,
    Real,
    array_module,
    geometric_grid,
    is_traced,
    minimum,
    sqrt,
)

_LARGEST_LAMBDA = 8.0  # 1 − e^−λ is then within 0.04% of its limit
Y_RATIO, Y_END = 64.0, 64.0  # the radius is flat in y, and each value costs; the last is above 1/n
FIRST_CLIP, CLIP_RATIO, CLIP_CHOICES = 4.0, 1.25, 24
_USUAL_COST, _MOST_SMOOTHING = 8.0, 0.25
_LONGEST = 52  # 4⁵⁰ is above the largest n

# For a loss of unknown scale: b from 10⁻⁶ to 4·10¹², and y from 2·10⁻²² to 4·10¹⁵.
WIDE_CLIPS = geometric_grid(4.0**-10, 4, 32)
WIDE_YS = geometric_grid(16.0**-18, 16, 32)


class Grids(NamedTuple):
    """The grids of a PAC-Bayes bound's free parameters y, λ and b."""

    y_ratio: float = Y_RATIO
    y_end: float = Y_END
    lambda_grid: tuple[float, ...] | None = None
    clips: tuple[float, ...] = geometric_grid(FIRST_CLIP, CLIP_RATIO, CLIP_CHOICES)

    def ys(self, n: int, unit: float = 1.0) -> list[float]:
        """The grid of y, for a loss of about the size `unit`."""
        return [y * unit**2 for y in y_grid(n, self.y_ratio, self.y_end)]

    def lambdas(self, n: int) -> tuple[float, ...]:
        return self.lambda_grid or lambda_grid(n)


DEFAULT = Grids()
OF_SQUARED_ERRORS = Grids(clips=geometric_grid(1.0, CLIP_RATIO, CLIP_CHOICES))


def y_grid(n: Real, ratio: float, end: float = 1.0) -> Grid:
    """The values of y, from 1/n² up to at most end/n. A traced n needs a ratio of at least 4."""
    return _geometric(1 / n**2, ratio, _steps(n * end, ratio))


def smoothing_grid(n: int, *, is_learnt: bool) -> tuple[float, ...]:
    """The values of α. The best is near (KL + 8)/n, and a learnt prior leaves almost no KL."""
    least = min(_USUAL_COST / n, _MOST_SMOOTHING)
    return geometric_grid(least, 4, 1 if is_learnt else 1 + _steps(_MOST_SMOOTHING / least, 4))


def usual_smoothing(kl: Real, n: int) -> Real:
    """The α that trades its own cost, about α, against ln(K/α) times the price of the KL."""
    return minimum((kl + _USUAL_COST) / n, _MOST_SMOOTHING)


def lambda_grid(n: Real) -> Grid:
    """The values of λ: 8, 4, 2, ..., down to 4/√n, about the best at a risk of ½ and no KL."""
    return _geometric(_LARGEST_LAMBDA, 0.5, _steps(2 * sqrt(n), 2))


def centre_grid(trivial: float) -> tuple[float, ...]:
    """The centres of the sharp form: sixteenths of the bound that holds with no data, from 0."""
    return tuple(trivial * step / 16 for step in range(16))


def centre_share(index: int, size: int) -> float:
    """A centre's share of δ. The first gets half, so a loss near 0 pays little for the rest."""
    return 1.0 if size == 1 else 0.5 / (size - 1 if index else 1)


def gamma_grid(l1_bound: float) -> tuple[float, ...]:
    """Margins of weights in the cube: from B, the largest of one score, down by factors of √2."""
    return geometric_grid(float(l1_bound), 0.5**0.5, 40)


def _steps(span: Real, ratio: float) -> Real:
    """⌊ln span/ln ratio⌋, where a power of the ratio must not fall short."""
    if is_traced(span):  # a float32 logarithm would
        return (span >= float(ratio) ** (np.arange(1, _LONGEST) - 1e-9)).sum()
    return int(math.log(span) / math.log(ratio) + 1e-9)


def _geometric(start: Real, ratio: float, steps: Real) -> Grid:
    if not is_traced(steps):
        return geometric_grid(start, ratio, steps + 1)
    xp = array_module(steps)
    powers = xp.asarray(geometric_grid(1.0, ratio, _LONGEST))
    return PaddedGrid(start * powers[xp.minimum(xp.arange(_LONGEST), steps)], steps + 1.0)
