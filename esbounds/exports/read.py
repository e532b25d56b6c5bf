"""`load_network`: an exported network, checked against its hashes."""

import os
from typing import Any

import jax
from flax import nnx

from esbounds.devices.mesh import without_mesh
from esbounds.documents import read_checksummed
from esbounds.errors import InputError
from esbounds.exports.layout import CHECKPOINT, DESCRIPTION, FORMAT, Deployed, Description
from esbounds.files import user_path
from esbounds.models.own.given import OwnModel
from esbounds.runs.arrays import load_arrays, unflatten

_CURE = "restore it from a copy, or export it again"


@without_mesh()
def load_network(path: str | os.PathLike[str], *, model: Any = None) -> nnx.Module:
    """The Flax NNX module that `export` wrote. It maps a batch of raw inputs to logits.

    Its `labels` names the logits. For a table, its `encode` makes that batch from new rows.
    An export of your own model needs that `model` again.
    """
    folder = user_path(path).absolute()
    if not (folder / DESCRIPTION).is_file():
        raise InputError(f"{folder} is not an exported network: it has no {DESCRIPTION}")
    saved = read_checksummed(folder / DESCRIPTION, Description, FORMAT, _CURE)
    arrays = load_arrays(folder / CHECKPOINT, saved.sha256, saved.files, _CURE)
    module = Deployed(saved, None if model is None else OwnModel.of(model), str(folder))
    state = nnx.state(module)
    restored = unflatten(arrays, nnx.to_pure_dict(state), f"the checkpoint in {folder}")
    nnx.replace_by_pure_dict(state, jax.device_put(restored))
    nnx.update(module, state)
    return module
