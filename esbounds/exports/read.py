"""`load_network`: an exported predictor, checked against its hashes."""

import os
from pathlib import Path
from typing import Any

from flax import nnx

from esbounds import migration
from esbounds.claims.results import Certification
from esbounds.claims.verify import verify
from esbounds.core.gaussian import Gaussian
from esbounds.data.scaling import Scaling, constant_scaling
from esbounds.devices.mesh import without_mesh
from esbounds.documents import read_checksummed
from esbounds.errors import InputError
from esbounds.exports.layout import (
    CERTIFICATES,
    CHECKPOINT,
    DESCRIPTION,
    Description,
    state_of,
)
from esbounds.exports.module import Deployed
from esbounds.files import user_path
from esbounds.models.own.given import OwnModel
from esbounds.predictions.inputs import InputReader
from esbounds.predictions.predictor import LoadedPredictor
from esbounds.runs.architecture import architecture_of
from esbounds.runs.arrays import load_arrays, unflatten
from esbounds.runs.networks import NETWORKS

_CURE = "restore it from a copy, or export it again"


@without_mesh()
def load_network(
    path: str | os.PathLike[str], *, model: Any = None, backbone: str | None = None
) -> nnx.Module:
    """What `export` wrote, as a Flax NNX module from a batch of raw inputs to logits or values.

    Its `predict` is as a run's. Its `labels` names the logits. For a table or a backbone, its
    `encode` makes that batch from new rows. A stochastic one is called with a key as well.

    Args:
        path: the exported folder.
        model: your own model, if the run had one.
        backbone: where the run's backbone is now, if it has moved.
    """
    return Deployed(exported_predictor(path, model, backbone))


@without_mesh()
def exported_predictor(
    path: str | os.PathLike[str], model: Any, backbone: str | None
) -> LoadedPredictor:
    folder = user_path(path).absolute()
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"{folder} is not an exported network: it has no {DESCRIPTION}")
    saved = read_checksummed(folder / DESCRIPTION, Description, migration.of_export, _CURE)
    if backbone is not None and not saved.backbone:
        raise InputError(f"{folder} has no backbone, so it takes none")
    arrays = load_arrays(folder / CHECKPOINT, saved.sha256, saved.files, _CURE)
    own = None if model is None else OwnModel.of(model)
    network, is_fixed = architecture_of(saved, own, folder), saved.predictor in NETWORKS
    shapes = network.shapes()
    like = state_of(shapes.mean if is_fixed else shapes, constant_scaling(saved.input_shape))
    state = unflatten(arrays, like, f"the checkpoint in {folder}")
    return LoadedPredictor(
        name=saved.predictor,
        model=network,
        weights=state["network"] if is_fixed else Gaussian(**state["network"]),
        scaling=Scaling(state["shift"], state["divisor"]),
        read=InputReader(saved, backbone),
        certification=_certification(folder / CERTIFICATES, saved),
    )


def _certification(file: Path, saved: Description) -> Certification | None:
    """The export's certificates, verified. Only the smoothed predictor cannot run without them."""
    if not file.exists() and saved.predictor != "smoothed":
        return None
    found = verify(file)
    is_own = any(c.predictor == saved.predictor for c in found)
    if not (found.run and is_own) or any(c.weights_hash != saved.weights_hash for c in found):
        raise InputError(f"{file} is about other weights than those beside it; {_CURE}")
    return found
