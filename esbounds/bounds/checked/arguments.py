"""Checks of arguments. Each returns a plain number, or raises an error that names the argument.

A traced value cannot raise, so it comes back as a float that is NaN where it is out of range.
"""

import contextlib
import contextvars
import functools
import inspect
import math
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from esbounds.bounds.numerics import Real, Side, array_module, is_traced
from esbounds.errors import InputError

Choice = TypeVar("Choice", bound=str)
Function = TypeVar("Function", bound=Callable[..., Any])

# The arguments that are lists in their own right.
_LISTS = ("ys", "lambdas", "etas", "tails", "weights", "differences", "losses")
_MAY_TRACE = contextvars.ContextVar("may_trace", default=True)


@contextlib.contextmanager
def untraced() -> Iterator[None]:
    """A context in which a user's formula certifies: `jit` is off, and other tracing is refused."""
    import jax

    token = _MAY_TRACE.set(False)
    try:
        with jax.disable_jit():
            yield
    finally:
        _MAY_TRACE.reset(token)


def over_arrays(bound: Function) -> Function:
    """Lets any of its numbers be a NumPy array. They broadcast, and each cell is checked."""
    signature = inspect.signature(bound)

    @functools.wraps(bound)
    def mapped(*positional: Any, **named: Any) -> Any:
        try:
            given = signature.bind(*positional, **named).arguments
        except TypeError as error:
            raise TypeError(f"{bound.__name__}(): {error}") from None
        arrays = {
            name: value
            for name, value in given.items()
            if isinstance(value, np.ndarray) and value.ndim and name not in _LISTS
        }
        if not arrays:
            return bound(**given)
        for name, value in arrays.items():
            real_array(name, value)
        try:
            cells = np.broadcast(*arrays.values())
        except ValueError:
            shapes = {name: value.shape for name, value in arrays.items()}
            raise InputError(f"the arrays must broadcast together, and are {shapes}") from None
        found = np.array([bound(**given | dict(zip(arrays, cell, strict=True))) for cell in cells])
        return (
            found.reshape(cells.shape)
            if found.ndim == 1
            else tuple(found.T.reshape(-1, *cells.shape))
        )

    return cast(Function, mapped)


def number(name: str, value: Real, wanted: str, accepts: Callable[[Real], Real]) -> Real:
    """One number that `accepts`, which must join its conditions by & if it is to be traced."""
    if _is_jax(value) and value.ndim:
        raise InputError(
            f"{name} must be one number, not an array of shape {value.shape}; use jax.vmap, or "
            "give a NumPy array"
        )
    if is_traced(value):
        value = _traced_floats(name, value)
        with np.errstate(over="ignore"):  # a limit may lie beyond float32
            return _nan_unless(accepts(value) & (abs(value) < math.inf), value)
    if not _MAY_TRACE.get() and getattr(value, "dtype", None) in ("float32", "float16", "bfloat16"):
        raise InputError(f"{name} must be in float64 to certify, and not {value.dtype}")
    try:
        converted = float(value)
    except (TypeError, ValueError, OverflowError):
        converted = math.nan
    if not accepts(converted):
        raise InputError(f"{name} must be {wanted}, not {value!r}")
    return converted


def require(condition: Real, value: Real, complaint: Callable[[], str]) -> Real:
    """`value`, given a condition that joins several arguments, any of which may be traced."""
    if is_traced(condition):
        return _nan_unless(condition, value)
    if not condition:
        raise InputError(complaint())
    return value


def nan_if_any(bound: Real, *arguments: Any) -> Real:
    """`bound`, or NaN if a traced argument is, even one that its formula does not read."""
    for argument in filter(is_traced, arguments):
        bound = _nan_unless(~array_module(argument).isnan(argument).any(), bound)
    return bound


def _nan_unless(condition: Real, value: Real) -> Real:
    # A product, so that the slope in this value is NaN too, and not 0.
    return value * array_module(condition).where(condition, 1.0, math.nan)


def _is_jax(value: Any) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(value, jax.Array)


