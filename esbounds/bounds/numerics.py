"""What lets one formula serve twice: in float64 for certificates, and traced for training."""

import math
from typing import Any, Literal, TypeAlias

import numpy as np

# A Python float, a NumPy value or a JAX value.
Real: TypeAlias = Any
Side = Literal["upper", "lower"]

# Thousands of times the rounding error of the short float64 formulas in this package.
_OUTWARD = 1e-12


def array_module(*values: Real) -> Any:
    """`jax.numpy` if any value is a JAX one, else `numpy`."""
    for value in values:
        if not isinstance(value, int | float | np.generic | np.ndarray):
            return value.__array_namespace__()
    return np


def round_up(value: Real) -> float:
    """A float safely above the non-negative real number that `value` approximates."""
    return math.nextafter(float(value) * (1 + _OUTWARD), math.inf)


def round_down(value: Real) -> float:
    """A non-negative float safely below the real number that `value` approximates."""
    return math.nextafter(float(value) * (1 - _OUTWARD), 0.0)


def lower_end(mean: float, radius: float) -> float:
    """mean − radius, raised to 0. The difference can cancel, so each term is rounded first."""
    return max(0.0, round_down(mean) - round_up(radius))


def geometric_grid(start: float, ratio: float, size: int) -> tuple[float, ...]:
    return tuple(start * ratio**step for step in range(size))
