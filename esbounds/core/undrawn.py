"""Sampling a user's network by its traced program, drawing as few normal numbers as is exact.

An array of independent normals stays undrawn for as long as each entry is used once. Its product
with one vector, or its sum with another of its kind, is then again such an array, and no larger.
Anything else draws it: a second use, a convolution, a loop, a cast, or any step not named here.
"""

import collections
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Literal

from esbounds.common.devices.programs import compares_floats, computed_once, variables
from esbounds.core.convolution import convolve_by_patches
from esbounds.core.gaussian import Gaussian
from esbounds.core.normal import normal

_CALLS = ("jit", "pjit")
# These only move the entries about, if their result has as many.
_MOVES = ("reshape", "transpose", "squeeze", "slice", "broadcast_in_dim", "convert_element_type")


@dataclass(frozen=True)
class Undrawn:
    """Independent normals, which nothing has read yet. No other array has its `key`."""

    mean: jax.Array
    deviation: jax.Array
    key: jax.Array


class Sampler:
    """Evaluates a function of arrays, some of them `Undrawn`, and counts the `normals` it draws.

    For a function that `is_loss`, no number is computed twice if any two are compared. Within one
    fused program, XLA may round a logit in two ways, so that it compares as less than itself.
    """

    def __init__(self, *, is_loss: bool = False) -> None:
        self.normals, self._is_loss, self._compares = 0, is_loss, False
        self._random: set[int] = set()  # the ids of the arrays that differ from draw to draw

    def call(self, function: Callable[..., jax.Array], *arguments: Any) -> jax.Array | Undrawn:
        means = jax.tree.map(lambda a: a.mean if isinstance(a, Undrawn) else a, arguments)
        program = jax.make_jaxpr(function)(*means)
        self._compares = self._is_loss and compares_floats(program)
        (result,) = self._run(program, jax.tree.leaves(arguments))
        return result

    def undrawn(self, array: Gaussian, key: jax.Array) -> jax.Array | Undrawn:
        """One array of weights. A rotated one's entries are not independent, so it is drawn."""
        if not array.rotations:
            return Undrawn(*array, key)
        self.normals += array.mean.size
        return array.sample(key)

    def drawn(self, value: Any) -> Any:
        if not isinstance(value, Undrawn):
            return value
        self.normals += value.mean.size
        array = value.mean + value.deviation * normal(value.key, value.mean.shape)
        self._random.add(id(array))
        return array

    def _run(self, closed: Any, arguments: list[Any]) -> list[Any]:
        program, values = closed.jaxpr, {}
        read = [*(v for step in program.eqns for v in step.invars), *program.outvars]
        uses = collections.Counter(variables(read))

        def keep(names: Any, results: Any) -> None:
            for name, value in zip(names, results, strict=True):
                values[name] = self.drawn(value) if uses[name] > 1 else value

        def fetch(atoms: Any) -> list[Any]:
            return [atom.val if isinstance(atom, Literal) else values[atom] for atom in atoms]

        keep(program.constvars, closed.consts)
        keep(program.invars, arguments)
        for step in program.eqns:
            keep(step.outvars, self._step(step, fetch(step.invars)))
            for name in step.outvars if self._compares else ():
                values[name] = computed_once(values[name]) if uses[name] > 1 else values[name]
        return fetch(program.outvars)

    def _step(self, step: Any, arguments: list[Any]) -> list[Any]:
        name = step.primitive.name
        is_random = any(isinstance(a, Undrawn) or id(a) in self._random for a in arguments)
        if name in _CALLS and (self._compares or is_random):
            return self._run(step.params["jaxpr"], arguments)
        kept = _staying_normal(step, arguments)
        arguments = [a if i in kept else self.drawn(a) for i, a in enumerate(arguments)]
        if name == "conv_general_dilated" and id(arguments[1]) in self._random:
            results = [convolve_by_patches(*arguments, **step.params)]
        else:
            results = _applied(step, [a.mean if isinstance(a, Undrawn) else a for a in arguments])
        if not kept:
            self._random.update(map(id, results if is_random else ()))
            return results
        (mean,), deviations = results, [arguments[i].deviation for i in kept]
        if name in _MOVES:
            (deviation,) = _applied(step, deviations)
        elif name == "add":
            flat = [d.reshape(mean.shape) for d in deviations]
            deviation = jnp.hypot(*flat) if len(flat) == 2 else flat[0]
        else:
            deviation = _deviation_of_product(step, arguments, kept[0]).reshape(mean.shape)
        return [Undrawn(mean, deviation, arguments[kept[0]].key)]


def _staying_normal(step: Any, arguments: list[Any]) -> list[int]:
    """Which undrawn arguments have each entry go into one entry of the result, linearly."""
    name = step.primitive.name
    if name not in (*_MOVES, "add", "dot_general"):
        return []
    result = step.outvars[0].aval
    if any(atom.aval.dtype != jnp.float32 for atom in (*step.invars, *step.outvars)):
        return []
    undrawn = [i for i, argument in enumerate(arguments) if isinstance(argument, Undrawn)]
    if not all(atom.aval.size for atom in step.invars):
        return []
    if name != "dot_general":
        whole = [i for i in undrawn if arguments[i].mean.size == result.size]
        # Added to a fixed value, which may be huge, a mean could be rounded by more than its noise.
        return [] if name == "add" and len(whole) == 1 else whole
    summed, batched = step.params["dimension_numbers"]

    def is_vector(side: int) -> bool:
        shape, bound = step.invars[side].aval.shape, (*summed[side], *batched[side])
        return math.prod(size for axis, size in enumerate(shape) if axis not in bound) == 1

    return [i for i in undrawn if is_vector(1 - i)][-1:]  # a product of two normals is not one


def _deviation_of_product(step: Any, arguments: list[Any], side: int) -> jax.Array:
    """√(Σ x²σ²), for a vector x and the undrawn argument on `side`.

    Each term is scaled by the largest, so that no size of an input or a scale can lose the noise.
    """
    summed, batched = step.params["dimension_numbers"]

    def arranged(array: Any, side: int) -> jax.Array:
        array, axes = jnp.asarray(array), (*batched[side], *summed[side])
        sizes = (math.prod(array.shape[axis] for axis in own[side]) for own in (batched, summed))
        return jnp.moveaxis(array, axes, range(len(axes))).reshape(*sizes, -1)

    scales, x = arranged(arguments[side].deviation, side), arranged(arguments[1 - side], 1 - side)
    widest = scales.max(axis=2, keepdims=True)
    terms = jnp.abs(x) * widest
    largest = terms.max(axis=1, keepdims=True)
    shares = (a / jnp.where(most > 0, most, 1) for a, most in ((terms, largest), (scales, widest)))
    return jnp.sqrt(jnp.einsum("bcu,bcf->buf", *(share**2 for share in shares))) * largest


def _applied(step: Any, arguments: list[Any]) -> list[Any]:
    given = zip(step.invars, arguments, strict=True)
    inputs = {atom: value for atom, value in given if not isinstance(atom, Literal)}
    alone = _empty_program().replace(invars=list(inputs), outvars=step.outvars, eqns=[step])
    return jax.core.eval_jaxpr(alone, [], *inputs.values())


@functools.cache
def _empty_program() -> Any:
    return jax.make_jaxpr(tuple)().jaxpr
