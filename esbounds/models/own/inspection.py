"""What a user's network shows of itself: where its numbers came from, and how it reads inputs."""

import contextlib
import hashlib
import re
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.interpreters.partial_eval import dce_jaxpr

from esbounds.common.devices.programs import inner_programs
from esbounds.models.own.adapters import Adapter
from esbounds.models.own.leaves import Values

_ALIKE = 0.9  # a correlation that two independent draws of 16 numbers all but never have
_FEWEST_TO_CORRELATE = 16
_MOST_INDEX = 2**24  # a larger integer is more likely several packed weights
_OPAQUE = ("call_exported", "call_tf", "ffi_call")


def undrawn(first: Adapter, second: Adapter, x: jax.Array) -> str | None:
    """The name of an array that seems learnt from data, given two builds from different keys.

    Finding none proves nothing: a builder can fit the weights that it has just drawn.
    """
    for name, value in first.values.items():
        one, other = np.ravel(value), np.ravel(second.values[name])
        if np.ptp(one) and np.ptp(other) and _alike(one, other):
            return name
    if fitted := fitted_statistic(first.values, first.statistics):
        return fitted
    if call := callback_of(first, x):
        return f"any behind its {call}"
    for program in programs_of(first.apply, first.values, x):
        for array in filter(_may_be_weights, _constants(program)):
            return f"an array of shape {array.shape} that its code holds"
    return None


def callback_of(adapter: Adapter, x: jax.Array) -> str | None:
    """A step, in either mode, whose results come from code that JAX cannot see into."""
    programs = programs_of(adapter.apply, adapter.values, x)
    with contextlib.suppress(Exception):  # a model with a data-free prior need not be trainable
        programs += programs_of(adapter.train, adapter.values, x, jax.random.key(0))
    names = (step.primitive.name for program in programs for step in program.eqns if step.outvars)
    return next((name for name in names if "callback" in name or name in _OPAQUE), None)


def fitted_statistic(values: Values, statistics: frozenset[str]) -> str | None:
    """The name of a running mean or variance that is no longer its first constant, if any."""
    running = (name for name in sorted(statistics) if name.rpartition(".")[2] in ("mean", "var"))
    return next((name for name in running if np.ptp(np.asarray(values[name]))), None)


def unread(adapter: Adapter, x: jax.Array) -> list[str]:
    """The names of the arrays that its outputs do not depend on, in evaluation mode."""
    program = jax.make_jaxpr(adapter.apply)(adapter.values, x).jaxpr
    _, are_read = dce_jaxpr(program, [True] * len(program.outvars))
    names = sorted(adapter.values)  # as JAX orders a dict
    return [name for name, is_read in zip(names, are_read[:-1], strict=True) if not is_read]


def casts_to_integers(adapter: Adapter, x: jax.Array) -> bool:
    """Whether all that it does with its input is to turn it into tokens."""
    program = jax.make_jaxpr(adapter.apply)(adapter.values, x).jaxpr
    uses = [step for step in program.eqns if any(v is program.invars[-1] for v in step.invars)]
    casts = (step.params.get("new_dtype", float) for step in uses)
    return bool(uses) and all(jnp.issubdtype(dtype, jnp.integer) for dtype in casts)


def _may_be_weights(array: Any) -> bool:
    """Whether a constant could be weights.

    Quantised ones too. A mask has one value besides 0, and indices are wide and not negative.
    """
    if not jnp.issubdtype(array.dtype, jnp.number):
        return False
    if isinstance(array, jax.Ref):  # it can be given any values later
        return True
    values = np.unique(array)
    are_indices = jnp.issubdtype(array.dtype, jnp.integer) and array.dtype.itemsize > 2
    return bool(
        np.count_nonzero(values) > 1
        and not (are_indices and 0 <= values[0] <= values[-1] < _MOST_INDEX)
    )


def _alike(one: np.ndarray, other: np.ndarray) -> bool:
    if len(one) < _FEWEST_TO_CORRELATE:
        return np.array_equal(one, other)
    return np.corrcoef(one, other)[0, 1] > _ALIKE


def programs_of(function: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The function's traced program, and every program inside it."""
    found = [jax.make_jaxpr(function)(*arguments)]
    for program in found:
        found += [inner for step in program.eqns for inner in inner_programs(step)]
    return found


def hash_program(function: Callable[..., Any], *arguments: Any) -> str:
    """A hash of the function's traced program and its constants. Any device gives the same."""
    programs = programs_of(function, *arguments)
    digest = hashlib.sha256(re.sub(r" at \S+", "", str(programs[0])).encode())  # not addresses
    for program in programs:
        written = (v.val for step in program.eqns for v in step.invars if hasattr(v, "val"))
        for value in (*getattr(program, "consts", ()), *written):
            is_key = jnp.issubdtype(jnp.result_type(value), jax.dtypes.prng_key)
            array = value[...] if isinstance(value, jax.Ref) else value
            digest.update(np.asarray(jax.random.key_data(array) if is_key else array).tobytes())
    return digest.hexdigest()


def _constants(program: Any) -> Iterator[Any]:
    """Its arrays, whether closed over or written in."""
    written = (v.val for step in program.eqns for v in step.invars if hasattr(v, "val"))
    return (v for v in (*getattr(program, "consts", ()), *written) if np.ndim(v))
