"""Training and certifying a sweep's rows. Each step can be taken again after a kill."""

import logging
from collections.abc import Callable
from pathlib import Path

from esbounds.certificates.results import Certification
from esbounds.common.documents import hash_json
from esbounds.data.dataset import Dataset
from esbounds.errors import TrainingDiverged
from esbounds.models.own.given import OwnModel
from esbounds.report.outline import Outline, outline_of
from esbounds.report.sources import read_run
from esbounds.runs.certifications import declared_tries, saved_certifications
from esbounds.runs.folder import MANIFEST, locked
from esbounds.runs.manifest import Manifest, read_manifest, write_manifest
from esbounds.runs.run import load_run
from esbounds.training.loop import Progress
from esbounds.training.networks.train import train
from esbounds.training.networks.user_inputs import UserInputs
from esbounds.training.tries import prior_settings
from esbounds.workflows.certify import certify
from esbounds.workflows.sweeps.plan import Plan, Row
from esbounds.workflows.sweeps.tries import Tries, larger, tries_in

_log = logging.getLogger(__name__)


def run_folder(sweep: Path, row: Row) -> Path:
    return sweep / "runs" / row.name


def prior_sources(plan: Plan) -> dict[str, Row]:
    """By each row's name, the first row with the same prior: the one that trains it."""
    first: dict[str, Row] = {}
    return {row.name: first.setdefault(prior_settings(row.config), row) for row in plan.rows}


def declare_tries(folder: Path, tries: Tries) -> None:
    """Raises the counts in a run's config, if it has begun, so that any `certify` pays them."""
    if not (folder / MANIFEST).is_file():
        return
    with locked(folder):
        manifest = read_manifest(folder)
        if (owed := larger(own := tries_in(manifest.config), tries)) != own:
            config = manifest.config.with_values(owed)
            write_manifest(folder, manifest.model_copy(update={"config": config}))


def train_row(
    sweep: Path,
    row: Row,
    source: Row,
    data: Dataset,
    inputs: UserInputs,
    tries: Tries,
    on_progress: Callable[[Progress], None],
) -> bool:
    """Trains the row to its end, on the prior of `source`. False if it or that prior diverged."""
    folder, prior_from = run_folder(sweep, row), None
    if source is not row:
        prior_from = run_folder(sweep, source)
        if "posterior" not in read_manifest(prior_from).components:
            return False
    if begun := _manifest(folder):
        if begun.status == "diverged":
            return False
        tries = tries_in(begun.config)
    try:
        train(
            data,
            row.config.with_values(tries),
            out=folder,
            prior_from=prior_from,
            resume=True,
            on_progress=on_progress,
            model=inputs.model,
            declare="unseen" if row.config.data.backbone or inputs.declare else None,
        )
    except TrainingDiverged as error:
        _log.warning("in row %s, %s", row.name, error)
        return False
    return True


def draws_seed(plan: Plan, purpose: str) -> int:
    """A seed of weight draws that is this list's and this purpose's own."""
    first = plan.rows[0].config.certify.seed
    return int(hash_json([purpose, first, [row.point for row in plan.rows]])[:8], 16)


def certified(folder: Path, data: Dataset, model: OwnModel | None, seed: int) -> Outline:
    """The run's first certification with this seed that pays all its tries, made if need be."""
    run = load_run(folder, model=model)
    owed = declared_tries(run)
    earlier = (c for c in saved_certifications(run) if c.seed == seed and _pays(c, owed))
    certification = next(earlier, None) or certify(run, data, seed=seed)
    return outline_of(read_run(folder, certification.number))


def _pays(certification: Certification, owed: Tries) -> bool:
    inputs = certification[0].inputs
    paid = {
        "prior.priors_tried": inputs["priors_tried"],
        "prior.adaptive_search": bool(inputs.get("adaptive_search")),
        "train.posteriors_tried": certification.posteriors_tried,
    }
    return paid == owed


def _manifest(folder: Path) -> Manifest | None:
    return read_manifest(folder) if (folder / MANIFEST).is_file() else None
