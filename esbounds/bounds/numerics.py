"""What lets one formula serve twice: in float64 for certificates, and traced for training."""

import math
import sys
from collections.abc import Callable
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


def is_traced(*values: Real) -> bool:
    """Whether any is under `jit`, `grad` or `vmap`, where it cannot be checked or rounded."""
    jax = sys.modules.get("jax")
    return jax is not None and any(isinstance(value, jax.core.Tracer) for value in values)


def _elementwise(name: str) -> Callable[..., Real]:
    """NumPy's or JAX's function. Plain numbers stay in float64, even beside traced ones."""

    def function(*values: Real) -> Real:
        if all(isinstance(value, int | float) for value in values):
            return float(getattr(np, name)(*map(float, values)))
        return getattr(array_module(*values), name)(*values)

    return function


log, log1p, sqrt, minimum, maximum = map(
    _elementwise, ("log", "log1p", "sqrt", "minimum", "maximum")
)


def round_up(value: Real) -> Real:
    """A float safely above the non-negative real number that `value` approximates."""
    if is_traced(value):
        return value
    return math.nextafter(float(value) * (1 + _OUTWARD), math.inf)


def round_down(value: Real) -> Real:
    """A non-negative float safely below the real number that `value` approximates."""
    if is_traced(value):
        return value
    return math.nextafter(float(value) * (1 - _OUTWARD), 0.0)


def lower_end(mean: Real, radius: Real) -> Real:
    """mean − radius, raised to 0. The difference can cancel, so each term is rounded first."""
    return maximum(0.0, round_down(mean) - round_up(radius))


def geometric_grid(start: float, ratio: float, size: int) -> tuple[float, ...]:
    return tuple(start * ratio**step for step in range(size))
