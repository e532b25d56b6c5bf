"""Spending less on compiling, where a job is so small that compiling is most of it."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Literal

from esbounds.bounds.numerics import is_traced
from esbounds.common.devices.layout import job_layout

# These compile five times sooner, to code that runs about ten times slower. Only JAX 0.10
# has the second.
_QUICKLY: dict[str, Any] = {"xla_backend_optimization_level": 0}
_QUICKLY |= {"xla_cpu_use_fusion_emitters": False} if jax.__version__.startswith("0.10.") else {}
_IS_SMALL = contextvars.ContextVar("is_small", default=False)


@contextlib.contextmanager
def small_job(is_small: bool) -> Iterator[None]:
    """A context in which, if the job is small, a CPU hardly optimises each `program`."""
    token = _IS_SMALL.set(is_small and job_layout().platform == "cpu")
    try:
        yield
    finally:
        _IS_SMALL.reset(token)


def program(static_argnums: Sequence[int] = ()) -> Callable[[Callable[..., Any]], Any]:
    """`jax.jit`, which heeds `small_job`. The result has both, as `jitted` and `quick`."""

    def decorate(function: Callable[..., Any]) -> Any:
        usual = jax.jit(function, static_argnums=static_argnums)
        quick = jax.jit(function, static_argnums=static_argnums, compiler_options=_QUICKLY)

        @functools.wraps(function)
        def call(*arguments: Any) -> Any:
            # Only an outermost program may have options.
            is_quick = _IS_SMALL.get() and not is_traced(*jax.tree.leaves(arguments))
            return (quick if is_quick else usual)(*arguments)

        call.jitted, call.quick = usual, quick  # type: ignore[attr-defined]
        return call

    return decorate


def mostly_zeros(function: Callable[..., Any], *arguments: Any) -> Any:
    """`jax.jit(function)(*arguments)`, with no compiling if it only fills arrays with constants."""
    traced, shapes = jax.make_jaxpr(function, return_shape=True)(*arguments)
    steps, results = traced.eqns, traced.jaxpr.outvars
    fills = {s.outvars[0]: s.invars[0] for s in steps if s.primitive.name == "broadcast_in_dim"}
    values = [atom if isinstance(atom, Literal) else fills.get(atom) for atom in results]
    if not all(isinstance(value, Literal) for value in values):
        return jax.jit(function)(*arguments)
    leaves, structure = jax.tree.flatten(shapes)
    pairs: Any = zip(leaves, values, strict=True)
    filled = [np.full(like.shape, value.val, like.dtype) for like, value in pairs]
    return jax.device_put(jax.tree.unflatten(structure, filled))
