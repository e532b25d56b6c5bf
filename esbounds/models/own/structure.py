"""A parameter tree's structure as JSON, from which a bare `apply` gets its parameters again."""

import collections
from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import nnx


def describe(tree: Any) -> Any:
    """The tree without its values, or None if it holds a class of the user's."""
    try:
        return _describe(tree)
    except TypeError:
        return None


def rebuild(node: Any) -> Any:
    """A tree of zeros with the structure that `describe` gave."""
    if "dtype" in node:
        return np.zeros(node["shape"], node["dtype"])
    if "constant" in node:
        return node["constant"]
    kind, keys, children = node["kind"], node["keys"], [*map(rebuild, node["children"])]
    if kind == "namedtuple":
        return collections.namedtuple("Params", keys)(*children)
    if kind in ("dict", "state"):
        named = dict(zip(keys, children, strict=True))
        return nnx.State(named) if kind == "state" else named
    return children if kind == "list" else tuple(children)


def _describe(node: Any) -> Any:
    if isinstance(node, nnx.Variable):
        (node,) = jax.tree.leaves(node)
    if isinstance(node, jax.Array | np.ndarray | np.generic):
        return {"dtype": np.dtype(node.dtype).name, "shape": list(node.shape)}
    if node is None or isinstance(node, int | str):
        return {"constant": node}
    if isinstance(node, Mapping) and all(isinstance(key, str | int) for key in node):
        kind = "state" if isinstance(node, nnx.State) else "dict"
        keys, children = list(node), list(node.values())
    elif isinstance(node, list | tuple):
        keys, children = list(getattr(node, "_fields", ())), list(node)
        kind = "namedtuple" if keys else "list" if isinstance(node, list) else "tuple"
    else:
        raise TypeError(type(node))
    return {"kind": kind, "keys": keys, "children": [*map(_describe, children)]}
