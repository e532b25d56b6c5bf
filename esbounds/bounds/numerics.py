"""Arithmetic on plain and traced numbers alike, so that one formula certifies and trains."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Literal, TypeAlias

import numpy as np

# A Python float, a NumPy value or a JAX value.
Real: TypeAlias = Any
# A sequence of numbers, or a `PaddedGrid`.
Grid: TypeAlias = Any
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


def as_float(value: Real) -> Real:
    """A Python float, unless it is traced."""
    return value if is_traced(value) else float(value)


def _elementwise(name: str) -> Callable[..., Real]:
    """NumPy's or JAX's function. Plain numbers stay in float64, even beside traced ones."""

    def function(*values: Real) -> Real:
        if all(isinstance(value, int | float) for value in values):
            return float(getattr(np, name)(*map(float, values)))
        return getattr(array_module(*values), name)(*values)

    return function


def _keeping_nan(choose: Callable[[Real, Real], Real]) -> Callable[[Real, Real], Real]:
    """`minimum` or `maximum`. On long arrays, XLA's own can return the number beside a NaN."""

    def function(a: Real, b: Real) -> Real:
        if not is_traced(a, b):
            return choose(a, b)
        xp = array_module(a, b)
        return choose(a, b) * xp.where(xp.isnan(a) | xp.isnan(b), math.nan, 1.0)

    return function


log, log1p, expm1, _sqrt = map(_elementwise, ("log", "log1p", "expm1", "sqrt"))
minimum, maximum = (_keeping_nan(_elementwise(name)) for name in ("minimum", "maximum"))


def sqrt(value: Real) -> Real:
    """√value. At 0 its traced slope is 0, since an infinite one turns every gradient into NaN."""
    if not is_traced(value):
        return _sqrt(value)
    where = array_module(value).where
    return where(value == 0, 0.0, _sqrt(where(value == 0, 1.0, value)))


def least(values: Real) -> Real:
    """The smallest of an array, or NaN if it holds one. XLA's own `min` can skip a NaN."""
    xp = array_module(values)
    return values.min() * xp.where(xp.isnan(values).any(), math.nan, 1.0)


def normal_cdf(value: Real) -> Real:
    """Φ(value)."""
    if is_traced(value):
        return import_module("jax.scipy.special").ndtr(value)
    return import_module("scipy.special").ndtr(value)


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


def capped(bound: Real) -> Real:
    """An upper bound on a risk in [0, 1]: rounded up, and at most 1."""
    return minimum(1.0, round_up(bound))


def geometric_grid(start: float, ratio: float, size: int) -> tuple[float, ...]:
    return tuple(start * ratio**step for step in range(size))


@dataclass(frozen=True)
class PaddedGrid:
    """A grid whose size is traced. An array's length cannot be, so its last value is repeated."""

    values: Real
    size: Real


def values_and_size(grid: Grid) -> tuple[Real, Real]:
    """A grid as an array, and G: the number of values that its union bound pays for."""
    if isinstance(grid, PaddedGrid):
        return grid.values, grid.size
    return grid if is_traced(grid) else array_module(*grid).asarray(grid), len(grid)
