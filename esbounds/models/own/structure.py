"""A parameter tree's structure as JSON, from which a bare `apply` gets its parameters again."""

import collections
from typing import Any

import jax
import numpy as np
from flax import nnx
from flax.core import FrozenDict

_MAPPINGS: dict[str, Any] = {
    "dict": dict,
    "ordered": collections.OrderedDict,
    "frozen": FrozenDict,
    "state": nnx.State,
}
_OF_A_NAMEDTUPLE = set(dir(collections.namedtuple("Empty", ())))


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
    if kind in _MAPPINGS:
        return _MAPPINGS[kind](dict(zip(keys, children, strict=True)))
    return children if kind == "list" else tuple(children)


def _describe(node: Any) -> Any:
    if isinstance(node, nnx.Variable):
        (node,) = jax.tree.leaves(node)
    if isinstance(node, jax.Array | np.ndarray | np.generic):
        return {"dtype": np.dtype(node.dtype).name, "shape": list(node.shape)}
    if node is None or isinstance(node, int | str):
        return {"constant": node}
    kind = next((name for name, cls in _MAPPINGS.items() if type(node) is cls), None)
    if kind and all(isinstance(key, str | int) for key in node):
        keys, children = list(node), list(node.values())
    elif type(node) in (list, tuple):
        kind, keys, children = type(node).__name__, [], list(node)
    elif _is_plain_namedtuple(node):
        kind, keys, children = "namedtuple", list(node._fields), list(node)
    else:
        raise TypeError(type(node))
    return {"kind": kind, "keys": keys, "children": [*map(_describe, children)]}


def _is_plain_namedtuple(node: Any) -> bool:
    """Whether its fields are all that it has, so that one made anew will serve."""
    if not (isinstance(node, tuple) and hasattr(node, "_fields")) or callable(node):
        return False
    return all(name.startswith("__") for name in {*dir(node)} - _OF_A_NAMEDTUPLE - {*node._fields})
