"""Trees of arrays as Orbax checkpoints, with a hash, since Orbax restores damage in silence."""

import hashlib
from pathlib import Path
from typing import Any

import jax
import numpy as np

from esbounds.common.files import staged
from esbounds.common.orbax_io import load_tree, save_tree
from esbounds.errors import InputError

Arrays = dict[str, np.ndarray]

_CURE = "restore the run from a copy, or train it again"


def flatten(tree: Any) -> Arrays:
    """Leaves by dotted name, such as `mean.hidden.0.kernel`."""
    return {_name(path): np.asarray(leaf) for path, leaf in jax.tree.leaves_with_path(tree)}


def unflatten(arrays: Arrays, template: Any, what: str) -> Any:
    """Gives `arrays` the template's structure, and names any leaf that does not fit it."""
    wanted = {_name(path): leaf for path, leaf in jax.tree.leaves_with_path(template)}
    if odd := sorted(wanted.keys() ^ arrays.keys()):
        raise InputError(f"{what} does not match its model: only one of them has {odd[0]}")
    for name, leaf in wanted.items():
        found = arrays[name]
        if (found.shape, found.dtype) != (leaf.shape, leaf.dtype):
            raise InputError(
                f"{what} has {name} as {found.dtype}{list(found.shape)}, "
                f"but its model needs {leaf.dtype}{list(leaf.shape)}"
            )
    return jax.tree.unflatten(jax.tree.structure(template), [arrays[name] for name in wanted])


def hash_arrays(arrays: Arrays) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.name} {array.shape}\n".encode())
        digest.update(array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes())
    return digest.hexdigest()


def save_arrays(folder: Path, arrays: Any) -> None:
    with staged(folder) as partial:
        save_tree(partial, arrays)


def hash_files(folder: Path) -> dict[str, str]:
    files = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): _hash_file(path) for path in files}


def check_files(folder: Path, files: dict[str, str], cure: str = _CURE) -> None:
    for name, recorded in files.items():
        if not (folder / name).is_file() or _hash_file(folder / name) != recorded:
            raise InputError(
                f"the checkpoint file {folder / name} is missing, truncated or changed: "
                f"it does not match its recorded hash; {cure}"
            )


def load_arrays(folder: Path, sha256: str, files: dict[str, str], cure: str = _CURE) -> Arrays:
    # Orbax meets a damaged file with tracebacks from its own threads, so it never gets to.
    check_files(folder, files, cure)
    try:
        arrays = flatten(load_tree(folder))
    except Exception as error:  # Orbax raises many types, the bare one among them
        raise InputError(f"Orbax cannot read {folder} ({error}); {cure}") from error
    if hash_arrays(arrays) != sha256:
        raise InputError(
            f"the arrays in {folder} do not match their recorded hash, so they were changed "
            f"after they were saved; {cure}"
        )
    for array in arrays.values():
        array.setflags(write=False)
    return arrays


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
