"""Users' paths, and the one way that anything is written: whole, or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from esbounds.errors import InputError

SCRATCH = f".esbounds-{'[0-9a-f]' * 16}.partial"  # a pattern
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_LOCK = "lock"
_DEEPEST_FILE = "x" * 250  # longer than any path inside a run or an export


class WriteFailed(InputError, OSError):
    """A file or a folder could not be written, and no part of it was left."""


def user_path(given: str | os.PathLike[str]) -> Path:
    """The path with any home folder expanded. `Path.expanduser` raises for a name such as ~old."""
    return Path(os.path.expanduser(given))  # noqa: PTH111


def public_name(source: str | None) -> str | None:
    """A source as a shared file may name it: without the folders of an absolute path."""
    if source is None:
        return None
    path = PureWindowsPath(source)  # which splits at either slash
    return path.name if path.root else source


def check_can_be_folder(folder: Path) -> None:
    """Refuses an absolute path at which a folder, with our files in it, cannot be made."""
    existing = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    if not existing.is_dir():
        raise InputError(
            f"{existing} is a file, so the folder {folder} cannot be made; give another"
        )
    names = folder.relative_to(existing).parts
    for path in (folder / _DEEPEST_FILE, *(existing / name for name in names)):
        try:
            path.lstat()
        except ValueError as error:  # a null character
            raise InputError(f"cannot make {folder}: {error}; give another folder") from None
        except OSError as error:
            if error.errno == errno.ENAMETOOLONG:
                raise InputError(f"cannot make {folder}: its name or path is too long") from None


def write_atomically(path: Path, content: bytes) -> None:
    with staged(path) as partial:
        partial.write_bytes(content)


@contextlib.contextmanager
def staged(path: Path) -> Iterator[Path]:
    """Yields a place to write a file or a folder, which then becomes `path` in one step.

    A failure or a kill leaves `path` as it was. What a kill leaves beside it goes with the next
    write into that folder.
    """
    with failing_as(path):
        target = Path(os.path.realpath(path))
        target.parent.mkdir(parents=True, exist_ok=True)
        _clear_abandoned(target.parent)
        with _scratch_in(target.parent) as scratch:
            yield (partial := scratch / "new")
            _flush(partial)
            partial.replace(target)


def _clear_abandoned(folder: Path) -> None:
    """Removes the scratch folders of dead writers, whose locks the system has dropped."""
    import filelock  # slow to import, and most commands only read

    for scratch in folder.glob(SCRATCH):
        with contextlib.suppress(OSError):
            with filelock.FileLock(scratch / _LOCK, blocking=False):
                shutil.rmtree(scratch, ignore_errors=True)
            scratch.rmdir()  # NFS keeps a folder while a file in it is open


@contextlib.contextmanager
def _scratch_in(folder: Path) -> Iterator[Path]:
    """A new folder, locked. Until it is, another writer may clear it, and we then take another."""
    import filelock

    with contextlib.ExitStack() as held:
        while True:
            scratch = folder / f".esbounds-{secrets.token_hex(8)}.partial"
            scratch.mkdir()
            held.callback(shutil.rmtree, scratch, ignore_errors=True)
            with contextlib.suppress(FileNotFoundError, FileExistsError, filelock.Timeout):
                held.enter_context(filelock.FileLock(scratch / _LOCK, blocking=False))
                if (scratch / _LOCK).exists():
                    break
        yield scratch


@contextlib.contextmanager
def failing_as(path: Path | str) -> Iterator[None]:
    """Turns the system's error into one that names `path`, and not a temporary place."""
    try:
        yield
    except OSError as error:
        cause = error.__cause__ if isinstance(error, WriteFailed) else error
        assert isinstance(cause, OSError)
        failure = WriteFailed(f"cannot write {path}: {cause.strerror or cause}")
        failure.errno = cause.errno
        raise failure from cause


def _flush(path: Path) -> None:
    """Forces the files to disk. Some file systems report a full disk only then."""
    for file in filter(Path.is_file, [path, *path.rglob("*")]):
        with file.open("r+b") as opened:
            os.fsync(opened.fileno())
