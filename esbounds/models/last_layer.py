"""The inputs of a network's last layer, computed once, and the margins of its outputs."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds import derandomized
from esbounds.core.examples import Examples, Features
from esbounds.core.gaussian import Params
from esbounds.core.measure.forward import Chunk
from esbounds.core.measure.passes import Pass
from esbounds.core.scaling import constant_scaling
from esbounds.models.architecture import Architecture


def features_of(model: Architecture, params: Params, examples: Examples) -> Features:
    h = Pass(_features, model, params, examples).table()[:, 0]
    more = examples.groups, examples.padded_to
    return Features(h, examples.y, examples.rows, constant_scaling(()), *more)


def past_fixed_layers(
    model: Architecture, params: Params, examples: Examples
) -> tuple[Architecture, Examples]:
    """The head alone and the examples' features, if the layers before it are fixed.

    The same predictions from less work, for weights that differ from these in the head alone.
    """
    if (head := model.head_alone) is None:
        return model, examples
    return head, features_of(model, params, examples)


def _features(model: Any, params: Params, chunk: Chunk) -> jax.Array:
    return model.features(params, chunk.x)[:, None]


class Margins(NamedTuple):
    leads: np.ndarray  # examples × rivals: z_y − z_j, in float64
    norms: np.ndarray  # ‖h‖, with the bias's constant 1
    shares: np.ndarray | None = None  # each row's weight in a mean, where rows come in groups

    @property
    def margins(self) -> np.ndarray:
        return self.leads.min(axis=1)

    @property
    def error_rate(self) -> float:
        """The share of examples that are wrong. A tie counts as an error."""
        return float(np.average(self.margins <= 0, weights=self.shares))


def margins_of(model: Architecture, params: Params, examples: Examples) -> Margins:
    found = Pass(_logits_and_norm, model, params, examples).table()[:, 0]
    logits, squared_norms = found[:, :-1].astype(np.float64), found[:, -1].astype(np.float64)
    leads = derandomized.leads(logits, examples.labels)
    return Margins(leads, np.sqrt(squared_norms + 1), examples.shares)


def _logits_and_norm(model: Any, params: Params, chunk: Chunk) -> jax.Array:
    """The logits, and then ‖h‖²."""
    h, head = model.features(params, chunk.x), params["head"]
    return jnp.column_stack([h @ head["kernel"] + head["bias"], jnp.sum(h**2, axis=1)])[:, None]
