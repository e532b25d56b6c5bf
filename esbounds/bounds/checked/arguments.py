"""Each check returns its argument as a plain number, or raises an error that names it."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from esbounds.bounds.numerics import Side
from esbounds.errors import InputError

Choice = TypeVar("Choice", bound=str)


def number(name: str, value: float, wanted: str, accepts: Callable[[float], bool]) -> float:
    try:
        converted = float(value)
    except (TypeError, ValueError, OverflowError):
        converted = math.nan
    if not accepts(converted):
        raise InputError(f"{name} must be {wanted}, not {value!r}")
    return converted


def unit(name: str, value: float) -> float:
    return up_to(name, value, 1)


def up_to(name: str, value: float, top: float) -> float:
    return number(name, value, f"in [0, {top}]", lambda v: 0 <= v <= top)


def non_negative(name: str, value: float) -> float:
    return number(name, value, "finite and at least 0", lambda v: 0 <= v < math.inf)


def positive(name: str, value: float) -> float:
    return number(name, value, "finite and above 0", lambda v: 0 < v < math.inf)


def magnitude(name: str, value: float) -> float:
    """A scale whose fourth power is still far inside float64."""
    return number(name, value, "from 1e-60 to 1e60", lambda v: 1e-60 <= v <= 1e60)


def below(name: str, value: float, top: float) -> float:
    return number(name, value, f"strictly between 0 and {top}", lambda v: 0 < v < top)


def delta(value: float) -> float:
    return below("delta", value, 1)


def divisible_delta(value: float) -> float:
    """A δ whose shares do not underflow."""
    return number("delta", delta(value), "at least 1e-200", lambda v: v >= 1e-200)


def whole(name: str, value: int, least: int) -> int:
    wanted = f"a whole number from {least} to 1e30"
    return int(number(name, value, wanted, lambda v: least <= v <= 1e30 and v.is_integer()))


def each(name: str, values: Iterable[float], check: Callable[[str, float], float]) -> list[float]:
    try:
        listed = [] if isinstance(values, str | Mapping) else list(values)
    except TypeError:
        listed = []
    if not listed:
        raise InputError(f"{name} must be a list of at least one number, not {values!r}")
    return [check(f"each of {name}", value) for value in listed]


def real_array(name: str, values: Any, *, scalar: bool = False) -> np.ndarray:
    """In its own type, and not copied."""
    if np.ma.is_masked(values):
        raise InputError(f"{name} has masked (missing) values; fill them in")
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array: {error}") from error
    if array.dtype.kind not in "buif" or not array.size or not (array.ndim or scalar):
        raise InputError(
            f"{name} must be a non-empty array of real numbers, "
            f"not {array.dtype} of shape {array.shape}"
        )
    return array


def finite_array(name: str, values: Any, *, scalar: bool = False) -> np.ndarray:
    """In float64, where a power cannot wrap around as an integer's does."""
    array = real_array(name, values, scalar=scalar)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, and holds a NaN or an infinity")
    return array.astype(np.float64, copy=False)


def one_of(name: str, value: Choice, choices: Sequence[Choice]) -> Choice:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value


def side(value: Side) -> Side:
    return one_of("side", value, ("upper", "lower"))
