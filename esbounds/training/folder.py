"""Claiming a run's folder, and training there: a new run, a resumed one or a replacement."""

import contextlib
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

from esbounds.common.config import Config, flat, inherit
from esbounds.common.devices.job import agree, by_leader, is_leader, together
from esbounds.common.devices.layout import without_mesh
from esbounds.common.documents import hash_json
from esbounds.common.files import check_can_be_folder, user_path
from esbounds.errors import InputError, TrainingDiverged
from esbounds.runs.folder import (
    REPLACEMENT,
    discard_replacement,
    folder_to_resume,
    holds_run,
    install_replacement,
    locked,
    settle,
)
from esbounds.runs.manifest import Manifest, library_versions, read_manifest
from esbounds.runs.run import Run, load_run
from esbounds.runs.writer import RunWriter
from esbounds.training.setup import Setup
from esbounds.training.tries import tries_carried


@without_mesh()
@together()
def train_in(
    out: str | os.PathLike[str],
    config: Config | None,
    *,
    prepare: Callable[[Config, bool], Setup],
    finish: Callable[[Run], Run],
    resume: bool | None,
    overwrite: bool,
    check_resumed: Callable[[Manifest], None] = lambda _: None,
) -> Run:
    """Has `finish` train the run, under the folder's lock.

    `prepare` is also told whether its config was a stored one. `resume` is None for an import,
    which has nothing to resume.
    """
    config, folder = config or Config(), user_path(out).absolute()
    agree({"the run folder": str(folder), "resume": resume, "overwrite": overwrite})
    if resume is None:
        overwrite = overwrite or by_leader(lambda: _is_only_begun(folder), bool)
    exists = by_leader(lambda: _check_folder(folder, resume=resume, overwrite=overwrite), bool)
    place, started = folder / REPLACEMENT if exists and overwrite else folder, False
    if exists and resume:
        place = folder_to_resume(folder)
        manifest = read_manifest(place)
        config = inherit(config, manifest.config, keys=Config.model_fields, source=str(place))
        if started := bool(manifest.components):
            check_resumed(manifest)
    setup = None if started else prepare(config, bool(exists and resume))
    replaced = [_readable(f) for f in (folder, folder / REPLACEMENT)] if overwrite else []
    agree(_facts(setup))
    with contextlib.ExitStack() as held:
        by_leader(lambda: held.enter_context(locked(folder)))
        if by_leader(lambda: holds_run(folder), bool) and not exists:
            raise InputError(f"another process has just started a run in {folder}")
        if overwrite:
            by_leader(lambda: discard_replacement(folder))
        if setup:
            writer = setup.write(place)
            for old in filter(None, replaced):
                writer.commit({}, **tries_carried(writer.manifest, old))
        run = load_together(place)
        return finish(run) if place == folder else _replace(folder, run, finish)


def _check_folder(folder: Path, *, resume: bool | None, overwrite: bool) -> bool:
    """Whether it holds a run."""
    if resume and overwrite:
        raise InputError("give --resume or --overwrite, not both")
    check_can_be_folder(folder)
    settle(folder)
    if (exists := holds_run(folder)) and not (resume or overwrite):
        resuming = "" if resume is None else "--resume to continue it, "
        raise InputError(
            f"{folder} already holds a run; use {resuming}"
            "--overwrite (in Python, overwrite=True) to replace it, or another --out"
        )
    return exists


def _is_only_begun(folder: Path) -> bool:
    """Whether it holds a run that was killed before it stored any weights."""
    try:
        return not read_manifest(folder).components
    except InputError:
        return False


def _replace(folder: Path, replacement: Run, finish: Callable[[Run], Run]) -> Run:
    try:
        run = finish(replacement)
    except TrainingDiverged as error:
        error.args = (
            f"{error}. The run in {folder} is as it was, and this one is in {replacement.path}",
        )
        raise
    # The old run may have been certified, or certified again, meanwhile.
    if old := _readable(folder):
        RunWriter(run.path, run.manifest).commit({}, **tries_carried(run.manifest, old))
    by_leader(lambda: install_replacement(folder))
    return load_together(folder).with_model(run.own_model)


def _readable(folder: Path) -> Run | None:
    try:
        return load_run(folder)
    except InputError:  # a damaged run can still be replaced
        return None


def load_together(folder: Path) -> Run:
    """Loads the run, and waits until all processes have the same one, before any replaces it."""
    try:
        run = load_run(folder)
    except InputError as error:
        if is_leader():
            raise
        raise InputError(f"{error}. Every host must see the leader's files there") from error
    agree({"the hash of run.json": hash_json(run.manifest.model_dump(mode="json"))})
    return run


def _facts(setup: Setup | None) -> dict[str, Any]:
    """What the processes must share before the folder is touched."""
    facts = {f"the version of {name}": version for name, version in library_versions().items()}
    if setup is None:
        return facts
    settings = flat(setup.config.model_dump(mode="json"))
    manifest_fields = {
        f"the {name}": str(value)
        for name, value in setup.manifest_fields.items()
        if name != "own_model"
    }
    return facts | {"the data's fingerprint": setup.data.fingerprint} | settings | manifest_fields
