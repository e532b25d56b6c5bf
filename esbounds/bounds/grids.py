"""The default grids. Each depends on sizes alone, so it is fixed before the examples are read."""

import math

from esbounds.bounds.numerics import geometric_grid

_LARGEST_LAMBDA = 8.0  # 1 − e^−λ is then within 0.04% of its limit

# For a loss of unknown scale: b from 10⁻⁶ to 4·10¹², and y from 2·10⁻²² to 4·10¹⁵.
WIDE_CLIPS = geometric_grid(4.0**-10, 4, 32)
WIDE_YS = geometric_grid(16.0**-18, 16, 32)


def y_grid(n: int, ratio: float) -> tuple[float, ...]:
    """From 1/n² up to 1/n."""
    return geometric_grid(1 / n**2, ratio, _steps(n, ratio) + 1)


def lambda_grid(n: int) -> tuple[float, ...]:
    """8, 4, 2, ..., down to 4/√n, which is about the best λ at a risk of ½ and no KL."""
    return geometric_grid(_LARGEST_LAMBDA, 0.5, _steps(2 * math.sqrt(n), 2) + 1)


def gamma_grid(l1_bound: float) -> tuple[float, ...]:
    """Margins of weights in the cube: from B, the largest of one score, down by factors of √2."""
    return geometric_grid(float(l1_bound), 0.5**0.5, 40)


def _steps(span: float, ratio: float) -> int:
    return int(math.log(span) / math.log(ratio) + 1e-9)  # a power of the ratio must not fall short
