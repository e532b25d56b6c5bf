"""Writing a file that the user named, without losing one that was there."""

import contextlib
import hashlib
import os
from pathlib import Path

import platformdirs

from esbounds.common.files import failing_as, write_atomically
from esbounds.errors import InputError


def check_output(path: Path, *, overwrite: bool) -> None:
    """Refuses to replace a file, unless it is empty or is still just as esbounds wrote it."""
    if not os.path.exists(path):  # noqa: PTH110, since Path.exists raises for too long a name
        return
    if not path.is_file():
        raise InputError(f"{path} is not a plain file; give another name")
    with failing_as(path):
        if overwrite or not path.stat().st_size:
            return
        with path.open("rb") as file:
            found = hashlib.file_digest(file, "sha256").hexdigest()
    with contextlib.suppress(OSError):
        if _receipt(path).read_text() == found:
            return
    raise InputError(
        f"{path} exists, and is not a file as esbounds wrote it here; give another name, or "
        "replace it with --overwrite (in Python, overwrite=True)"
    )


def write_output(path: Path, content: bytes) -> None:
    """Writes the file, and keeps its hash in the user's cache, by which to know it again."""
    write_atomically(path, content)
    with contextlib.suppress(OSError):
        write_atomically(_receipt(path), hashlib.sha256(content).hexdigest().encode())


def _receipt(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()
    return platformdirs.user_cache_path("esbounds") / "written" / name
