"""`export`: exactly the weights that a certificate is about."""

import os
import shutil
from pathlib import Path

from esbounds.certificates.loss import ZERO_ONE
from esbounds.certificates.results import Certification
from esbounds.common.arrays import flatten, hash_arrays, hash_files, save_arrays
from esbounds.common.devices.job import by_leader, together
from esbounds.common.devices.layout import without_mesh
from esbounds.common.documents import write_checksummed
from esbounds.common.files import (
    check_can_be_folder,
    public_name,
    staged,
    user_path,
    write_atomically,
)
from esbounds.common.text import confidence, rounded_up
from esbounds.data.dataset import Dataset
from esbounds.data.logs.log import Log
from esbounds.errors import InputError, VerificationFailed
from esbounds.runs.exports import (
    CERTIFICATES,
    CHECKPOINT,
    DESCRIPTION,
    Description,
    load_network,
    state_of,
)
from esbounds.runs.networks import NETWORKS
from esbounds.runs.predictions.predict import checked_name, latest_certification, predictor_of
from esbounds.runs.predictions.predictor import LoadedPredictor
from esbounds.runs.run import Run, check_own_code
from esbounds.workflows.certify import certify

# Enough to certify a classifier's predictor. Any other gets the methods of the run's config.
_METHODS = {
    "margin-head": ("margin-gaussian", "margin-cube"),
    "single-draw": ("single-draw",),
    "prior-mean": ("hold-out",),
    "prior": ("hold-out",),
    "smoothed": ("efron-stein", "pac-bayes-kl", "betting"),
    "majority-vote": ("majority-vote",),
}


@without_mesh()
@together()
def export(
    run: Run,
    out: str | os.PathLike[str],
    data: Dataset | Log | None = None,
    *,
    predictor: str | None = None,
) -> Certification:
    """Write a predictor with its certificates, and return those.

    They come from the run's latest certification of that predictor. If there is none, or more tries
    have been declared since, it is certified first.

    Args:
        run: from `train`, `import_posterior`, `offpolicy.learn` or `load_run`.
        out: a new or empty folder.
        data: as for `certify`, if that is needed.
        predictor: any that `Run.predict` takes but `mean`, which has no certificate. A classifier
            with a bounded head defaults to the fixed network that is usually tightest for its kind
            of prior. No bound is read to choose it.
    """
    folder = user_path(out).absolute()
    if predictor == "mean":
        raise InputError("predictor must be a certified one, and the posterior's mean is not")
    name = checked_name(run, predictor or _default(run))
    if os.path.lexists(folder) and not (folder.is_dir() and not any(folder.iterdir())):
        raise InputError(f"{folder} already exists and is not an empty folder; give a new one")
    check_can_be_folder(folder)
    if os.path.ismount(folder.resolve()):
        raise InputError(
            f"{folder} is a mount point, which cannot be replaced; give a folder in it"
        )
    check_own_code(run)
    methods = None if run.kind == "policy" else _METHODS.get(name)
    whole = latest_certification(run, name) or certify(run, data, methods=methods)
    if not any(c.predictor == name for c in whole):
        raise InputError(f"no method gave {name} a certificate; certify --methods all says why")
    chosen = predictor_of(run, name, whole)
    certification = chosen.certification
    assert certification is not None
    by_leader(lambda: _write(folder, run, chosen, certification))
    by_leader(lambda: _read_back(folder, run))
    return certification


def _default(run: Run) -> str | None:
    """The fixed network that is usually tightest, for a classifier with a bounded head."""
    if run.kind != "classifier" or not run.model.has_envelope:
        return None
    if run.has_learnt_prior:
        return "prior-mean"  # it is simply tested, and pays for no KL
    # The margin head stands on the prior's hidden layers, and a data-free prior's are random.
    model = run.config.model
    is_one_layer = model.name in ("linear", "mlp") and not model.hidden
    has_fixed_body = is_one_layer or model.stochastic == "head"
    return "margin-head" if has_fixed_body and "head" in run.components else "single-draw"


def _write(
    folder: Path, run: Run, predictor: LoadedPredictor, certification: Certification
) -> None:
    state, own = state_of(predictor.weights, predictor.scaling), run.manifest.own_model
    own = own and own.model_copy(update={"source": public_name(own.source)})
    with staged(folder) as partial:
        save_arrays(partial / CHECKPOINT, state)
        description = Description(
            **dict(run.manifest.network) | {"own_model": own},
            predictor=predictor.name,
            weights_hash=certification[0].weights_hash,
            sha256=hash_arrays(flatten(state)),
            files=hash_files(partial / CHECKPOINT),
        )
        write_checksummed(partial / DESCRIPTION, description)
        write_atomically(partial / CERTIFICATES, certification.to_json().encode())


def _read_back(folder: Path, run: Run) -> None:
    """Removes an export that its user could not open."""
    try:
        load_network(folder, model=run.own_model)
    except (InputError, VerificationFailed) as error:
        shutil.rmtree(folder.resolve())
        message = f"the export in {folder} did not read back, so it was removed: {error}"
        raise type(error)(message) from error


def tightest(run: Run, exported: str) -> str | None:
    """A comparison of those in the certification that `exported` came from, if it has several."""
    saved = latest_certification(run, exported)
    rivals = [c for c in saved or () if c.predictor in NETWORKS and c.loss == ZERO_ONE]
    rivals.sort(key=lambda c: c.bound)
    least = {c.predictor: c.bound for c in reversed(rivals)}
    if len(least) < 2:
        return None
    best, spent = rivals[0].predictor, round(sum(c.delta for c in rivals), 12)
    names = sorted(least, key=least.__getitem__)
    bounds = ", ".join(f"{name} {rounded_up(least[name]) * 100:.2f}%" for name in names)
    how = "" if best == exported else f"; export it with --predictor {best}"
    return (
        f"The tightest fixed network is {best}{how}. Their error rates are at most: {bounds}. "
        f"If you choose by these bounds, the confidence is {confidence(min(spent, 1.0))}, since "
        f"all {len(rivals)} must hold."
    )
