"""An exported folder, and `load_network`, which opens it as a Flax NNX module."""

import os
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from esbounds.certificates.results import Certification
from esbounds.certificates.verify import verify
from esbounds.common import migration
from esbounds.common.arrays import load_arrays, unflatten
from esbounds.common.devices.layout import without_mesh
from esbounds.common.devices.programs import in_full_accuracy
from esbounds.common.documents import FORMAT, read_checksummed
from esbounds.common.files import user_path
from esbounds.core.gaussian import Gaussian, Params
from esbounds.core.scaling import Scaling, constant_scaling
from esbounds.errors import InputError
from esbounds.models.architecture import Architecture
from esbounds.models.built_in import BuiltIn
from esbounds.models.own.given import OwnModel
from esbounds.models.tasks import Regression
from esbounds.runs.architecture import architecture_of
from esbounds.runs.manifest import NetworkRecord
from esbounds.runs.networks import NETWORKS
from esbounds.runs.predictions.inputs import InputReader
from esbounds.runs.predictions.predict import predict
from esbounds.runs.predictions.predictor import LoadedPredictor

DESCRIPTION = "network.json"
CHECKPOINT = "checkpoint"
CERTIFICATES = "certificates.json"
_COARSEST = 1e-3  # the most that rounding may move a scaled input
_CURE = "restore it from a copy, or export it again"


class Description(NetworkRecord):
    """`network.json`."""

    format: int = FORMAT
    predictor: str
    weights_hash: str
    sha256: str  # of the checkpoint's arrays
    files: dict[str, str]  # each one's SHA-256


def state_of(weights: Gaussian | Params, scaling: Scaling) -> dict[str, Any]:
    """The checkpoint's tree. A stochastic network's has `mean` and `scale` under `network`."""
    network = weights._asdict() if isinstance(weights, Gaussian) else weights
    return {"network": network, **scaling._asdict()}


class _Applied(nnx.Module):
    """A user's network, with its arrays under `body` and any last layer of ours under `head`."""

    def __init__(self, model: Architecture) -> None:
        self.model = model
        for part, arrays in model.init(jax.random.key(0)).items():
            setattr(self, part, nnx.Dict({name: nnx.Param(v) for name, v in arrays.items()}))

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.model.apply(nnx.to_pure_dict(nnx.state(self)), x)


class Deployed(nnx.Module):
    """From a batch of raw inputs to logits, or to a regression's values. It does the scaling."""

    def __init__(self, predictor: LoadedPredictor) -> None:
        self._predictor = predictor
        self.labels, self.columns = predictor.labels, predictor.read.network.columns
        self.shift, self.divisor = (nnx.Variable(jnp.asarray(a)) for a in predictor.scaling)
        if not predictor.is_drawn:
            model = predictor.model
            self.network: Any = (
                nnx.eval_shape(lambda: model.network(jax.random.key(0)))
                if isinstance(model, BuiltIn)
                else _Applied(model)
            )
            nnx.update(self.network, jax.device_put(predictor.weights))

    def encode(self, rows: Any) -> np.ndarray:
        """The batch for a table's rows, or for the images or texts that a backbone reads."""
        network = self._predictor.read.network
        if not (network.columns or network.backbone or network.log):
            raise InputError("this network was not trained on a table; give it arrays as they are")
        return self._predictor.read(rows)

    def predict(
        self, x: Any, *, seed: int | None = None, probabilities: bool = False, quiet: bool = False
    ) -> Any:
        """As `Run.predict`, with the weights as they were exported."""
        return predict(self._predictor, x, seed, probabilities=probabilities, quiet=quiet)

    def __call__(self, x: jax.Array, key: jax.Array | None = None) -> jax.Array:
        """The outputs of a batch. A stochastic network needs a fresh `key` for each call."""
        scaled, predictor = self._scaled(x), self._predictor
        outputs = in_full_accuracy(lambda: self._outputs(x, scaled, key))  # as it was certified
        if isinstance(predictor.model.task, Regression):
            return predictor.quantities(outputs)
        if predictor.name == "smoothed":
            return jnp.log(predictor.smoothed(jax.nn.softmax(outputs)))
        return outputs

    def _scaled(self, given: Any) -> jax.Array:
        x, (shift, divisor) = jnp.asarray(given, jnp.float32), self._predictor.scaling
        if x.shape[1:] != shift.shape:
            raise InputError(f"x must be a batch of shape n × {shift.shape}, not {x.shape}")
        if self._predictor.read.network.float64:
            if not isinstance(given, jax.Array) and np.asarray(given).dtype != np.float32:
                centred, _ = self._predictor.scaling.centred(np.asarray(given, float))
                return jnp.asarray(centred) / self.divisor[...]
            if (np.spacing(np.abs(shift)) > _COARSEST * divisor).any():
                raise InputError(
                    "float32 is too coarse for these inputs, which lie far from 0; give them as a "
                    "NumPy array of float64, outside jit, or call the network's predict"
                )
        return (x - self.shift[...]) / self.divisor[...]

    def _outputs(self, x: jax.Array, scaled: jax.Array, key: jax.Array | None) -> jax.Array:
        if not self._predictor.is_drawn:
            return self.network(scaled)
        if self._predictor.name == "majority-vote":
            raise InputError("a vote has no logits; call its predict")
        if key is None:
            raise InputError("this network draws its weights; give it a key, or call its predict")
        return self._predictor.draw(jnp.asarray(x, jnp.float32), scaled, key)


@without_mesh()
def load_network(
    path: str | os.PathLike[str], *, model: Any = None, backbone: str | None = None
) -> nnx.Module:
    """What `export` wrote, as a Flax NNX module from a batch of raw inputs to logits or values.

    Its `predict` is as a run's. Its `labels` names the logits, or several targets. For a table or
    a backbone, its `encode` makes that batch from new rows. A stochastic one is called with a key
    as well.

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
    shapes = network.shapes().as_stored(arrays)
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
