"""What an exported folder holds, and the module whose state it is."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from pydantic import BaseModel, ConfigDict

from esbounds.config.tables import ModelConfig
from esbounds.data.columns import Column, encode
from esbounds.data.tabular import read_rows
from esbounds.devices.programs import in_full_accuracy
from esbounds.errors import InputError
from esbounds.models.built_in import build_model
from esbounds.models.model import Model
from esbounds.models.own.binding import rebind
from esbounds.models.own.given import OwnModel
from esbounds.models.own.record import OwnRecord
from esbounds.tasks import Classification

FORMAT = 1
DESCRIPTION = "network.json"
CHECKPOINT = "checkpoint"
CERTIFICATES = "certificates.json"


class Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    format: int = FORMAT
    predictor: str
    weights_hash: str
    model: ModelConfig
    input_shape: tuple[int, ...]
    classes: int
    positive_classes: tuple[int, ...] | None
    labels: tuple[str, ...] | None = None  # of the data's classes, before any grouping
    columns: tuple[Column, ...] | None = None
    own_model: OwnRecord | None = None
    sha256: str  # of the checkpoint's arrays
    files: dict[str, str]  # each one's SHA-256

    @property
    def output_labels(self) -> tuple[str, ...] | None:
        if not (self.labels and (positive := self.positive_classes)):
            return self.labels
        return tuple(
            " or ".join(label for i, label in enumerate(self.labels) if (i in positive) == side)
            for side in (False, True)
        )


class _Applied(nnx.Module):
    """A user's network, with its arrays under `body` and any last layer of ours under `head`."""

    def __init__(self, model: Model) -> None:
        self.model = model
        for part, arrays in model.init(jax.random.key(0)).items():
            setattr(self, part, nnx.Dict({name: nnx.Param(v) for name, v in arrays.items()}))

    def __call__(self, x: jax.Array) -> jax.Array:
        return self.model.apply(nnx.to_pure_dict(nnx.state(self)), x)


class Deployed(nnx.Module):
    """From a batch of raw inputs to logits. The run's scaling is part of it."""

    labels: tuple[str, ...] | None = None  # one for each logit
    columns: tuple[Column, ...] | None = None

    def __init__(self, saved: Description, own: OwnModel | None, where: str) -> None:
        input_shape, task = saved.input_shape, Classification(saved.classes)
        self.network: Any
        if saved.own_model:
            self.network = _Applied(rebind(own, saved.own_model, input_shape, task, where))
        elif own:
            raise InputError(f"{where} holds a built-in model, so it takes no other")
        else:
            self.network = build_model(saved.model, input_shape, task).network(jax.random.key(0))
        self.labels, self.columns = saved.output_labels, saved.columns
        self.shift = nnx.Variable(jnp.zeros(input_shape, jnp.float32))
        self.divisor = nnx.Variable(jnp.ones(input_shape, jnp.float32))

    def encode(self, rows: Any) -> np.ndarray:
        """The inputs for a table's rows: a CSV or Parquet file, or a dict of columns."""
        if self.columns is None:
            raise InputError("this network was not trained on a table; give it arrays as they are")
        return encode(self.columns, read_rows(self.columns, rows)[0])

    def __call__(self, x: jax.Array) -> jax.Array:
        x = jnp.asarray(x, jnp.float32)
        if x.shape[1:] != self.shift.shape:
            raise InputError(f"x must be a batch of shape n × {self.shift.shape}, not {x.shape}")
        scaled = (x - self.shift[...]) / self.divisor[...]
        return in_full_accuracy(lambda: self.network(scaled))  # as it was certified
