"""The margins of one deterministic classifier."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds import derandomized
from esbounds.core.gaussian import Params
from esbounds.data.examples import Examples
from esbounds.measure.forward import Chunk
from esbounds.measure.passes import Pass
from esbounds.models.model import Architecture


class Margins(NamedTuple):
    leads: np.ndarray  # examples × rivals: z_y − z_j, in float64
    norms: np.ndarray  # ‖h‖, with the bias's constant 1

    @property
    def margins(self) -> np.ndarray:
        return self.leads.min(axis=1)

    @property
    def error_rate(self) -> float:
        """The share of examples that are wrong. A tie counts as an error."""
        return float(np.mean(self.margins <= 0))


def margins_of(model: Architecture, params: Params, examples: Examples) -> Margins:
    found = Pass(_logits_and_norm, model, params, examples).table()[:, 0]
    logits, squared_norms = found[:, :-1].astype(np.float64), found[:, -1].astype(np.float64)
    return Margins(derandomized.leads(logits, examples.labels), np.sqrt(squared_norms + 1))


def _logits_and_norm(model: Any, params: Params, chunk: Chunk) -> jax.Array:
    """The logits, and then ‖h‖²."""
    h, head = model.features(params, chunk.x), params["head"]
    return jnp.column_stack([h @ head["kernel"] + head["bias"], jnp.sum(h**2, axis=1)])[:, None]
