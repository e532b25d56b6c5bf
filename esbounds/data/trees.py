"""Any tree of arrays as examples."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds.checked import arguments as check
from esbounds.bounds.classical import FEWEST_EXAMPLES
from esbounds.core.examples import Examples
from esbounds.core.gaussian import name_of
from esbounds.data.groups import checked_groups, first_rows
from esbounds.data.repeats import Repeats, Rows, independent_rows
from esbounds.errors import InputError

_LOOKED_AT, _FEW_VALUES = 100, 20


def independent_tree(given: Any, repeats: Repeats | None, groups: Any = None) -> Examples:
    """The examples along the tree's leading axis. Refuses copies, unless `repeats` settles them."""
    tree = jax.tree.map_with_path(_checked_array, given)
    leaves = jax.tree.leaves(tree)
    if len(lengths := sorted({len(leaf) for leaf in leaves})) != 1:
        raise InputError(
            f"each array in examples needs one row for each example; their lengths are {lengths}"
        )
    if repeats is not None:
        check.one_of("repeats", repeats, ("independent", "drop"))
    groups = None if groups is None else checked_groups("groups", groups, lengths[0])
    rows, members = first_rows(groups, lengths[0])
    if len(rows) >= FEWEST_EXAMPLES and repeats != "independent":
        # Noise beside it would hide the copies of an input, so each of those is also checked alone.
        for own in (leaves, *([leaf] for leaf in leaves if len(leaves) > 1 and _is_rich(leaf))):
            table = Rows(_side_by_side(own)[rows], np.zeros(len(rows)))
            rows = rows[independent_rows(table, repeats, "repeats='{}'", "give groups=")]
    if len(rows) < FEWEST_EXAMPLES:
        raise InputError(f"the bounds need at least {FEWEST_EXAMPLES} examples, not {len(rows)}")
    return Examples(tree, None, np.flatnonzero(np.isin(members, members[rows])), groups=groups)


def _checked_array(path: Any, leaf: Any) -> np.ndarray:
    """The array on the host, in the type that JAX gives it."""
    name = f"examples.{name_of(path)}" if path else "examples"
    dtype = getattr(leaf, "dtype", None)
    is_real = isinstance(dtype, np.dtype) and any(
        jnp.issubdtype(dtype, kind) for kind in (jnp.floating, jnp.integer, jnp.bool_)
    )
    if not (is_real and leaf.ndim and leaf.size) or np.ma.is_masked(leaf):
        raise InputError(
            f"{name} must be an array of real numbers or booleans, with a row for each example, "
            f"and not {getattr(leaf, 'shape', '')} {dtype or type(leaf).__name__}. For a Dataset, "
            "give (data.x, data.y); for a list, np.asarray of it; for keys, their key_data"
        )
    with np.errstate(over="ignore"):
        array = np.asarray(leaf, jax.dtypes.canonicalize_dtype(leaf.dtype))
    if array.dtype != dtype and array.dtype.kind in "iu" and (array != np.asarray(leaf)).any():
        raise InputError(
            f"{name} holds integers that JAX's {array.dtype} cannot; number them from 0"
        )
    return array


def _is_rich(leaf: np.ndarray) -> bool:
    """Whether its rows are measurements or images, as labels, masks and tokens are not."""
    first = leaf[:_LOOKED_AT].astype(float)
    is_image = leaf.dtype == np.uint8 and leaf.ndim > 2
    is_measured = first[0].size > 1 and bool((first != np.floor(first)).any())
    return (is_image or is_measured) and len(np.unique(first)) > _FEW_VALUES


def _side_by_side(leaves: list[np.ndarray]) -> np.ndarray:
    """One row of numbers for each example. Images of bytes stay bytes, if all the rest fits."""
    has_bytes = any(leaf.dtype == np.uint8 for leaf in leaves)
    with np.errstate(invalid="ignore"):
        fits = has_bytes and all((leaf == leaf.astype(np.uint8)).all() for leaf in leaves)
    flat = [leaf.reshape(len(leaf), -1) for leaf in leaves]
    return np.hstack(flat, dtype=np.uint8 if fits else np.float32, casting="unsafe")
