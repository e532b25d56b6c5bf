"""Calling Orbax so that any folder's name works, and a failed save is one `OSError`."""

import contextlib
import logging
import os
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
from orbax.checkpoint import v1 as ocp

from esbounds.common.devices.apart import apart
from esbounds.common.files import NO_ROOM

# Orbax reads a path as a pattern and as a URL, and reserves some words in it.
_PLAIN_NAME = re.compile(r"(?!.*(orbax|__lock))[\w .,+=()~-]+")
_SYSTEM_ERROR = re.compile(r"os_error_code='(\d+)'|\[Errno (\d+)\]")
_METADATA_BYTES = 2**17


@contextlib.contextmanager
def plain_path(folder: Path) -> Iterator[Path]:
    """An existing folder's absolute path or, if Orbax would misread that, a link to it."""
    folder = folder.resolve()
    if all(map(_PLAIN_NAME.fullmatch, folder.parts[1:])):
        yield folder
        return
    with tempfile.TemporaryDirectory() as scratch:
        link = Path(scratch) / "folder"
        link.symlink_to(folder, target_is_directory=True)
        yield link


def save_tree(folder: Path, tree: Any) -> None:
    _check_room(folder.parent, sum(leaf.nbytes for leaf in jax.tree.leaves(tree)))
    with plain_path(folder.parent) as parent:
        try:
            apart(_save_quietly, parent / folder.name, tree)
        except Exception as error:  # Orbax raises many types, the bare one among them
            if not (found := _SYSTEM_ERROR.search(str(error))):
                raise
            number = int(found[1] or found[2])
            raise OSError(number, os.strerror(number)) from error
    # Orbax writes this machine's path into its marker, and runs get shared.
    marker = folder / "commit_success.txt"
    if marker.exists():
        marker.write_text("Checkpoint commit was successful.\n")


def load_tree(folder: Path) -> Any:
    with plain_path(folder) as path:
        return apart(_load, path)


def _check_room(folder: Path, size: int) -> None:
    """Raises if the disk lacks room. After a failed save, Orbax's threads print tracebacks."""
    if hasattr(os, "posix_fallocate"):
        with tempfile.TemporaryFile(dir=folder) as trial:
            try:
                os.posix_fallocate(trial.fileno(), 0, size + _METADATA_BYTES)
            except OSError as error:
                if error.errno in NO_ROOM:
                    raise


def _save_quietly(folder: Path, tree: Any) -> None:
    """Saves with Orbax's log off, since each of its threads would log the error that it raises."""
    logger = logging.getLogger("absl")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        ocp.save(folder, tree)
    finally:
        logger.disabled = was_disabled


def _load(folder: Path) -> Any:
    return jax.device_get(ocp.load(folder))