def _traced_floats(name: str, value: Real) -> Real:
    """A traced value in JAX's widest float, where n² cannot wrap around as an integer's does."""
    if not _MAY_TRACE.get():
        raise InputError(
            f"{name} must not be traced in a certificate, which needs outward rounding; "
            "use a Python loop in place of jax.vmap"
        )
    if value.dtype.kind == "c":
        raise InputError(f"{name} must be real, not {value.dtype}")
    return value.astype(float)


def unit(name: str, value: Real) -> Real:
    return up_to(name, value, 1)


def up_to(name: str, value: Real, top: Real) -> Real:
    if is_traced(top):
        value = non_negative(name, value)
        return _nan_unless(value <= top, value)
    return number(name, value, f"in [0, {top}]", lambda v: (v >= 0) & (v <= float(top)))


def non_negative(name: str, value: Real) -> Real:
    return number(name, value, "finite and at least 0", lambda v: (v >= 0) & (v < math.inf))


def positive(name: str, value: Real) -> Real:
    return number(name, value, "finite and above 0", lambda v: (v > 0) & (v < math.inf))


def magnitude(name: str, value: Real) -> Real:
    """A scale whose fourth power is still far inside float64."""
    wanted = "from 1e-60 to 1e60"  # in float32 the first of these is 0
    return number(name, value, wanted, lambda v: (v > 0) & (v >= 1e-60) & (v <= 1e60))


def below(name: str, value: Real, top: float) -> Real:
    return number(name, value, f"strictly between 0 and {top}", lambda v: (v > 0) & (v < top))


def delta(value: Real) -> Real:
    return below("delta", value, 1)


def divisible_delta(value: Real) -> Real:
    """A δ whose shares do not underflow."""
    return number("delta", delta(value), "at least 1e-200", lambda v: v >= 1e-200)


def count(name: str, value: Real, least: int) -> Real:
    """A whole number as a float, since JAX refuses a large integer beside a traced value."""
    wanted = f"a whole number from {least} to 1e30"
    return number(name, value, wanted, lambda v: (v >= least) & (v <= 1e30) & (v % 1 == 0))


def whole(name: str, value: int, least: int) -> int:
    """A whole number that is never traced."""
    return int(count(name, value, least))


def each(name: str, values: Any, check: Callable[[str, Real], Real]) -> Any:
    """A list of checked numbers, or one array of them if any is traced."""
    check_one = functools.partial(check, f"each of {name}")
    if not is_traced(values):
        # Under `jit`, the items of even a concrete JAX array would be traced.
        items = np.asarray(values) if _is_jax(values) else values
        try:
            listed = [] if isinstance(values, str | Mapping) else list(items)
        except TypeError:
            listed = []
        if not listed:
            raise InputError(f"{name} must be a list of at least one number, not {values!r}")
        listed = [value if is_traced(value) else check_one(value) for value in listed]
        if not is_traced(*listed):
            return listed
        values = listed
    array = traceable_array(name, values)
    if array.ndim != 1:
        raise InputError(f"{name} must be a list of numbers, not an array of shape {array.shape}")
    return sys.modules["jax"].vmap(check_one)(array)


def real_array(name: str, values: Any, *, scalar: bool = False) -> np.ndarray:
    """A non-empty array of real numbers, in its own type, and not copied."""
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
    """A finite array, in float64, where a power cannot wrap around as an integer's does."""
    array = real_array(name, values, scalar=scalar)
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be finite, and holds a NaN or an infinity")
    return array.astype(np.float64, copy=False)


def traceable_array(name: str, values: Any) -> Real:
    """`finite_array`; or if any of its numbers is traced, a JAX array of floats, as they come."""
    jax = sys.modules.get("jax")
    if jax is None or not is_traced(*jax.tree.leaves(values)):
        return finite_array(name, values)
    try:
        array = jax.numpy.asarray(values)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a rectangular array: {error}") from error
    if not (array.size and array.ndim):
        raise InputError(f"{name} must be a non-empty array, not of shape {array.shape}")
    return _traced_floats(name, array)


def one_of(name: str, value: Choice, choices: Sequence[Choice]) -> Choice:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")
    return value


def side(value: Side) -> Side:
    return one_of("side", value, ("upper", "lower"))
