"""Weights from outside: a saved file or folder, a tree or a module, matched by name."""

import logging
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from flax import nnx

from esbounds.errors import InputError
from esbounds.models.own.leaves import Leaves, Values
from esbounds.models.saved.contents import checked_patterns, matching
from esbounds.models.saved.files import is_optimiser_state, read_weights

_LINEN, _STATISTICS = "params.", "batch_stats."
_log = logging.getLogger(__name__)


def weights_from(
    given: Any,
    wanted: Mapping[str, Any],
    what: str,
    optional: Collection[str] = (),
    statistics: Collection[str] = (),
    leave_out: Collection[str] = (),
) -> Values:
    """The arrays that `wanted` names. An `optional` one that is missing keeps its value there.

    The batch `statistics` may lie apart from the rest of the model. `leave_out` has patterns of
    the arrays that were saved with the model, and that it does not have.
    """
    if isinstance(given, str | os.PathLike):
        what, given = f"the checkpoint {given}", read_weights(given)
    leaves = Leaves(nnx.state(given) if isinstance(given, nnx.Module) else given)
    endings = tuple(f".{name.removeprefix(_LINEN).removeprefix(_STATISTICS)}" for name in wanted)
    found = {}
    has_slashes = any("/" in name for name in wanted)
    for stored, array in leaves.values.items():
        name = stored if has_slashes else stored.replace("/", ".")  # as in a flattened Flax tree
        # In a checkpoint, the box around each of Flax's arrays has become a key.
        name = name if f".{name}".endswith(endings) else name.removesuffix(".value")
        if f".{name}".endswith(endings):
            leaves.check_exact([stored])
        elif stored in leaves.whole:  # a count of steps, or the state of a random stream
            continue
        found[name] = array
    found = {name: v for name, v in found.items() if name in wanted or not is_optimiser_state(name)}
    statistics = {name for name in wanted if name in statistics or name.startswith(_STATISTICS)}
    part = _models_part(found, wanted, statistics, what)
    if places := _places_beside(found, statistics - part.keys(), what):
        beside = {name: found.pop(stored) for name, stored in places.items()}
        moved = [n for n in beside if n in optional and not np.array_equal(beside[n], wanted[n])]
        if moved:
            _log.warning("no KL pays for %s in %s, so the prior's value is kept", moved[0], what)
        part = _models_part(found, wanted, statistics, what)
        part |= {name: array for name, array in beside.items() if name not in optional}
    found = _without(part, leave_out, wanted, what)
    missing, extra = sorted(wanted.keys() - found - set(optional)), sorted(found - wanted.keys())
    if missing or extra:
        problems = [f"it lacks {name}" for name in missing[:1]]
        problems += [f"the model has no {name} (see --leave-out)" for name in extra[:1]]
        raise InputError(f"{what} does not match the model: {', and '.join(problems)}")
    for name, array in found.items():
        if array.shape != wanted[name].shape:
            shapes = f"{array.shape}, but the model needs {wanted[name].shape}"
            raise InputError(f"{what} has {name} of shape {shapes}")
        if not np.isfinite(array).all():
            raise InputError(f"{what} holds a NaN or an infinity in {name}")
    return {**wanted, **found}


def _without(found: Values, leave_out: Any, wanted: Collection[str], what: str) -> Values:
    gone: list[str] = []
    for pattern in checked_patterns("leave_out", leave_out):
        forms = [pattern, _LINEN + pattern, _STATISTICS + pattern]
        if needed := matching(forms, wanted):
            raise InputError(f"cannot leave out {pattern!r}, since the model has {needed[0]}")
        # No error, since only one of the prior's and the start's checkpoints may hold it.
        if not (names := matching(forms, found)):
            _log.warning("%s has no array %r to leave out", what, pattern)
        gone += names
    return {name: array for name, array in found.items() if name not in gone}


def _places_beside(found: Values, statistics: set[str], what: str) -> dict[str, str]:
    """Each of these batch statistics' names in the checkpoint, if one key of it holds them all."""
    ends = {name: "." + name.removeprefix(_STATISTICS) for name in sorted(statistics)}
    each = [{f".{n}".removesuffix(e) for n in found if f".{n}".endswith(e)} for e in ends.values()]
    keys = sorted(set.intersection(*each)) if each else []
    if len(keys) > 1:
        raise InputError(
            f"{what} holds batch statistics twice, under {keys[0][1:]}. and {keys[1][1:]}.; load "
            "it yourself, and give the tree that you mean"
        )
    return {name: (keys[0] + end)[1:] for name, end in ends.items()} if keys else {}


def _models_part(
    found: Values, wanted: Mapping[str, Any], statistics: set[str], what: str
) -> Values:
    """The model's arrays, which a checkpoint may hold under a key."""
    is_linen = any(name.startswith(_LINEN) for name in wanted)
    if is_linen and not any(_LINEN in name for name in found):
        found = {_LINEN + name: array for name, array in found.items()}
    dotted = {f".{name}" for name in wanted}
    prefixes = {n[: len(n) - len(w) + 1] for n in found for w in dotted if f".{n}".endswith(w)}
    groups = wanted.keys() - statistics, statistics
    counts = {p: [sum(p + n in found for n in names) for names in groups] for p in prefixes | {""}}
    best = sorted(p for p, count in counts.items() if count == max(counts.values()))
    if best[0] and len(best) > 1:
        raise InputError(
            f"{what} holds the model twice, under {best[0]} and {best[1]}; load it yourself, and "
            "give the tree that you mean"
        )
    part = {n.removeprefix(best[0]): v for n, v in found.items() if n.startswith(best[0])}
    collections = tuple({name.partition(".")[0] + "." for name in wanted})
    return {n: v for n, v in part.items() if n.startswith(collections) or not is_linen}
