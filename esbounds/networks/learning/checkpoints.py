"""Weights from outside: an ordinary Orbax checkpoint, a tree or a module, matched by name."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import nnx
from orbax.checkpoint import v1 as ocp

from esbounds.devices.apart import apart
from esbounds.errors import InputError
from esbounds.files import user_path
from esbounds.models.own.leaves import Leaves, Values
from esbounds.runs.orbax_io import plain_path

_LINEN = "params."


def weights_from(
    given: Any, wanted: Mapping[str, Any], what: str, optional: Collection[str] = ()
) -> Values:
    """The arrays that `wanted` names. An `optional` one that is missing keeps its value there."""
    if isinstance(given, str | os.PathLike):
        what, given = f"the checkpoint {given}", _read(user_path(given).resolve())
    leaves = Leaves(nnx.state(given) if isinstance(given, nnx.Module) else given)
    endings = tuple(f".{name.removeprefix(_LINEN)}" for name in wanted)
    found = {}
    for stored, array in leaves.values.items():
        # In a checkpoint, the box around each of Flax's arrays has become a key.
        name = stored if f".{stored}".endswith(endings) else stored.removesuffix(".value")
        if f".{name}".endswith(endings):
            leaves.check_exact([stored])
        elif stored in leaves.whole:  # a count of steps, or the state of a random stream
            continue
        found[name] = array
    found = _models_part(found, wanted, what)
    missing, extra = sorted(wanted.keys() - found - set(optional)), sorted(found - wanted.keys())
    if missing or extra:
        problems = [f"it lacks {name}" for name in missing[:1]]
        problems += [f"the model has no {name}" for name in extra[:1]]
        raise InputError(f"{what} does not match the model: {', and '.join(problems)}")
    for name, array in found.items():
        if array.shape != wanted[name].shape:
            shapes = f"{array.shape}, but the model needs {wanted[name].shape}"
            raise InputError(f"{what} has {name} of shape {shapes}")
        if not np.isfinite(array).all():
            raise InputError(f"{what} holds a NaN or an infinity in {name}")
    return {**wanted, **found}


def _models_part(found: Values, wanted: Mapping[str, Any], what: str) -> Values:
    """The model's arrays, which a checkpoint may hold under a key, beside an optimiser's state."""
    found = {name: v for name, v in found.items() if name in wanted or not _is_optimisers(name)}
    is_linen = any(name.startswith(_LINEN) for name in wanted)
    if is_linen and not any(_LINEN in name for name in found):
        found = {_LINEN + name: array for name, array in found.items()}
    dotted = {f".{name}" for name in wanted}
    prefixes = {n[: len(n) - len(w) + 1] for n in found for w in dotted if f".{n}".endswith(w)}
    counts = {p: sum(p + name in found for name in wanted) for p in prefixes | {""}}
    best = sorted(p for p, count in counts.items() if count == max(counts.values()))
    if best[0] and len(best) > 1:
        raise InputError(
            f"{what} holds the model twice, under {best[0]} and {best[1]}; load it yourself, and "
            "give the tree that you mean"
        )
    part = {n.removeprefix(best[0]): v for n, v in found.items() if n.startswith(best[0])}
    collections = tuple({name.partition(".")[0] + "." for name in wanted})
    return {n: v for n, v in part.items() if n.startswith(collections) or not is_linen}


def _is_optimisers(name: str) -> bool:
    return any(part in ("opt_state", "optimizer", "optimiser") for part in name.split("."))


def _read(folder: Path) -> Any:
    if not folder.is_dir():
        raise InputError(f"the checkpoint {folder} is not a folder; give one that Orbax wrote")
    if steps := sorted(
        (p for p in folder.iterdir() if p.name.isdecimal()), key=lambda p: int(p.name)
    ):
        raise InputError(
            f"{folder} holds a checkpoint for each step; name one, such as {steps[-1]}"
        )
    trees = [p for p in [folder, *sorted(folder.iterdir())] if (p / "_METADATA").is_file()]
    if not trees:
        raise InputError(f"{folder} is not an Orbax checkpoint of a tree: it has no _METADATA")
    try:
        loaded = {tree.name: _read_tree(tree) for tree in trees}
    except Exception as error:  # Orbax raises many types, the bare one among them
        raise InputError(f"Orbax cannot read {folder}: {str(error)[:300]}") from error
    return loaded if len(trees) > 1 else loaded[trees[0].name]


def _read_tree(folder: Path) -> Any:
    is_item = not (folder / "_CHECKPOINT_METADATA").exists()
    root, name = (folder.parent, folder.name) if is_item else (folder, None)
    with plain_path(root) as path:
        return apart(_load, path, name)


def _load(root: Path, name: str | None) -> Any:
    """A checkpoint's arrays in NumPy, since the devices that it was saved from need not be here."""

    def on_host(leaf: Any) -> Any:
        return np.zeros(leaf.shape, leaf.dtype) if hasattr(leaf, "shape") else leaf

    stored = ocp.metadata(root, checkpointable_name=name).metadata
    return ocp.load(root, jax.tree.map(on_host, stored), checkpointable_name=name)
