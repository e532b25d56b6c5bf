"""Compiled passes through one deterministic classifier, for its features and its margins."""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from esbounds.bounds import derandomized
from esbounds.data.scaling import Examples
from esbounds.errors import InputError
from esbounds.measure.passes import CHUNK_SIZE, padded_batches
from esbounds.models.model import Model
from esbounds.posterior import Params


class Margins(NamedTuple):
    leads: np.ndarray  # examples × rivals: z_y − z_j, in float64
    norms: np.ndarray  # ‖h‖, with the bias's constant 1

    @property
    def margins(self) -> np.ndarray:
        return self.leads.min(axis=1)

    @property
    def error_rate(self) -> float:
        """A tie counts as an error."""
        return float(np.mean(self.margins <= 0))


def margins_of(model: Model, params: Params, examples: Examples) -> Margins:
    found = _collect(functools.partial(_logits_and_norm, model, jax.device_put(params)), examples)
    logits, squared_norms = found[:, :-1].astype(np.float64), found[:, -1].astype(np.float64)
    return Margins(
        derandomized.leads(logits, examples.y[examples.rows]), np.sqrt(squared_norms + 1)
    )


def features_of(model: Model, params: Params, examples: Examples) -> np.ndarray:
    return _collect(functools.partial(_features, model, jax.device_put(params)), examples)


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def _features(model: Model, params: Params, x: jax.Array) -> jax.Array:
    return model.features(params, x)


@functools.partial(jax.jit, static_argnums=0)
@jax.default_matmul_precision("highest")
def _logits_and_norm(model: Model, params: Params, x: jax.Array) -> jax.Array:
    h, head = model.features(params, x), params["head"]
    return jnp.column_stack([h @ head["kernel"] + head["bias"], jnp.sum(h**2, axis=1)])


def _collect(of_batch: Callable[[np.ndarray], jax.Array], examples: Examples) -> np.ndarray:
    batches = padded_batches(examples, CHUNK_SIZE)
    found = np.concatenate([np.asarray(of_batch(x))[:real] for x, _, _, real in batches])
    if not (finite := np.isfinite(found).all(axis=1)).all():
        raise InputError(
            f"the network's output is not finite on example {examples.rows[np.argmin(finite)]}: "
            "its inputs or the weights are too large for float32, so nothing can be certified"
        )
    return found
