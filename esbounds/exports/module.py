"""An exported predictor as a Flax NNX module."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx

from esbounds.devices.programs import in_full_accuracy
from esbounds.errors import InputError
from esbounds.models.built_in import BuiltIn
from esbounds.models.model import Architecture
from esbounds.predictions.predict import predict
from esbounds.predictions.predictor import LoadedPredictor
from esbounds.tasks import Regression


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
                model.network(jax.random.key(0)) if isinstance(model, BuiltIn) else _Applied(model)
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
        x, predictor = jnp.asarray(x, jnp.float32), self._predictor
        if x.shape[1:] != self.shift.shape:
            raise InputError(f"x must be a batch of shape n × {self.shift.shape}, not {x.shape}")
        scaled = (x - self.shift[...]) / self.divisor[...]
        outputs = in_full_accuracy(lambda: self._outputs(scaled, key))  # as it was certified
        if isinstance(predictor.model.task, Regression):
            return predictor.quantities(outputs)
        if predictor.name == "smoothed":
            return jnp.log(predictor.smoothed(jax.nn.softmax(outputs)))
        return outputs

    def _outputs(self, scaled: jax.Array, key: jax.Array | None) -> jax.Array:
        if not self._predictor.is_drawn:
            return self.network(scaled)
        if self._predictor.name == "majority-vote":
            raise InputError("a vote has no logits; call its predict")
        if key is None:
            raise InputError("this network draws its weights; give it a key, or call its predict")
        return self._predictor.draw(scaled, key)
