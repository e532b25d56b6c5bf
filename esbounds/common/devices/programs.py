"""Reading and rewriting traced programs: their memory, and their accuracy."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Literal

from esbounds.errors import InputError

_HIGHEST = {
    "precision": (jax.lax.Precision.HIGHEST, jax.lax.Precision.HIGHEST),
    "accuracy": jax.lax.AccuracyMode.HIGHEST,
}
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_PRODUCTS = ("dot_general", "conv_general_dilated")


def in_full_accuracy(function: Callable[[], Any]) -> Any:
    """Calls `function` with every product, `exp`, `log` and the like at its highest accuracy.

    Accelerators cut these by default, which would make another predictor. It overrides a layer's
    own `precision`, as `jax.default_matmul_precision` does not.
    """
    with jax.default_matmul_precision("highest"):
        program, shapes = jax.make_jaxpr(function, return_shape=True)()
        results = jax.core.eval_jaxpr(_sharpened(program.jaxpr), program.consts)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def asks_for_less_precision(step: Any) -> bool:
    """Whether it is a product with a `precision` of its own, other than the highest."""
    is_product = step.primitive.name in _PRODUCTS
    return is_product and step.params["precision"] not in (None, _HIGHEST["precision"])


def compares_floats(program: Any) -> bool:
    """Whether it compares two floats, neither of which is a constant."""
    for step in program.eqns:
        is_comparison = step.primitive.name in _COMPARISONS and len(variables(step.invars)) == 2
        if is_comparison and jnp.issubdtype(step.invars[0].aval.dtype, jnp.floating):
            return True
    return any(compares_floats(inner) for step in program.eqns for inner in inner_programs(step))


def computed_once(value: jax.Array) -> jax.Array:
    """The value, through a loop that never runs. XLA fuses nothing across a loop."""
    if not (jnp.issubdtype(value.dtype, jnp.floating) and value.size):
        return value
    return jax.lax.while_loop(
        lambda v: (v.ravel()[0] < 0) & (v.ravel()[0] > 1), jnp.negative, value
    )


def convolutions_in(program: Any) -> Iterator[Any]:
    """The order of the axes in each of its convolutions."""
    for step in program.eqns:
        if step.primitive.name == "conv_general_dilated":
            yield step.params["dimension_numbers"]
        for inner in inner_programs(step):
            yield from convolutions_in(inner)


def is_slow_in_a_cpu_loop(axes: Any) -> bool:
    """Whether a convolution lacks Flax's order of axes, as the gradient of any does.

    XLA reorders one for its fast routine only outside loops. Inside, it is 10 to 30 times slower.
    """
    last = len(axes.lhs_spec) - 1
    images = (0, last, *range(1, last))
    return tuple(axes) != (images, (last, last - 1, *range(last - 1)), images)


@functools.lru_cache(maxsize=256)  # each epoch's validation asks again
def peak_bytes(program: Any) -> int:
    """The most that its intermediate arrays take at once, if the compiler fuses none of them."""
    steps = program.eqns
    last_use = {v: i for i, step in enumerate(steps) for v in variables(step.invars)}
    last_use |= dict.fromkeys(variables(getattr(program, "jaxpr", program).outvars), len(steps))
    live: dict[Any, int] = {}
    peak = 0
    for index, step in enumerate(steps):
        made = {v: v.aval.size * v.aval.dtype.itemsize for v in step.outvars if _is_array(v)}
        within = max(map(peak_bytes, inner_programs(step)), default=0)
        peak = max(peak, sum(live.values()) + max(within, sum(made.values())))
        live = {v: size for v, size in (live | made).items() if last_use.get(v, 0) > index}
    return peak


def inner_programs(step: Any) -> Iterator[Any]:
    """The programs that a step calls: a jitted function, a loop's body, or its branches."""
    return (value for value in jax.tree.leaves(list(step.params.values())) if _is_program(value))


def variables(atoms: Any) -> list[Any]:
    return [atom for atom in atoms if not isinstance(atom, Literal)]


def _sharpened(value: Any) -> Any:
    """A program, or a step's setting that may hold some, at the highest accuracy throughout."""
    if type(value) is tuple:
        return tuple(map(_sharpened, value))
    if not _is_program(value):
        return value
    if isinstance(value, ClosedJaxpr) and value.jaxpr is not value:
        return value.replace(jaxpr=_sharpened(value.jaxpr))
    return value.replace(eqns=[step.replace(params=_settings_of(step)) for step in value.eqns])


def _settings_of(step: Any) -> dict[str, Any]:
    raised = "precision" if step.primitive.name in _PRODUCTS else "accuracy"
    return {k: _HIGHEST[k] if k == raised else _sharpened(v) for k, v in step.params.items()}


def _is_program(value: Any) -> bool:
    return hasattr(value, "eqns")


def _is_array(variable: Any) -> bool:
    return isinstance(variable.aval, jax.core.ShapedArray)


@contextlib.contextmanager
def in_float64_on_host() -> Iterator[None]:
    try:
        host = jax.local_devices(backend="cpu")[0]
    except RuntimeError as error:
        raise InputError(
            "this needs float64, which runs on the CPU; add it to JAX_PLATFORMS, as in tpu,cpu"
        ) from error
    with jax.enable_x64(True), jax.default_device(host), jax.set_mesh(None):
        yield
