"""What an exported folder holds, and the module whose state it is."""

import jax
import jax.numpy as jnp
from flax import nnx
from pydantic import BaseModel, ConfigDict

from esbounds.config.tables import ModelConfig
from esbounds.errors import InputError
from esbounds.models.built_in import build_model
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
    sha256: str  # of the checkpoint's arrays
    files: dict[str, str]  # each one's SHA-256


class Deployed(nnx.Module):
    """From a batch of raw inputs to logits. The run's scaling is part of it."""

    def __init__(self, config: ModelConfig, input_shape: tuple[int, ...], classes: int) -> None:
        model = build_model(config, input_shape, Classification(classes))
        self.network = model.network(jax.random.key(0))
        self.shift = nnx.Variable(jnp.zeros(input_shape, jnp.float32))
        self.divisor = nnx.Variable(jnp.ones(input_shape, jnp.float32))

    def __call__(self, x: jax.Array) -> jax.Array:
        x = jnp.asarray(x, jnp.float32)
        if x.shape[1:] != self.shift.shape:
            raise InputError(f"x must be a batch of shape n × {self.shift.shape}, not {x.shape}")
        # The precision that it was certified in.
        with jax.default_matmul_precision("highest"):
            return self.network((x - self.shift[...]) / self.divisor[...])
