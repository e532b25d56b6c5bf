"""What a saved posterior's file holds: means and scales, by the names of their weights."""

import fnmatch
import os
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.data.tables.table import listed
from esbounds.errors import InputError
from esbounds.models.saved.files import is_optimiser_state, read_weights
from esbounds.models.saved.formats import FORMATS, OWN_PATTERNS, PRIOR, TO_SCALE, Format

Arrays = dict[str, np.ndarray]

_NUMPYRO_COVARIANCES = {"auto_cov_factor", "auto_scale_tril"}


class NamedGaussian(NamedTuple):
    """A Gaussian's arrays by name. A mean that has no scale is a plain array of the file."""

    means: Arrays
    scales: Arrays

    def without(self, names: Iterable[str]) -> "NamedGaussian":
        gone = set(names)
        return NamedGaussian(*({n: a for n, a in part.items() if n not in gone} for part in self))

    def equals(self, other: "NamedGaussian") -> bool:
        return all(
            mine.keys() == theirs.keys() and all(np.array_equal(mine[n], theirs[n]) for n in mine)
            for mine, theirs in zip(self, other, strict=True)
        )


class Contents(NamedTuple):
    """A file's Gaussian with its plain arrays, and any that the format marks as a prior."""

    gaussian: NamedGaussian
    prior: NamedGaussian
    left_out: frozenset[str]


def read_contents(
    path: str | os.PathLike[str], format: str | None, leave_out: Sequence[str] = ()
) -> Contents:
    """The file's arrays, but for an optimiser's and those whose weights `leave_out` matches."""
    naming = Format.parse("gaussian" if format is None else format)
    arrays = _named_arrays(read_weights(path))
    if correlated := sorted(_NUMPYRO_COVARIANCES & arrays.keys()):
        raise InputError(
            f"{path} has {correlated[0]}, so its weights are correlated. Only independent ones can "
            "be imported, such as those of NumPyro's AutoNormal or AutoDiagonalNormal"
        )
    if naming.added and naming.added not in arrays:
        raise InputError(f"{path} has no array {naming.added} to add to the precision")
    stored: dict[str, dict[str, str]] = {role: {} for role in ("plain", *naming.patterns)}
    left_out = set()
    for name in arrays:
        role, weight = naming.role_of(name) or ("plain", name)
        if matching(leave_out, [weight, name]):
            left_out |= {weight, name}
        elif stored[role].setdefault(weight, name) != name:
            raise InputError(f"{path} holds {weight} twice, as {stored[role][weight]} and {name}")
        else:
            _check_numbers(arrays[name], f"{name} in {path}")
    if not (stored["mean"] or stored.get(PRIOR + "mean")):
        raise InputError(_of_another_format(path, format, list(arrays)))
    own, prior = (_paired(arrays, stored, naming, whose, path) for whose in ("", PRIOR))
    # pacbb leaves each layer's first weights in place, and never reads them.
    if naming.name != "pacbb" and (twice := sorted(stored["plain"].keys() & own.means)):
        raise InputError(f"{path} holds {twice[0]} both as a plain array and as a Gaussian")
    plain = {name: arrays[name] for name in stored["plain"] if name != naming.added}
    return Contents(own._replace(means=plain | own.means), prior, frozenset(left_out))


def checked_patterns(name: str, given: Any) -> list[str]:
    """The patterns in a string or in several, which commas may separate."""
    patterns = list(given) if isinstance(given, list | tuple | set) else [given]
    if not all(isinstance(pattern, str) for pattern in patterns):
        raise InputError(f"{name} takes patterns of dotted names, such as 'bn.*', not {given!r}")
    return [pattern.strip() for text in patterns for pattern in text.split(",")]


def matching(patterns: Sequence[str], names: Iterable[str]) -> list[str]:
    """The names that a pattern matches. A layer's name stands for all of its arrays."""
    forms = [pattern + end for pattern in patterns for end in ("", ".*")]
    return [name for name in names if any(fnmatch.fnmatchcase(name, form) for form in forms)]


