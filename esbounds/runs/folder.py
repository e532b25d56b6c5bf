"""A run folder's parts, its lock, and putting a finished replacement in the run's place.

`--overwrite` trains a whole run in a folder inside the old one. Renaming that folder is the moment
of replacement: if a kill interrupts the moves that follow, whoever opens the run completes them.
"""

import contextlib
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from esbounds.common.documents import read_json
from esbounds.common.files import SCRATCH, failing_as
from esbounds.errors import InputError

MANIFEST = "run.json"
SPLIT = "split.json"
ARRAYS = "arrays"
CERTIFICATIONS = "certifications"
REPLACEMENT = ".replacement"
_FINISHED = ".replacement-finished"
_LOCK = ".lock"
# With an ending, it is a save that Orbax did not finish.
_CHECKPOINT_NAME = re.compile(r"[a-z]+-[0-9a-f]{12}(\.orbax.*)?")
_LEFT_BY_A_KILL = (_LOCK, SCRATCH)
BRIEF_WAIT = 10.0  # seconds, for a process that is only adding or moving files


def certification_files(folder: Path) -> list[Path]:
    return [path for path in (folder / CERTIFICATIONS).glob("*.json") if path.stem.isdecimal()]


def remove_checkpoints(folder: Path, *, keep: Collection[str]) -> None:
    for checkpoint in _checkpoints(folder):
        if checkpoint.name not in keep:
            shutil.rmtree(checkpoint)


def _checkpoints(folder: Path) -> list[Path]:
    return [path for path in (folder / ARRAYS).glob("*") if _CHECKPOINT_NAME.fullmatch(path.name)]


def holds_run(folder: Path) -> bool:
    """Whether a run is there. Raises if something else is, so that we never write over it."""
    if not folder.exists():
        return False
    entries = [path for path in folder.iterdir() if not any(map(path.match, _LEFT_BY_A_KILL))]
    if entries and not _looks_like_run(folder):
        raise InputError(f"{folder} already holds files that are not a run; give a new folder")
    return bool(entries)


def _looks_like_run(folder: Path) -> bool:
    """Whether it holds one of our runs, even a damaged one, and not another tool's run.json."""
    try:
        document = read_json(folder / MANIFEST)
        return "format" in document and "esbounds" in document["versions"]
    except (InputError, KeyError, TypeError):
        return (folder / SPLIT).is_file() and bool(_checkpoints(folder))


@contextlib.contextmanager
def locked(folder: Path, *, wait: float = 0.0) -> Iterator[None]:
    """Holds the folder's lock, for one writer at a time. The system drops it if that dies."""
    import filelock  # slow to import, and most commands only read

    with contextlib.ExitStack() as held:
        with failing_as(folder):
            folder.mkdir(parents=True, exist_ok=True)
            try:
                held.enter_context(filelock.FileLock(folder / _LOCK, timeout=wait))
            except filelock.Timeout:
                busy = f"another process is training in {folder}; wait, or stop it"
                raise InputError(busy) from None
        yield


def folder_to_resume(folder: Path) -> Path:
    """The folder of an interrupted replacement, or else the run's own."""
    settle(folder)
    manifest = folder / REPLACEMENT / MANIFEST
    is_pending = manifest.is_file() and read_json(manifest).get("status") != "diverged"
    return manifest.parent if is_pending else folder


def discard_replacement(folder: Path) -> None:
    """Deletes an unfinished replacement. The caller holds the lock."""
    if (replacement := folder / REPLACEMENT).exists():
        (replacement / MANIFEST).unlink(missing_ok=True)  # so that no part of it passes for a run
        shutil.rmtree(replacement)


def install_replacement(folder: Path) -> None:
    """Puts the replacement in the run's place, and keeps other files. The caller holds the lock."""
    with failing_as(folder):
        (folder / REPLACEMENT).rename(folder / _FINISHED)
        _move_in(folder)


def settle(folder: Path) -> None:
    """Completes an `install_replacement` that was killed."""
    if (folder / _FINISHED).is_dir():
        with locked(folder, wait=BRIEF_WAIT), failing_as(folder):
            if (folder / _FINISHED).is_dir():
                _move_in(folder)


def _move_in(folder: Path) -> None:
    """Moves a finished replacement's parts in, by steps that can each be taken again."""
    new = folder / _FINISHED
    if (new / MANIFEST).exists():
        for stale in certification_files(folder):
            stale.unlink()
        (folder / ARRAYS).mkdir(exist_ok=True)
        for checkpoint in _checkpoints(new):
            if (namesake := folder / ARRAYS / checkpoint.name).exists():
                shutil.rmtree(namesake)
            checkpoint.rename(namesake)
        for name in (SPLIT, MANIFEST):
            if (new / name).exists():
                (new / name).replace(folder / name)
    components = read_json(folder / MANIFEST)["components"].values()
    remove_checkpoints(folder, keep=[component["folder"] for component in components])
    shutil.rmtree(new)
