"""From a file's named arrays to the tree of parameters that a model takes."""

import contextlib
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from esbounds.core.gaussian import FIXED, Gaussian, is_float
from esbounds.core.head import BoundedHead
from esbounds.data.tables.table import listed
from esbounds.errors import InputError
from esbounds.models.own.binding import adapted
from esbounds.models.own.given import OwnModel
from esbounds.models.own.inspection import unread
from esbounds.models.saved.contents import Arrays, NamedGaussian

_LINEN, _BODY = "params.", "body."
_FLAT = (
    "holds all the weights in one array, and does not say in which order. Give a function "
    "apply(params, x) that takes that array, and cuts it up as the program that saved it did"
)


class Arrangement(NamedTuple):
    """Which of a file's arrays a model takes, and how it arranges them."""

    names: list[str]
    tree_of: Callable[[dict[str, Any]], Any]

    def gaussian(self, named: NamedGaussian) -> Gaussian:
        means = {name: named.means[name] for name in self.names}
        scales = {name: named.scales.get(name, FIXED) for name in self.names}
        return Gaussian(self.tree_of(means), self.tree_of(scales))


def arrangement_for(
    given: OwnModel, means: Arrays, shape: tuple[int, ...], file: str
) -> Arrangement:
    """The model's own layout if it has one, and otherwise dicts that are nested at the dots.

    Raises:
        InputError: for an array that the model lacks, needs in another shape, or does not read.
    """
    has_tree = given.is_flax or given.params is not None
    if has_tree and not isinstance(given.network, BoundedHead):
        return _own_arrangement(given, means, shape, file)
    return _nested_arrangement(given, means, shape, file)


def _own_arrangement(
    given: OwnModel, means: Arrays, shape: tuple[int, ...], file: str
) -> Arrangement:
    adapter, _, _ = adapted(given, shape, 0)
    if "" in means and len(adapter.values) > 1:
        raise InputError(f"{file} {_FLAT}")
    stored = _stored_names(adapter.values, means, file)
    for own in adapter.values:
        if (name := stored.get(own)) is None:
            raise InputError(f"{file} lacks {own}, which the model has. It has {listed([*means])}")
        if means[name].shape != (wanted := adapter.values[own].shape):
            raise InputError(
                f"{file} has {name} of shape {means[name].shape}, but the model needs {wanted}"
            )
    _refuse_extra(sorted(means.keys() - stored.values()), means, file)
    return Arrangement(
        list(stored.values()),
        lambda arrays: adapter.tree_of({own: arrays[name] for own, name in stored.items()}),
    )


def _stored_names(wanted: Collection[str], means: Arrays, file: str) -> dict[str, str]:
    """The file's name for each array of the model that it holds.

    NumPyro begins the names of a module's arrays with a scope, as in `nn/Dense_0.kernel`.
    """

    def under(scope: str) -> dict[str, str]:
        inside = {name.removeprefix(scope): name for name in means if name.startswith(scope)}
        # Flax's flattened trees are usually saved with slashes.
        spelt = {short.replace("/", "."): name for short, name in inside.items()} | inside
        return {o: spelt[n] for o in wanted for n in (o.removeprefix(_LINEN), o) if n in spelt}

    scopes = {name[: i + 1] for name in means for i, letter in enumerate(name) if letter == "/"}
    found = {scope: under(scope) for scope in ["", *sorted(scopes)]}
    scope, stored = max(found.items(), key=lambda item: len(item[1]))
    rivals = [s for s, names in found.items() if len(names) == len(stored) and names != stored]
    if scope and rivals:
        raise InputError(
            f"{file} holds the model's arrays under both {scope} and {rivals[0]}. Drop those "
            f"that you do not mean, as with --leave-out '{rivals[0]}*' (in Python, leave_out=)"
        )
    return stored


def _nested_arrangement(
    given: OwnModel, means: Arrays, shape: tuple[int, ...], file: str
) -> Arrangement:
    if "" in means:  # the parameters are one array
        _refuse_extra([name for name in means if name], means, file)
        means = {"": means[""]}
    head = given.network if isinstance(given.network, BoundedHead) else None

    def tree_of(arrays: dict[str, Any]) -> Any:
        return {"body": None} | _nested(arrays) if head else _nested(arrays)

    params = tree_of(means)
    if head:
        head.check(params)
    try:
        adapter, x, _ = adapted(given.with_params(params["body"] if head else params), shape, 0)
    except InputError as error:
        is_lacking = isinstance(error.__cause__, KeyError)
        if is_lacking and (name := _missing(given.network, params, shape)):
            message = f"{file} lacks {name}, which the model reads. It has {listed([*means])}"
            raise InputError(message) from None
        if "" in means:
            raise InputError(f"{error}. {file} {_FLAT}; its shape is {params.shape}") from error
        shapes = listed([f"{name} {array.shape}" for name, array in means.items()])
        raise InputError(f"{error}. From {file} it gets {shapes}") from error
    extra = [_BODY * bool(head) + name for name in unread(adapter, x)]
    _refuse_extra(extra := [name for name in extra if name in means], means, file)
    return Arrangement([name for name in means if name not in extra], tree_of)


def _refuse_extra(names: list[str], means: Arrays, file: str) -> None:
    """Refuses any but integers, such as a count of steps."""
    if floats := [name for name in names if is_float(means[name])]:
        raise InputError(
            f"{file} has {listed(floats)}, which the model does not read. If that is as it should "
            "be, give --leave-out NAMES (in Python, leave_out=)"
        )


def _nested(arrays: dict[str, Any]) -> Any:
    if "" in arrays:
        return arrays[""]
    tree: dict[str, Any] = {}
    for name in sorted(arrays):
        branch, (*keys, last) = tree, name.split(".")
        for key in keys:
            if not isinstance(branch := branch.setdefault(key, {}), dict):
                raise InputError(f"{name} cannot be nested, since {key} is an array too")
        branch[last] = arrays[name]
    return tree


def _missing(apply: Any, params: Any, shape: tuple[int, ...]) -> str | None:
    """The name of the array that `apply` asks for in vain. A `KeyError` has only its last key."""
    asked: list[str] = []

    class Branch(dict):
        def __init__(self, tree: dict[str, Any], path: str) -> None:
            self.path = path
            for key, node in tree.items():
                self[key] = Branch(node, f"{path}{key}.") if isinstance(node, dict) else node

        def __missing__(self, key: Any) -> None:
            as_text = f" (as {key!r}; the keys are text, so ask for '{key}')" * (str(key) in self)
            asked.append(f"{self.path}{key}{as_text}")
            raise KeyError(key)

    with contextlib.suppress(Exception):  # the user's code can raise anything
        jax.eval_shape(lambda x: apply(Branch(params, ""), x), jnp.zeros((1, *shape)))
    return asked[-1] if asked else None
