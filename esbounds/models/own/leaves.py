"""Any tree's arrays, by dotted name."""

from collections.abc import Iterable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.numerics import is_traced
from esbounds.core.gaussian import name_of
from esbounds.errors import InputError

Values = dict[str, Any]

_EXACT_IN_FLOAT32 = 2**24


class Leaves:
    """A tree's arrays by name, as float32 `values`. `whole` names the integers and booleans.

    What is no array, such as a number of heads, counts as code, and stays as it was given.
    """

    def __init__(self, tree: Any) -> None:
        with_paths, self._structure = jax.tree.flatten_with_path(tree)
        names = [name_of(path) for path, _ in with_paths]
        if len(set(names)) < len(names):
            twice = next(name for name in names if names.count(name) > 1)
            raise InputError(f"two parameters are both named {twice}; rename one")
        self._given = dict(zip(names, (leaf for _, leaf in with_paths), strict=True))
        arrays = {name: leaf for name, leaf in self._given.items() if _is_array(leaf)}
        if odd := [name for name, leaf in arrays.items() if jnp.iscomplexobj(leaf)]:
            raise InputError(f"{odd[0]} is complex; hold its real and imaginary parts apart")
        self.values = {name: _unsharded(leaf) for name, leaf in arrays.items()}
        self.whole = frozenset(
            name
            for name, v in arrays.items()
            if not jnp.issubdtype(jnp.result_type(v), jnp.floating)
        )

    def check_exact(self, names: Iterable[str]) -> None:
        for name in self.whole.intersection(names):
            if np.abs(self.values[name]).max() >= _EXACT_IN_FLOAT32:
                raise InputError(f"{name} holds integers from 2^24 up, which a run cannot store")

    def tree(self, values: Mapping[str, Any]) -> Any:
        def leaf(name: str, given: Any) -> Any:
            if name in self.whole:
                return jnp.round(values[name]).astype(jnp.result_type(given))
            return values[name] if name in self.values else given

        return jax.tree.unflatten(self._structure, [leaf(*item) for item in self._given.items()])


def _unsharded(leaf: Any) -> jax.Array:
    """The array in float32, free of any mesh that it was made on."""
    is_placed = isinstance(leaf, jax.Array) and not is_traced(leaf)
    return jnp.asarray(np.asarray(leaf) if is_placed else leaf, jnp.float32)


def _is_array(leaf: Any) -> bool:
    if isinstance(leaf, jax.Array | np.ndarray | np.generic):
        kinds = (jnp.number, jnp.floating, jnp.bool_)
        return leaf.size > 0 and any(jnp.issubdtype(leaf.dtype, kind) for kind in kinds)
    return isinstance(leaf, float)
