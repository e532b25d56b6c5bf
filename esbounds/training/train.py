"""`train`: check the request, claim the folder, and start or resume its run."""

import os
from collections.abc import Callable
from pathlib import Path

from esbounds.config import Config, inherit
from esbounds.data.dataset import Dataset
from esbounds.errors import InputError
from esbounds.runs.manifest import Manifest, read_manifest
from esbounds.runs.run import Run, load_run
from esbounds.runs.writer import holds_run, locked
from esbounds.training.loop import Progress
from esbounds.training.setup import carry_tries, prepare
from esbounds.training.trainer import finish


def train(
    data: Dataset,
    config: Config | None = None,
    *,
    out: str | os.PathLike[str],
    prior_from: str | os.PathLike[str] | None = None,
    resume: bool = False,
    overwrite: bool = False,
    on_progress: Callable[[Progress], None] | None = None,
) -> Run:
    """Train a prior (unless it is data-free), then a posterior, and save both in `out`.

    Args:
        data: i.i.d. labelled examples.
        config: the settings; the defaults if left out.
        out: the run folder. It must be new or empty, unless `resume` or `overwrite` is set.
        prior_from: a run on the same data whose prior, split and scaling to reuse.
        resume: continue an interrupted run with its stored config, or start it if there is none.
        overwrite: replace the run in `out`, its certifications included.
        on_progress: called every few steps with `stage`, `epoch`, `epochs` and `metrics`.

    Raises:
        InputError: for bad data or settings, which are checked before `out` is touched.
        TrainingDiverged: if the objective stops being finite.
    """
    config, folder = config or Config(), Path(out).expanduser().absolute()
    if resume and overwrite:
        raise InputError("give --resume or --overwrite, not both")
    exists = holds_run(folder)
    if exists and not (resume or overwrite):
        raise InputError(
            f"{folder} already holds a run; use --resume to continue it, "
            "--overwrite to replace it, or another --out"
        )
    started = False
    if exists and resume:
        manifest = read_manifest(folder)
        config = inherit(config, manifest.config, keys=Config.model_fields, source=str(folder))
        started = bool(manifest.components)
        if started and prior_from is not None:
            _check_same_prior(manifest, load_run(prior_from))
    setup = None if started else prepare(data, config, prior_from)
    if setup and exists and overwrite:
        setup = carry_tries(setup, folder)
    with locked(folder):
        if holds_run(folder) and not exists:
            raise InputError(f"another process has just started a run in {folder}")
        if setup:
            setup.write(folder)
        return finish(load_run(folder), data, on_progress or (lambda _: None))


def _check_same_prior(manifest: Manifest, lender: Run) -> None:
    if manifest.components["prior"].sha256 != lender._manifest.components["prior"].sha256:
        raise InputError(f"the run to resume does not have the prior of {lender.path}")