def _named_arrays(tree: Any) -> Arrays:
    """A tree's arrays of numbers by dotted name, without the boxes that Flax keeps them in."""

    def is_box(node: Any) -> bool:
        return isinstance(node, dict) and list(node) == ["value"] and _is_array(node["value"])

    arrays: Arrays = {}
    for path, leaf in jax.tree.leaves_with_path(tree, is_leaf=is_box):
        name = jax.tree_util.keystr(path, simple=True, separator=".")
        if name in arrays:
            raise InputError(f"two arrays are both named {name}; rename one")
        leaf = leaf["value"] if is_box(leaf) else leaf
        if _is_array(leaf) and not is_optimiser_state(name):
            arrays[name] = np.asarray(leaf)
    return arrays


def _is_array(leaf: Any) -> bool:
    if not isinstance(leaf, np.ndarray | np.generic | jax.Array):
        return isinstance(leaf, int | float)
    return leaf.size > 0 and any(jnp.issubdtype(leaf.dtype, k) for k in (jnp.number, jnp.bool_))


def _check_numbers(array: np.ndarray, what: str) -> None:
    if np.iscomplexobj(array):
        raise InputError(f"{what} is complex; hold its real and imaginary parts apart")
    if not np.isfinite(array).all():
        raise InputError(f"{what} holds a NaN or an infinity")


def _paired(
    arrays: Arrays, stored: dict[str, dict[str, str]], naming: Format, whose: str, path: Any
) -> NamedGaussian:
    """The file's own Gaussian, or its prior, in float32."""
    found = NamedGaussian({}, {})
    if not (kind := next((kind for kind in TO_SCALE if whose + kind in stored), None)):
        return found
    means, scales = stored[whose + "mean"], stored[whose + kind]
    for have, lacking in ((means, whose + kind), (scales, whose + "mean")):
        if alone := sorted(have.keys() - stored[lacking]):
            raise InputError(
                f"{path} has {have[alone[0]]}, but no array {naming.patterns[lacking]} to go "
                f"with it, so the Gaussian of {alone[0] or 'the weights'} is not whole"
            )
    for weight in means:
        mean, given = (arrays[names[weight]].astype(np.float64) for names in (means, scales))
        if given.shape not in ((), mean.shape):
            raise InputError(
                f"in {path}, {means[weight]} has shape {mean.shape}, but {scales[weight]} has "
                f"{given.shape}"
            )
        if naming.added and not whose:
            if (added := arrays[naming.added]).shape not in ((), (1,), mean.shape):
                raise InputError(
                    f"{naming.added} in {path} has shape {added.shape}; give one number, or one "
                    "for each weight"
                )
            given = given + (added.item() if added.size == 1 else added)
        if kind in ("scale", "variance", "precision") and (given < 0).any():
            raise InputError(
                f"{scales[weight]} in {path} is negative, so it is no {kind}. Save the "
                "constrained values, or give the format that says what it is"
            )
        with np.errstate(over="ignore", divide="ignore"):
            found.means[weight] = np.asarray(mean, np.float32)
            found.scales[weight] = np.asarray(TO_SCALE[kind](given), np.float32)
        _check_numbers(found.means[weight], f"in float32, {means[weight]} of {path}")
        _check_numbers(
            found.scales[weight], f"in float32, the scale from {scales[weight]} of {path}"
        )
    return found


def _of_another_format(path: Any, format: str | None, names: list[str]) -> str:
    if not names:
        return f"{path} holds no arrays of weights"
    problem = f"no array in {path} is a mean by the format {format!r}"
    if format is None:
        problem = f"say what the arrays in {path} are with --format (in Python, format=)"
    alike = [name for name in FORMATS if name != format and Format.parse(name).fits(names)]
    hint = f"{' or '.join(alike)} if that library saved them" if alike else ", ".join(FORMATS)
    return f"{problem}. It has {listed(names, 6)}. Give {hint}, or {OWN_PATTERNS}"
