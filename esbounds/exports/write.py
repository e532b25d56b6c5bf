"""`export`: exactly the weights that a certificate is about."""

import os
import shutil
from pathlib import Path

from esbounds.bounds.checked import arguments as check
from esbounds.certification import certify
from esbounds.claims.results import Certification
from esbounds.claims.verify import verify
from esbounds.core.gaussian import Params
from esbounds.data.dataset import Dataset
from esbounds.devices.job import by_leader, together
from esbounds.devices.mesh import without_mesh
from esbounds.documents import write_checksummed
from esbounds.errors import InputError, VerificationFailed
from esbounds.exports.layout import CERTIFICATES, CHECKPOINT, DESCRIPTION, Description
from esbounds.exports.read import load_network
from esbounds.files import check_can_be_folder, staged, user_path, write_atomically
from esbounds.networks.certificates import check_own_code
from esbounds.runs.arrays import flatten, hash_arrays, hash_files, save_arrays
from esbounds.runs.certifications import declared_tries, saved_certifications
from esbounds.runs.networks import NETWORKS, weights_hash
from esbounds.runs.run import Run

_METHODS = {
    "margin-head": ("margin-gaussian", "margin-cube"),
    "single-draw": ("single-draw",),
    "prior-mean": ("hold-out",),
}


@without_mesh()
@together()
def export(
    run: Run,
    out: str | os.PathLike[str],
    data: Dataset | None = None,
    *,
    predictor: str = "margin-head",
) -> Certification:
    """Write a deterministic network with its certificates, and return those.

    They come from the run's latest certification of that network. If there is none, or more tries
    have been declared since, it is certified first.

    Args:
        run: a classifier's, from `train` or `load_run`.
        out: a new or empty folder.
        data: as for `certify`, if that is needed.
        predictor: `margin-head`, `single-draw` or `prior-mean`. The stochastic network and the
            majority vote are not one set of weights, and the posterior's mean has no certificate.
    """
    folder = user_path(out).absolute()
    check.one_of("predictor", predictor, list(NETWORKS))
    if run.kind == "policy":
        raise InputError(
            f"{run.path} holds a stochastic policy, which is not one set of weights; "
            "act on it with esbounds.offpolicy.action_probabilities"
        )
    if run.kind == "regressor":
        raise InputError(f"{run.path} is a regression, and only a classifier can be exported")
    if predictor == "margin-head" and not run.model.has_envelope:
        others = "single-draw or prior-mean" if run.has_learnt_prior else "single-draw"
        raise InputError(f"{run.path} has no bounded head; export {others}")
    if predictor == "prior-mean" and not run.has_learnt_prior:
        kind = "an imported" if run.is_imported else "a data-free"
        raise InputError(f"{run.path} has {kind} prior, whose mean has no certificate")
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder; give a new one")
    check_can_be_folder(folder)
    if os.path.ismount(folder.resolve()):
        raise InputError(
            f"{folder} is a mount point, which cannot be replaced; give a folder in it"
        )
    check_own_code(run)
    whole = _latest(run, predictor) or certify(run, data, methods=_METHODS[predictor])
    params, certificates = NETWORKS[predictor](run), [c for c in whole if c.predictor == predictor]
    if {c.weights_hash for c in certificates} != {weights_hash(params)}:
        raise InputError(f"the run's {predictor} is not the one that was certified; certify again")
    own_error = {name: e for name, e in (whole.test_errors or {}).items() if name == predictor}
    certification = whole.model_copy(
        update={"certificates": certificates, "omitted": {}, "test_errors": own_error or None}
    )
    by_leader(lambda: _write(folder, run, params, certification))
    by_leader(lambda: _read_back(folder, run))
    return certification


def _write(folder: Path, run: Run, params: Params, certification: Certification) -> None:
    first = certification.certificates[0]
    state = {"network": params, **run.scaling._asdict()}
    with staged(folder) as partial:
        save_arrays(partial / CHECKPOINT, state)
        description = Description(
            predictor=first.predictor,
            weights_hash=first.weights_hash,
            model=run.config.model,
            input_shape=run.data_record.input_shape,
            classes=run.model.task.outputs,
            positive_classes=run.config.data.positive_classes,
            labels=run.labels,
            columns=run.data_record.columns,
            own_model=run.manifest.own_model,
            sha256=hash_arrays(flatten(state)),
            files=hash_files(partial / CHECKPOINT),
        )
        write_checksummed(partial / DESCRIPTION, description)
        write_atomically(partial / CERTIFICATES, certification.to_json().encode())


def _read_back(folder: Path, run: Run) -> None:
    """Removes an export that its user could not open."""
    try:
        load_network(folder, model=run.own_model)
        verify(folder / CERTIFICATES)
    except (InputError, VerificationFailed) as error:
        shutil.rmtree(folder.resolve())
        message = f"the export in {folder} did not read back, so it was removed: {error}"
        raise type(error)(message) from error


def _latest(run: Run, predictor: str) -> Certification | None:
    tries = {key.split(".")[1]: count for key, count in declared_tries(run).items()}
    for saved in reversed(saved_certifications(run)):
        if certificates := [c for c in saved if c.predictor == predictor]:
            stated = [{"adaptive_search": False} | c.inputs for c in certificates]
            paid = all(own.get(key, n) >= n for own in stated for key, n in tries.items())
            return saved if paid else None
    return None
